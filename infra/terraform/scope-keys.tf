# Each key of a scope, with a pattern for its value as JSON. A janitor that refuses its policy does not start, and
# would be left with its roles, so the plan refuses it first.

locals {
  text = "\"([^\"\\\\]|\\\\.)*\""
  # A value that ends in `*` is a pattern, which only a list may have.
  owner    = "\"(\\*|([^\"\\\\]|\\\\.)*[^\"*]|)\""
  switch   = "true|false"
  count    = "[0-9]+"
  duration = "\"([0-9]+ ?[a-zA-Z]+ ?)+\""

  scope_keys = {
    path                = local.text
    mode                = "\"(report|delete|ignore)\""
    preset              = "\"(aks|cluster-autoscaler|gardener|karpenter|terraform)\""
    owner_tags          = "\\{(${local.text}:(${local.owner}|\\[(${local.text},?)+\\]),?)*\\}"
    any_owner           = local.switch
    nic_names           = "\\[(\"[^\"*/]*\\{vm\\}[^\"*/]*\",?)*\\]"
    parts               = "\\[(\"(nic|disk|public_ip|nsg)\",?)*\\]"
    trace_parts         = local.switch
    pool_tag            = local.text
    nic_grace           = local.duration
    orphan_grace        = local.duration
    fast_delete         = local.switch
    failed_grace        = local.duration
    register_within     = local.duration
    force_delete        = local.switch
    min_count           = local.count
    ignore_min_count    = "\\[(\"(failed|unregistered)\",?)*\\]"
    delete_booted       = local.switch
    delete_unregistered = local.switch
    deallocate_first    = local.switch
    clean_after_delete  = local.switch
    allow_aks_managed   = local.switch
    delete_through      = "\"(compute|aks)\""
    machines_per_hour   = local.count
    parts_per_hour      = local.count
    max_stuck_deletes   = local.count
    max_machines        = local.count
    aks_clusters        = "\\[(${local.text},?)*\\]"
  }
}
