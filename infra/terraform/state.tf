# Carries the state of 0.1 over. Its dead letters and its queue stay in Azure, with all that they hold.

moved {
  from = azurerm_storage_account.janitor
  to   = azurerm_storage_account.accounts["own"]
}

moved {
  from = azurerm_storage_container.janitor["packages"]
  to   = azurerm_storage_container.packages
}

removed {
  from = azurerm_storage_container.janitor

  lifecycle {
    destroy = false
  }
}

removed {
  from = azurerm_storage_queue.intake

  lifecycle {
    destroy = false
  }
}
