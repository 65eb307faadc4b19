# Subscribes the janitor to the sources of events.json in one subscription.

locals {
  fixed = jsondecode(file("${path.module}/../../app.json"))
  sources = {
    for source, wanted in jsondecode(file("${path.module}/../../events.json")) :
    source => wanted if var.preview_sources || !try(wanted.preview, false)
  }
  topic_types = { for source, wanted in local.sources : source => wanted.topicType if wanted.topic == source }
  topics = {
    for topic in keys(local.topic_types) :
    topic => try(data.azurerm_eventgrid_system_topic.reused[topic], azurerm_eventgrid_system_topic.own[topic])
  }

  # Filters can have 25 values in all. Past ten groups, the janitor's own policy does the filtering.
  groups   = var.janitor.groups[lower(var.subscription_id)]
  subjects = length(local.groups) > 10 ? [] : [for group in local.groups : "${group}/"]

  to_queue = var.janitor.intake == "queue"
  roles    = "/subscriptions/${split("/", var.janitor.intake_account_id)[2]}/providers/Microsoft.Authorization/roleDefinitions"
}

data "azurerm_eventgrid_system_topic" "reused" {
  for_each = var.existing_topics

  name                = each.value.name
  resource_group_name = each.value.resource_group_name

  lifecycle {
    postcondition {
      condition     = strcontains(try(self.identity[0].type, ""), "SystemAssigned")
      error_message = "This topic has no system-assigned identity. Give it one, or use infra/deploy --reused-topic shared-key."
    }
  }
}

resource "azurerm_eventgrid_system_topic" "own" {
  for_each = { for topic, type in local.topic_types : topic => type if !contains(keys(var.existing_topics), topic) }

  name                = "${var.janitor.name}-${each.key}"
  resource_group_name = var.resource_group_name
  location            = "global"
  tags                = var.janitor.tags
  source_resource_id  = "/subscriptions/${var.subscription_id}"
  topic_type          = each.value

  identity {
    type = "SystemAssigned"
  }
}

# Event Grid accepts these roles only on a whole account, which is why that account holds nothing else.
resource "azurerm_role_assignment" "dead_letters" {
  for_each = local.topic_types

  scope              = var.janitor.intake_account_id
  role_definition_id = "${local.roles}/${local.fixed.builtInRoles.blobDataContributor}"
  principal_id       = local.topics[each.key].identity[0].principal_id
  principal_type     = "ServicePrincipal"
}

resource "azurerm_role_assignment" "queue" {
  for_each = local.to_queue ? local.topic_types : {}

  scope              = var.janitor.intake_account_id
  role_definition_id = "${local.roles}/${local.fixed.builtInRoles.queueDataMessageSender}"
  principal_id       = local.topics[each.key].identity[0].principal_id
  principal_type     = "ServicePrincipal"
}

# Event Grid refuses the subscription until these roles work.
resource "terraform_data" "roles_work" {
  triggers_replace = concat(values(azurerm_role_assignment.dead_letters)[*].id, values(azurerm_role_assignment.queue)[*].id)

  provisioner "local-exec" {
    command     = "python3 \"$GAPS\" wait ${var.janitor.role_wait_seconds}"
    environment = { GAPS = "${path.module}/../../provider-gaps" }
  }
}

resource "azurerm_eventgrid_system_topic_event_subscription" "janitor" {
  for_each = local.sources

  name                  = each.value.topic == each.key ? var.janitor.name : "${var.janitor.name}-${each.key}"
  system_topic          = local.topics[each.value.topic].name
  resource_group_name   = local.topics[each.value.topic].resource_group_name
  event_delivery_schema = "EventGridSchema"
  included_event_types  = each.value.eventTypes

  advanced_filter {
    dynamic "string_in" {
      for_each = each.value.filters

      content {
        key    = string_in.key
        values = string_in.value
      }
    }

    dynamic "string_begins_with" {
      for_each = length(local.subjects) > 0 ? ["subject"] : []

      content {
        key    = string_begins_with.value
        values = local.subjects
      }
    }
  }

  dynamic "azure_function_endpoint" {
    for_each = local.to_queue ? [] : [var.janitor.intake_id]

    content {
      function_id                       = azure_function_endpoint.value
      max_events_per_batch              = 1
      preferred_batch_size_in_kilobytes = 64
    }
  }

  dynamic "storage_queue_endpoint" {
    for_each = local.to_queue ? [local.fixed.intakeQueue] : []

    content {
      storage_account_id                    = var.janitor.intake_account_id
      queue_name                            = storage_queue_endpoint.value
      queue_message_time_to_live_in_seconds = -1
    }
  }

  dynamic "delivery_identity" {
    for_each = local.to_queue ? ["SystemAssigned"] : []

    content {
      type = delivery_identity.value
    }
  }

  retry_policy {
    max_delivery_attempts = 30
    event_time_to_live    = 1440
  }

  dead_letter_identity {
    type = "SystemAssigned"
  }

  storage_blob_dead_letter_destination {
    storage_account_id          = var.janitor.intake_account_id
    storage_blob_container_name = local.fixed.deadLetterContainer
  }

  depends_on = [terraform_data.roles_work]
}

resource "azurerm_monitor_metric_alert" "deliveries" {
  for_each = {
    for pair in setproduct(keys(local.fixed.deliveryAlerts), keys(local.sources)) :
    "${pair[0]}-${pair[1]}" => merge(local.fixed.deliveryAlerts[pair[0]], { source = pair[1], topic = local.sources[pair[1]].topic })
  }

  name                = "${var.janitor.name}-${each.key}"
  resource_group_name = local.topics[each.value.topic].resource_group_name
  tags                = var.janitor.tags
  description         = each.value.description
  severity            = 2
  scopes              = [local.topics[each.value.topic].id]
  frequency           = "PT15M"
  window_size         = "PT15M"

  criteria {
    metric_namespace = "Microsoft.EventGrid/systemTopics"
    metric_name      = each.value.metric
    aggregation      = "Total"
    operator         = "GreaterThan"
    threshold        = 0

    dimension {
      name     = "EventSubscriptionName"
      operator = "Include"
      values   = [azurerm_eventgrid_system_topic_event_subscription.janitor[each.value.source].name]
    }
  }

  action {
    action_group_id = var.janitor.action_group_id
  }
}
