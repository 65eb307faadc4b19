# Report mode in a whole subscription. It deletes nothing.

terraform {
  required_version = ">= 1.9"

  required_providers {
    azurerm = {
      source  = "hashicorp/azurerm"
      version = ">= 4.74, < 6.0"
    }
  }
}

provider "azurerm" {
  # The accounts have no shared key, and may have no public endpoint either.
  storage_use_azuread = true

  resource_provider_registrations = "none"
  resource_providers_to_register = [
    "Microsoft.AlertsManagement", "Microsoft.App", "Microsoft.EventGrid", "microsoft.insights", "Microsoft.ManagedIdentity",
    "Microsoft.Network", "Microsoft.OperationalInsights", "Microsoft.ResourceNotifications", "Microsoft.Storage", "Microsoft.Web",
  ]

  features {
    storage {
      data_plane_available = false
    }
  }
}

data "azurerm_subscription" "current" {}

module "janitor" {
  source = "./.."

  location = "eastus"
  package  = "${path.module}/../../../dist/vm-janitor.zip"
  scopes = [
    { path = data.azurerm_subscription.current.id, mode = "report" },
    # Later, to delete one team's machines in one group:
    # { path = "${data.azurerm_subscription.current.id}/resourceGroups/fleet", mode = "delete", owner_tags = { team = "ci" } },
  ]
}

output "url" {
  description = "For JANITOR_URL."
  value       = module.janitor.url
}

output "app_name" {
  description = "For `az functionapp keys list`."
  value       = module.janitor.app_name
}
