// Everything but the code and the event subscriptions, which need the code first. `deploy` runs all three in order.
targetScope = 'subscription'

@description('Names the resource group, the roles and, with a suffix, everything else.')
@minLength(3)
@maxLength(30)
param name string = 'vm-janitor'

@description('A region that has Flex Consumption.')
param location string

@description('The policy, as TOML.')
param policy string

@description('The roles of roles.json to assign in each subscription. An empty group is the whole subscription, and an empty cluster the whole group.')
param access { subscription: string, grants: { role: string, group: string, cluster: string }[] }[]

@description('Where alerts are mailed. With none, they show only in Azure Monitor.')
param alertEmail string = ''

@description('More app settings, such as JANITOR_SIGNAL_QUEUES.')
param settings object = {}

resource group 'Microsoft.Resources/resourceGroups@2023-07-01' = {
  name: name
  location: location
}

module app 'modules/app.bicep' = {
  name: '${name}-app'
  scope: group
  params: { name: name, location: location, policy: policy, settings: settings }
}

module alerts 'modules/alerts.bicep' = {
  name: '${name}-alerts'
  scope: group
  params: { name: name, location: location, insightsId: app.outputs.insightsId, email: alertEmail }
}

module roles 'modules/roles.bicep' = [
  for watched in access: {
    name: '${name}-roles'
    scope: subscription(watched.subscription)
    params: { name: name, principalId: app.outputs.principalId, grants: watched.grants }
  }
]

output appName string = app.outputs.appName
output intakeId string = app.outputs.intakeId
output url string = app.outputs.url
output principalId string = app.outputs.principalId
output deadLetterAccountId string = app.outputs.deadLetterAccountId
output actionGroupId string = alerts.outputs.actionGroupId
