variable "name" {
  description = "Names the resource group, the roles and, with a suffix, everything else."
  type        = string
  default     = "vm-janitor"

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{1,28}[a-z0-9]$", var.name))
    error_message = "The name must be 3 to 30 lower-case letters, digits and hyphens."
  }
}

variable "location" {
  description = "A region that has Flex Consumption."
  type        = string
}

variable "scopes" {
  description = "The policy's scopes: a list of objects with the keys of docs/policy.md. One that deletes through AKS also takes `aks_clusters`, a list of ids."
  type        = any

  validation {
    condition = length(var.scopes) > 0 && alltrue([
      for scope in var.scopes : can(regex("^(?i)/subscriptions/[0-9a-f-]{36}(/resourceGroups/[^/*]+[*]?)?$", scope.path))
    ])
    error_message = "Each scope needs a path such as /subscriptions/<id> or /subscriptions/<id>/resourceGroups/<name>."
  }

  validation {
    condition     = length(setsubtract(flatten([for scope in var.scopes : keys(scope)]), keys(local.scope_keys))) == 0
    error_message = "A scope has an unknown key: ${join(", ", setsubtract(flatten([for scope in var.scopes : keys(scope)]), keys(local.scope_keys)))}. See docs/policy.md."
  }

  validation {
    condition = alltrue(flatten([
      for scope in var.scopes : [
        for key, value in scope : value == null || can(regex("^(${lookup(local.scope_keys, key, ".*")})$", jsonencode(value)))
      ]
    ]))
    error_message = "The janitor would not take the value of: ${join(", ", flatten([
      for scope in var.scopes : [
        for key, value in scope : key if value != null && !can(regex("^(${lookup(local.scope_keys, key, ".*")})$", jsonencode(value)))
      ]
    ]))}. See docs/policy.md."
  }

  validation {
    condition = alltrue([
      for scope in var.scopes : try(scope.any_owner, false) == true || try(length(scope.owner_tags) > 0, coalesce(scope.preset) != "terraform", false)
      if try(scope.mode, "report") == "delete"
    ])
    error_message = "Delete mode needs owner_tags, or any_owner = true."
  }

  validation {
    condition = alltrue([
      for scope in var.scopes : try(scope.force_delete, false) != true && try(scope.deallocate_first, false) != true
      if try(coalesce(scope.delete_through), scope.preset, "") == "aks"
    ])
    error_message = "force_delete and deallocate_first cannot go with a scope that deletes through AKS."
  }

  validation {
    condition = alltrue([
      for scope in var.scopes : length(try(scope.aks_clusters, [])) > 0
      if try(coalesce(scope.delete_through), scope.preset, "") == "aks" && try(scope.mode, "report") != "ignore"
    ])
    error_message = "A scope that deletes through AKS needs aks_clusters: the ids of the clusters whose nodes it has."
  }
}

variable "policy_tables" {
  description = "The rest of the policy, as TOML: [timing] and [backoff.<class>]."
  type        = string
  default     = ""

  validation {
    condition     = can(regex("^(\\s|#.*\\n)*(\\[|$)", var.policy_tables)) && !strcontains(var.policy_tables, "[[")
    error_message = "It must begin with a table such as [timing]. Scopes go in `scopes`, from which the roles are derived."
  }
}

variable "package" {
  description = "A bundle's dist/vm-janitor.zip, which infra/package makes in a checkout. It is uploaded with the Azure CLI. With null, upload it yourself."
  type        = string
}

variable "settings" {
  description = "More app settings, such as JANITOR_SIGNAL_QUEUES."
  type        = map(string)
  default     = {}
}

variable "secrets" {
  description = "By app setting, such as JANITOR_SLACK_URL: the resource id of the Key Vault secret that has its value."
  type        = map(string)
  default     = {}
}

variable "tags" {
  description = "For everything that is made."
  type        = map(string)
  default     = {}
}

variable "alert_email" {
  description = "Where alerts are mailed."
  type        = string
  default     = null
}

variable "action_group" {
  description = "An action group to use in place of a new one."
  type        = object({ id = string })
  default     = null
}

variable "workspace" {
  description = "A Log Analytics workspace to use in place of a new one."
  type        = object({ id = string })
  default     = null
}

variable "role_wait_seconds" {
  description = "How long to wait between a new role and its first use. Azure can take ten minutes."
  type        = number
  default     = 600
}

variable "always_ready" {
  description = "Keeps the worker and the receiver of events awake, for about $42 a month, or $63 with the intake queue."
  type        = bool
  default     = false
}

variable "intake" {
  description = "Where Event Grid delivers: function or queue. With `network` it is always the queue."
  type        = string
  default     = "function"

  validation {
    condition     = contains(["function", "queue"], var.intake)
    error_message = "The intake must be function or queue."
  }
}

variable "network" {
  description = "Makes the app and its storage private. The fields are those of the private route in docs/deploy.md."
  type = object({
    subnet_id          = string
    endpoint_subnet_id = string
    dns_zones_group_id = optional(string)
    close_storage      = optional(bool, false)
  })
  default = null
}

variable "existing_topics" {
  description = "The system topics that the subscription has already, by `topic` in events.json."
  type        = map(object({ name = string, resource_group_name = string }))
  default     = {}
}

variable "preview_sources" {
  description = "Also subscribe to the sources that are in preview. Turn it off if Azure refuses one."
  type        = bool
  default     = true
}
