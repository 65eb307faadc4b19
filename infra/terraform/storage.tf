# The account that the janitor alone can read, and a second one for what Event Grid writes.

locals {
  accounts = { own = "janitor${local.suffix}", intake = "janitordl${local.suffix}" }
}

resource "azurerm_storage_account" "accounts" {
  for_each = local.accounts

  name                            = each.value
  resource_group_name             = azurerm_resource_group.janitor.name
  location                        = var.location
  tags                            = var.tags
  account_tier                    = "Standard"
  account_replication_type        = "LRS"
  min_tls_version                 = "TLS1_2"
  shared_access_key_enabled       = false
  allow_nested_items_to_be_public = false
  public_network_access_enabled   = !try(var.network.close_storage, false)

  # Event Grid cannot use a private endpoint, and comes in as a trusted service.
  dynamic "network_rules" {
    for_each = local.is_private ? ["Deny"] : []

    content {
      default_action = network_rules.value
      bypass         = ["AzureServices"]
    }
  }
}

resource "azurerm_storage_container" "packages" {
  name               = "packages"
  storage_account_id = azurerm_storage_account.accounts["own"].id
}

resource "azurerm_storage_container" "dead_letters" {
  name               = local.fixed.deadLetterContainer
  storage_account_id = azurerm_storage_account.accounts["intake"].id
}

resource "azurerm_storage_queue" "deliveries" {
  name               = local.fixed.intakeQueue
  storage_account_id = azurerm_storage_account.accounts["intake"].id
}
