# Carries the state of 0.1 over.

moved {
  from = azurerm_monitor_metric_alert.dead_letters["operations"]
  to   = azurerm_monitor_metric_alert.deliveries["dead-letters-operations"]
}

moved {
  from = azurerm_monitor_metric_alert.dead_letters["failures"]
  to   = azurerm_monitor_metric_alert.deliveries["dead-letters-failures"]
}

moved {
  from = azurerm_monitor_metric_alert.dead_letters["health"]
  to   = azurerm_monitor_metric_alert.deliveries["dead-letters-health"]
}
