output "url" {
  description = "For JANITOR_URL."
  value       = "https://${azurerm_function_app_flex_consumption.janitor.default_hostname}"
}

output "app_name" {
  description = "For `az functionapp keys list`."
  value       = azurerm_function_app_flex_consumption.janitor.name
}

output "principal_id" {
  description = "The janitor's identity."
  value       = azurerm_user_assigned_identity.janitor.principal_id
}

output "policy" {
  description = "As TOML, for `vm-janitor policy check`."
  value       = local.policy
}

output "janitor" {
  description = "For the module `events`, which each other watched subscription needs."
  value       = local.janitor
  depends_on  = [terraform_data.code, azurerm_storage_container.dead_letters, azurerm_storage_queue.deliveries]
}
