// The alerts that come from the app's logs. The one for dead letters is beside its topic.
param name string
param location string
param insightsId string
param email string

var rules = [
  {
    name: 'blocked-cases'
    description: 'A case is blocked, and a person must act. See docs/runbook.md.'
    query: 'traces | where tostring(parse_json(message).outcome) == "blocked"'
  }
  {
    name: 'poisoned-jobs'
    description: 'A wake-up failed five times. See docs/runbook.md.'
    query: 'traces | where message contains "janitor-work-poison"'
  }
]

resource people 'Microsoft.Insights/actionGroups@2023-01-01' = {
  name: name
  location: 'global'
  properties: {
    groupShortName: 'vm-janitor'
    enabled: true
    emailReceivers: empty(email) ? [] : [{ name: 'operator', emailAddress: email, useCommonAlertSchema: true }]
  }
}

resource alerts 'Microsoft.Insights/scheduledQueryRules@2022-06-15' = [
  for rule in rules: {
    name: '${name}-${rule.name}'
    location: location
    properties: {
      description: rule.description
      severity: 2
      enabled: true
      scopes: [insightsId]
      evaluationFrequency: 'PT15M'
      windowSize: 'PT15M'
      // A new workspace has no tables until the first line arrives.
      skipQueryValidation: true
      criteria: { allOf: [{ query: rule.query, timeAggregation: 'Count', operator: 'GreaterThan', threshold: 0 }] }
      actions: { actionGroups: [people.id] }
    }
  }
]

output actionGroupId string = people.id
