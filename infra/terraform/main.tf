# The function app, its code, and the events of the provider's own subscription.

data "azurerm_subscription" "home" {}

locals {
  fixed      = jsondecode(file("${path.module}/../app.json"))
  home       = lower(data.azurerm_subscription.home.subscription_id)
  suffix     = substr(sha1("${local.home}/${var.name}"), 0, 13)
  is_private = var.network != null
  intake     = local.is_private ? "queue" : var.intake

  references = {
    for name, id in var.secrets :
    name => "@Microsoft.KeyVault(VaultName=${split("/", id)[8]};SecretName=${split("/", id)[10]})"
  }
  app_settings = merge(var.settings, local.references, {
    AZURE_CLIENT_ID                         = azurerm_user_assigned_identity.janitor.client_id
    AzureWebJobsStorage__blobServiceUri     = azurerm_storage_account.accounts["own"].primary_blob_endpoint
    AzureWebJobsStorage__queueServiceUri    = azurerm_storage_account.accounts["own"].primary_queue_endpoint
    AzureWebJobsStorage__clientId           = azurerm_user_assigned_identity.janitor.client_id
    AzureWebJobsStorage__credential         = "managedidentity"
    JANITOR_INTAKE_STORAGE__blobServiceUri  = azurerm_storage_account.accounts["intake"].primary_blob_endpoint
    JANITOR_INTAKE_STORAGE__queueServiceUri = azurerm_storage_account.accounts["intake"].primary_queue_endpoint
    JANITOR_INTAKE_STORAGE__clientId        = azurerm_user_assigned_identity.janitor.client_id
    JANITOR_INTAKE_STORAGE__credential      = "managedidentity"
    JANITOR_ARM_ENDPOINT                    = lookup(var.settings, "JANITOR_ARM_ENDPOINT", "https://management.azure.com/")
    JANITOR_POLICY_TOML                     = local.policy
  })
}

resource "azurerm_resource_group" "janitor" {
  name     = var.name
  location = var.location
  tags     = var.tags
}

resource "azurerm_service_plan" "janitor" {
  name                = var.name
  resource_group_name = azurerm_resource_group.janitor.name
  location            = var.location
  tags                = var.tags
  os_type             = "Linux"
  sku_name            = "FC1"
}

resource "azurerm_function_app_flex_consumption" "janitor" {
  name                = "${var.name}-${local.suffix}"
  resource_group_name = azurerm_resource_group.janitor.name
  location            = var.location
  tags                = var.tags
  service_plan_id     = azurerm_service_plan.janitor.id
  app_settings        = local.app_settings

  runtime_name           = "custom"
  runtime_version        = "1.0"
  instance_memory_in_mb  = local.fixed.instanceMemoryMB
  maximum_instance_count = local.fixed.maximumInstanceCount

  storage_container_type            = "blobContainer"
  storage_container_endpoint        = "${azurerm_storage_account.accounts["own"].primary_blob_endpoint}${azurerm_storage_container.packages.name}"
  storage_authentication_type       = "UserAssignedIdentity"
  storage_user_assigned_identity_id = azurerm_user_assigned_identity.janitor.id

  https_only                                     = true
  public_network_access_enabled                  = !local.is_private
  virtual_network_subnet_id                      = try(var.network.subnet_id, null)
  webdeploy_publish_basic_authentication_enabled = false

  identity {
    type         = "UserAssigned"
    identity_ids = [azurerm_user_assigned_identity.janitor.id]
  }

  site_config {
    minimum_tls_version                    = "1.2"
    application_insights_connection_string = azurerm_application_insights.janitor.connection_string
  }

  # Each function that is woken by a queue scales alone. Pushed events and the API share the group `http`.
  dynamic "always_ready" {
    for_each = var.always_ready ? concat(["http", "function:work"], local.intake == "queue" ? ["function:delivered"] : []) : []

    content {
      name           = always_ready.value
      instance_count = 1
    }
  }

  depends_on = [terraform_data.roles_work, azurerm_private_endpoint.storage]
}

# Whenever it writes the app, the provider adds a connection string that the host would prefer to the identity. Nor can
# it name the identity for Key Vault references.
resource "terraform_data" "mended_app" {
  provisioner "local-exec" {
    command = "python3 \"$GAPS\" mend-app \"$APP\" \"$IDENTITY\""
    environment = {
      GAPS     = "${path.module}/../provider-gaps"
      APP      = azurerm_function_app_flex_consumption.janitor.id
      IDENTITY = azurerm_user_assigned_identity.janitor.id
    }
  }

  lifecycle {
    replace_triggered_by = [azurerm_function_app_flex_consumption.janitor]
  }
}

# The provider's own zip_deploy_file fails on Flex Consumption.
resource "terraform_data" "code" {
  count = var.package == null ? 0 : 1

  triggers_replace = [azurerm_function_app_flex_consumption.janitor.id, filesha256(var.package)]

  provisioner "local-exec" {
    command = "python3 \"$DEPLOY\" --code-only --name \"$NAME\" --subscription \"$HOME_ID\" --package \"$PACKAGE\""
    environment = {
      DEPLOY  = "${path.module}/../deploy"
      NAME    = var.name
      HOME_ID = local.home
      PACKAGE = var.package
    }
  }

  depends_on = [terraform_data.mended_app, azurerm_private_endpoint.app]
}

locals {
  janitor = {
    name              = var.name
    tags              = var.tags
    groups            = local.groups
    intake            = local.intake
    intake_id         = "${azurerm_function_app_flex_consumption.janitor.id}/functions/intake"
    intake_account_id = azurerm_storage_account.accounts["intake"].id
    role_wait_seconds = var.role_wait_seconds
    action_group_id   = local.action_group_id
  }
}

module "events" {
  source = "./events"
  count  = contains(local.subscriptions, local.home) ? 1 : 0

  janitor             = local.janitor
  subscription_id     = local.home
  resource_group_name = azurerm_resource_group.janitor.name
  existing_topics     = var.existing_topics
  preview_sources     = var.preview_sources

  # A subscription to a function can be made only after its code is there.
  depends_on = [terraform_data.code, azurerm_storage_container.dead_letters, azurerm_storage_queue.deliveries]
}
