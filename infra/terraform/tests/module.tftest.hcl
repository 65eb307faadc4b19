# The real provider checks every value against its schema, and makes no call.

mock_provider "azurerm" {
  mock_data "azurerm_subscription" {
    defaults = {
      id              = "/subscriptions/00000000-0000-0000-0000-000000000001"
      subscription_id = "00000000-0000-0000-0000-000000000001"
    }
  }

  mock_data "azurerm_eventgrid_system_topic" {
    defaults = { identity = [] }
  }

  mock_resource "azurerm_user_assigned_identity" {
    defaults = {
      id           = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/vm-janitor/providers/Microsoft.ManagedIdentity/userAssignedIdentities/vm-janitor"
      client_id    = "00000000-0000-0000-0000-00000000000c"
      principal_id = "00000000-0000-0000-0000-00000000000a"
    }
  }

  mock_resource "azurerm_storage_account" {
    defaults = {
      id                     = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/vm-janitor/providers/Microsoft.Storage/storageAccounts/janitor"
      primary_blob_host      = "janitor.blob.storage.test"
      primary_blob_endpoint  = "https://janitor.blob.storage.test/"
      primary_queue_endpoint = "https://janitor.queue.storage.test/"
    }
  }

  mock_resource "azurerm_resource_group" {
    defaults = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/vm-janitor" }
  }

  mock_resource "azurerm_service_plan" {
    defaults = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/vm-janitor/providers/Microsoft.Web/serverFarms/vm-janitor" }
  }

  mock_resource "azurerm_function_app_flex_consumption" {
    defaults = {
      id               = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/vm-janitor/providers/Microsoft.Web/sites/vm-janitor"
      default_hostname = "vm-janitor.sites.test"
    }
  }

  mock_resource "azurerm_log_analytics_workspace" {
    defaults = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/vm-janitor/providers/Microsoft.OperationalInsights/workspaces/logs" }
  }

  mock_resource "azurerm_application_insights" {
    defaults = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/vm-janitor/providers/Microsoft.Insights/components/vm-janitor" }
  }

  mock_resource "azurerm_monitor_action_group" {
    defaults = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/vm-janitor/providers/Microsoft.Insights/actionGroups/vm-janitor" }
  }

  mock_resource "azurerm_eventgrid_system_topic" {
    defaults = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/vm-janitor/providers/Microsoft.EventGrid/systemTopics/vm-janitor" }
  }
}

variables {
  location          = "eastus"
  package           = null
  role_wait_seconds = 0
  scopes            = [{ path = "/subscriptions/00000000-0000-0000-0000-000000000001" }]
}

run "report_mode_can_only_read_and_has_no_key" {
  assert {
    condition     = toset([for grant in local.grants : grant.role]) == toset(["read", "subscription"])
    error_message = "Report mode got another role."
  }

  assert {
    condition     = !anytrue(values(azurerm_storage_account.accounts)[*].shared_access_key_enabled) && !azurerm_function_app_flex_consumption.janitor.webdeploy_publish_basic_authentication_enabled
    error_message = "Something takes a shared key or a password."
  }
}

# tests/blackbox/terraform.rs gives the policy of this run to infra/deploy, and compares the two.
run "private_with_every_option" {
  variables {
    scopes = [
      { path = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/fleet", mode = "delete", owner_tags = { "a \"team\"" = ["ci-*", "<build>"] }, deallocate_first = true, parts = ["nic", "nsg"] },
      { path = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/MC_prod", mode = "delete", preset = "aks", aks_clusters = ["/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/clusters/providers/Microsoft.ContainerService/managedClusters/prod"] },
      { path = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/MC_test", preset = "aks", aks_clusters = ["/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/clusters/providers/Microsoft.ContainerService/managedClusters/test"] },
      { path = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/staging", nic_grace = "5m", min_count = 2 },
      { path = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/vault", mode = "ignore" },
    ]
    policy_tables = "[timing]\npoll = \"10s\"\n"
    settings      = { JANITOR_ARM_SHARE = "40" }
    secrets       = { JANITOR_SLACK_URL = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/keys/providers/Microsoft.KeyVault/vaults/vault/secrets/slack" }
    tags          = { owner = "platform" }
    action_group  = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/watch/providers/Microsoft.Insights/actionGroups/on-call" }
    workspace     = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/watch/providers/Microsoft.OperationalInsights/workspaces/all" }
    always_ready  = true
    network = {
      subnet_id          = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/net/providers/Microsoft.Network/virtualNetworks/hub/subnets/apps"
      endpoint_subnet_id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/net/providers/Microsoft.Network/virtualNetworks/hub/subnets/endpoints"
      dns_zones_group_id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/dns"
    }
  }

  assert {
    condition     = !azurerm_function_app_flex_consumption.janitor.public_network_access_enabled && alltrue([for account in azurerm_storage_account.accounts : account.network_rules[0].default_action == "Deny"])
    error_message = "Something is public."
  }

  assert {
    condition     = output.janitor.intake == "queue" && endswith(azurerm_private_endpoint.storage["queue"].private_dns_zone_group[0].private_dns_zone_ids[0], "/privatelink.queue.storage.test")
    error_message = "A private app cannot get its events."
  }

  assert {
    condition     = length(azurerm_log_analytics_workspace.logs) + length(azurerm_monitor_action_group.people) == 0
    error_message = "A workspace or an action group was made beside the one that was given."
  }
}

run "a_pattern_has_its_roles_on_the_subscription" {
  variables {
    scopes = [{ path = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/pkr-*", mode = "delete", any_owner = true }]
  }

  assert {
    condition     = alltrue([for grant in local.grants : grant.on == "/subscriptions/00000000-0000-0000-0000-000000000001"]) && length(local.grants) == 3
    error_message = "A role is on a pattern."
  }
}

run "aks_needs_its_clusters" {
  command = plan

  variables {
    scopes = [{ path = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/MC_prod", preset = "aks" }]
  }

  expect_failures = [var.scopes]
}

run "no_scope_can_hide_in_the_other_tables" {
  command = plan

  variables {
    policy_tables = "mode = \"delete\"\n[timing]\n"
  }

  expect_failures = [var.policy_tables]
}

run "a_misspelt_key_is_refused" {
  command = plan

  variables {
    scopes = [{ path = "/subscriptions/00000000-0000-0000-0000-000000000001", mode = "delete", any_owner = true, owner_tag = { team = "ci" } }]
  }

  expect_failures = [var.scopes]
}

run "a_value_of_the_wrong_kind_is_refused" {
  command = plan

  variables {
    scopes = [{ path = "/subscriptions/00000000-0000-0000-0000-000000000001", mode = "delete", any_owner = true, nic_grace = 5 }]
  }

  expect_failures = [var.scopes]
}

run "delete_mode_needs_an_owner" {
  command = plan

  variables {
    scopes = [{ path = "/subscriptions/00000000-0000-0000-0000-000000000001", mode = "delete", any_owner = false }]
  }

  expect_failures = [var.scopes]
}

run "a_lone_owner_pattern_is_refused" {
  command = plan

  variables {
    scopes = [{ path = "/subscriptions/00000000-0000-0000-0000-000000000001", owner_tags = { any = "*", team = "test-*" } }]
  }

  expect_failures = [var.scopes]
}
