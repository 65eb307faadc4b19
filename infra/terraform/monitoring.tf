# The app's logs, and the alerts that come from them. Those for deliveries are beside their topic.

locals {
  action_group_id = var.action_group == null ? azurerm_monitor_action_group.people[0].id : var.action_group.id
}

resource "azurerm_log_analytics_workspace" "logs" {
  count = var.workspace == null ? 1 : 0

  # A deleted workspace keeps its name for 14 days, in every region.
  name                = "${var.name}-logs-${lower(replace(var.location, " ", ""))}"
  resource_group_name = azurerm_resource_group.janitor.name
  location            = var.location
  tags                = var.tags
  sku                 = "PerGB2018"
  retention_in_days   = 90
}

# Application Insights adds an alert rule and an action group of its own, which would stop a destroy at the group.
resource "terraform_data" "cleared_group" {
  input = azurerm_resource_group.janitor.id

  provisioner "local-exec" {
    when        = destroy
    command     = "python3 \"$GAPS\" clear-group \"$GROUP\""
    environment = { GAPS = "${path.module}/../provider-gaps", GROUP = self.input }
  }
}

resource "azurerm_application_insights" "janitor" {
  name                = var.name
  resource_group_name = azurerm_resource_group.janitor.name
  location            = var.location
  tags                = var.tags
  application_type    = "web"
  workspace_id        = var.workspace == null ? azurerm_log_analytics_workspace.logs[0].id : var.workspace.id

  depends_on = [terraform_data.cleared_group]
}

resource "azurerm_monitor_action_group" "people" {
  count = var.action_group == null ? 1 : 0

  name                = var.name
  resource_group_name = azurerm_resource_group.janitor.name
  tags                = var.tags
  short_name          = "vm-janitor"

  dynamic "email_receiver" {
    for_each = compact([var.alert_email])

    content {
      name                    = "operator"
      email_address           = email_receiver.value
      use_common_alert_schema = true
    }
  }
}

resource "azurerm_monitor_scheduled_query_rules_alert_v2" "logs" {
  for_each = local.fixed.alerts

  name                 = "${var.name}-${each.key}"
  resource_group_name  = azurerm_resource_group.janitor.name
  location             = var.location
  tags                 = var.tags
  description          = each.value.description
  severity             = 2
  scopes               = [azurerm_application_insights.janitor.id]
  evaluation_frequency = "PT15M"
  window_duration      = each.value.window
  # A new workspace has no tables until the first line arrives.
  skip_query_validation = true

  criteria {
    query                   = each.value.query
    time_aggregation_method = "Count"
    operator                = each.value.operator
    threshold               = 0
  }

  action {
    action_groups = [local.action_group_id]
  }
}
