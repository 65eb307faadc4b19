# The janitor's identity, and all that it may do.

locals {
  roles = jsondecode(file("${path.module}/../roles.json"))
}

resource "azurerm_user_assigned_identity" "janitor" {
  name                = var.name
  resource_group_name = azurerm_resource_group.janitor.name
  location            = var.location
  tags                = var.tags
}

resource "azurerm_role_definition" "custom" {
  for_each = {
    for pair in setproduct(keys(local.roles), local.subscriptions) :
    "${pair[0]} (${pair[1]})" => { role = pair[0], subscription = "/subscriptions/${pair[1]}" }
  }

  # A role's name must be unique in the whole tenant.
  name              = "${var.name} ${each.key}"
  description       = "The actions that vm-janitor needs in its ${each.value.role} role."
  scope             = each.value.subscription
  assignable_scopes = [each.value.subscription]

  permissions {
    actions = local.roles[each.value.role]
  }
}

resource "azurerm_role_assignment" "custom" {
  for_each = { for grant in local.grants : "${grant.role} ${grant.on}" => grant }

  scope              = each.value.on
  role_definition_id = azurerm_role_definition.custom["${each.value.role} (${lower(split("/", each.value.on)[2])})"].role_definition_resource_id
  principal_id       = azurerm_user_assigned_identity.janitor.principal_id
  principal_type     = "ServicePrincipal"
}

resource "azurerm_role_assignment" "storage" {
  for_each = {
    blobDataOwner        = { account = "own", role = "blobDataOwner" }
    queueDataContributor = { account = "own", role = "queueDataContributor" }
    intake               = { account = "intake", role = "queueDataContributor" }
  }

  scope              = azurerm_storage_account.accounts[each.value.account].id
  role_definition_id = "${data.azurerm_subscription.home.id}/providers/Microsoft.Authorization/roleDefinitions/${local.fixed.builtInRoles[each.value.role]}"
  principal_id       = azurerm_user_assigned_identity.janitor.principal_id
  principal_type     = "ServicePrincipal"
}

resource "azurerm_role_assignment" "secret" {
  for_each = var.secrets

  scope              = each.value
  role_definition_id = "/subscriptions/${split("/", each.value)[2]}/providers/Microsoft.Authorization/roleDefinitions/${local.fixed.builtInRoles.keyVaultSecretsUser}"
  principal_id       = azurerm_user_assigned_identity.janitor.principal_id
  principal_type     = "ServicePrincipal"
}

# The app reads its storage and its secrets as soon as it exists, and keeps a secret that it could not read for a day.
resource "terraform_data" "roles_work" {
  triggers_replace = [for assignment in merge(azurerm_role_assignment.storage, azurerm_role_assignment.secret) : assignment.id]

  provisioner "local-exec" {
    command     = "python3 \"$GAPS\" wait ${var.role_wait_seconds}"
    environment = { GAPS = "${path.module}/../provider-gaps" }
  }
}
