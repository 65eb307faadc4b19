// The app's logs, and the alerts that come from them. Those for deliveries are beside their topic.
param name string
param location string
param tags object
param email string
param actionGroupId string
param workspaceId string
param workspaceName string

resource workspace 'Microsoft.OperationalInsights/workspaces@2022-10-01' = if (empty(workspaceId)) {
  name: workspaceName
  location: location
  tags: tags
  properties: { sku: { name: 'PerGB2018' }, retentionInDays: 90 }
}

resource insights 'Microsoft.Insights/components@2020-02-02' = {
  name: name
  location: location
  tags: tags
  kind: 'web'
  properties: { Application_Type: 'web', WorkspaceResourceId: empty(workspaceId) ? workspace.id : workspaceId }
}

resource people 'Microsoft.Insights/actionGroups@2023-01-01' = if (empty(actionGroupId)) {
  name: name
  location: 'global'
  tags: tags
  properties: {
    groupShortName: 'vm-janitor'
    enabled: true
    emailReceivers: empty(email) ? [] : [{ name: 'operator', emailAddress: email, useCommonAlertSchema: true }]
  }
}

var toldId = empty(actionGroupId) ? people.id : actionGroupId

resource alerts 'Microsoft.Insights/scheduledQueryRules@2022-06-15' = [
  for rule in items(loadJsonContent('../app.json').alerts): {
    name: '${name}-${rule.key}'
    location: location
    tags: tags
    properties: {
      description: rule.value.description
      severity: 2
      enabled: true
      scopes: [insights.id]
      evaluationFrequency: 'PT15M'
      windowSize: rule.value.window
      // A new workspace has no tables until the first line arrives.
      skipQueryValidation: true
      criteria: {
        allOf: [{ query: rule.value.query, timeAggregation: 'Count', operator: rule.value.operator, threshold: 0 }]
      }
      actions: { actionGroups: [toldId] }
    }
  }
]

output actionGroupId string = toldId
