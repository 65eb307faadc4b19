output "subscription_ids" {
  description = "The event subscriptions, by source."
  value       = { for source, delivery in azurerm_eventgrid_system_topic_event_subscription.janitor : source => delivery.id }
}
