# The policy's text and the grants come from the same scopes, so they cannot disagree.
# A test holds the grants to those of `vm-janitor policy check --json`.

locals {
  scopes = [for scope in var.scopes : { for key, value in scope : key => value if value != null }]

  # JSON's strings, numbers and lists are TOML too. A table such as owner_tags becomes dotted keys.
  scope_tables = [
    for scope in local.scopes : join("\n", flatten([
      "[[scope]]",
      [
        for key, value in scope : try(
          [for name in keys(value) : "${key}.${jsonencode(name)} = ${jsonencode(value[name])}"],
          ["${key} = ${jsonencode(value)}"],
        ) if key != "aks_clusters"
      ],
    ]))
  ]
  policy = join("\n\n", concat(["# The policy of vm-janitor."], local.scope_tables, [var.policy_tables]))

  watched = [
    for scope in local.scopes : {
      subscription = lower(split("/", scope.path)[2])
      # A role cannot be given on a pattern, so a pattern's roles are on the whole subscription.
      group       = endswith(scope.path, "*") ? "" : try(split("/", scope.path)[4], "")
      deletes     = try(scope.mode, "report") == "delete"
      through_aks = try(scope.delete_through, scope.preset, "") == "aks"
      directly    = try(scope.delete_through, scope.preset, "") != "aks" || try(scope.allow_aks_managed, false) == true
      deallocates = try(scope.deallocate_first, false) == true
      takes_nsgs  = try(contains(scope.parts, "nsg"), false)
      clusters    = try(tolist(scope.aks_clusters), [])
    } if try(scope.mode, "report") != "ignore"
  ]
  subscriptions = toset(local.watched[*].subscription)

  grants = distinct(flatten([
    for scope in local.watched : [
      { role = "subscription", on = "/subscriptions/${scope.subscription}" },
      [
        for role, is_needed in {
          read       = true
          delete     = scope.deletes && scope.directly
          deallocate = scope.deletes && scope.directly && scope.deallocates
          nsg        = scope.deletes && scope.directly && scope.takes_nsgs
        } :
        { role = role, on = trimsuffix("/subscriptions/${scope.subscription}/resourceGroups/${scope.group}", "/resourceGroups/") }
        if is_needed
      ],
      [
        for pair in setproduct(scope.deletes ? ["aks-read", "aks-delete"] : ["aks-read"], scope.clusters) :
        { role = pair[0], on = pair[1] } if scope.through_aks
      ],
    ]
  ]))

  # By subscription: the groups whose events are wanted, or none for all of it.
  groups = {
    for subscription in local.subscriptions : subscription => (
      contains(local.grants, { role = "read", on = "/subscriptions/${subscription}" }) ? [] :
      [for grant in local.grants : grant.on if grant.role == "read" && split("/", grant.on)[2] == subscription]
    )
  }
}
