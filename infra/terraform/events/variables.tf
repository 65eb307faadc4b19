variable "janitor" {
  description = "The main module's output of that name."
  type = object({
    name              = string
    tags              = map(string)
    groups            = map(list(string))
    intake            = string
    intake_id         = string
    intake_account_id = string
    role_wait_seconds = number
    action_group_id   = string
  })
}

variable "subscription_id" {
  description = "That of the provider which this module is given."
  type        = string
}

variable "resource_group_name" {
  description = "A group of that subscription, for new system topics."
  type        = string
}

variable "existing_topics" {
  description = "The system topics that it has already, by `topic` in events.json. Azure allows one of each type."
  type        = map(object({ name = string, resource_group_name = string }))
  default     = {}
}

variable "preview_sources" {
  description = "Also subscribe to the sources that are in preview. Turn it off if Azure refuses one."
  type        = bool
  default     = true
}
