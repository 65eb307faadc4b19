# Private endpoints. Their zones are never made here: a second zone of the same name would hide the network's own.

locals {
  storage_endpoints = {
    blob         = { account = "own", service = "blob" }
    queue        = { account = "own", service = "queue" }
    intake-blob  = { account = "intake", service = "blob" }
    intake-queue = { account = "intake", service = "queue" }
  }
  zone_prefixes = [
    for group in compact([try(var.network.dns_zones_group_id, null)]) :
    "${group}/providers/Microsoft.Network/privateDnsZones/privatelink"
  ]
}

resource "azurerm_private_endpoint" "storage" {
  for_each = local.is_private ? local.storage_endpoints : {}

  name                = "${var.name}-${each.key}"
  resource_group_name = azurerm_resource_group.janitor.name
  location            = var.location
  tags                = var.tags
  subnet_id           = var.network.endpoint_subnet_id

  private_service_connection {
    name                           = "${var.name}-${each.key}"
    private_connection_resource_id = azurerm_storage_account.accounts[each.value.account].id
    subresource_names              = [each.value.service]
    is_manual_connection           = false
  }

  dynamic "private_dns_zone_group" {
    for_each = local.zone_prefixes

    content {
      name                 = "default"
      private_dns_zone_ids = ["${private_dns_zone_group.value}.${each.value.service}.${regex("\\.blob\\.(.+)$", azurerm_storage_account.accounts[each.value.account].primary_blob_host)[0]}"]
    }
  }
}

resource "azurerm_private_endpoint" "app" {
  count = local.is_private ? 1 : 0

  name                = "${var.name}-sites"
  resource_group_name = azurerm_resource_group.janitor.name
  location            = var.location
  tags                = var.tags
  subnet_id           = var.network.endpoint_subnet_id

  private_service_connection {
    name                           = "${var.name}-sites"
    private_connection_resource_id = azurerm_function_app_flex_consumption.janitor.id
    subresource_names              = ["sites"]
    is_manual_connection           = false
  }

  dynamic "private_dns_zone_group" {
    for_each = local.zone_prefixes

    content {
      name                 = "default"
      private_dns_zone_ids = ["${private_dns_zone_group.value}.${regex("[^.]+\\.[^.]+$", azurerm_function_app_flex_consumption.janitor.default_hostname)}"]
    }
  }
}
