// Everything but the code and the event subscriptions, which need the code first. `deploy` runs all three in order.
targetScope = 'subscription'

@description('Names the resource group, the roles and, with a suffix, everything else.')
@minLength(3)
@maxLength(30)
param name string = 'vm-janitor'

@description('A region that has Flex Consumption.')
param location string

@description('The policy, as TOML. Begin it with a comment: Azure can take a value in square brackets for an expression.')
param policy string

@description('The roles of roles.json to assign in each subscription. An empty group is the whole subscription, and an empty cluster the whole group.')
param access { subscription: string, grants: { role: string, group: string, cluster: string }[] }[]

@description('Where alerts are mailed. With neither this nor an action group, they show only in Azure Monitor.')
param alertEmail string = ''

@description('An action group to use in place of a new one.')
param actionGroupId string = ''

@description('A Log Analytics workspace to use in place of a new one.')
param workspaceId string = ''

@description('Of a new workspace. A deleted one keeps its name for 14 days. The default is <name>-logs.')
param workspaceName string = ''

@description('More app settings, such as JANITOR_SIGNAL_QUEUES.')
@secure()
param settings object = {}

@description('By app setting: the id of the Key Vault secret that has its value.')
#disable-next-line secure-secrets-in-params
param secrets object = {}

param tags object = {}

@description('Keeps the worker and the receiver of events awake, which is billed.')
param alwaysReady bool = false

@description('Where Event Grid delivers. A private app needs the queue.')
param intake 'function' | 'queue' = 'function'

@description('Makes the app and its storage private. It must be delegated to Microsoft.App/environments.')
param subnetId string = ''

@description('Another subnet, for the private endpoints.')
param endpointSubnetId string = ''

@description('The resource group that has the privatelink zones. With none, the endpoints are not registered in DNS.')
param dnsZonesGroupId string = ''

@description('Disables the private storage\'s public access, rather than deny all but Azure\'s trusted services.')
param closeStorage bool = false

@description('Allows shared keys on the account for dead letters, which a reused topic that has no identity needs.')
param sharedKeyDeadLetters bool = false

resource group 'Microsoft.Resources/resourceGroups@2023-07-01' = {
  name: name
  location: location
  tags: tags
}

module storage 'modules/storage.bicep' = {
  name: '${name}-storage'
  scope: group
  params: {
    name: name
    location: location
    tags: tags
    isPrivate: !empty(subnetId)
    isClosed: closeStorage
    sharedKeyDeadLetters: sharedKeyDeadLetters
  }
}

module storageEndpoints 'modules/endpoint.bicep' = [
  for service in empty(subnetId) ? [] : ['blob', 'queue']: {
    name: '${name}-${service}-endpoint'
    scope: group
    params: {
      name: '${name}-${service}'
      location: location
      tags: tags
      subnetId: endpointSubnetId
      targetId: storage.outputs.id
      service: service
      zonesGroupId: dnsZonesGroupId
      zone: 'privatelink.${service}.${environment().suffixes.storage}'
    }
  }
]

module intakeEndpoints 'modules/endpoint.bicep' = [
  for service in empty(subnetId) ? [] : ['blob', 'queue']: {
    name: '${name}-intake-${service}-endpoint'
    scope: group
    params: {
      name: '${name}-intake-${service}'
      location: location
      tags: tags
      subnetId: endpointSubnetId
      targetId: storage.outputs.intakeAccountId
      service: service
      zonesGroupId: dnsZonesGroupId
      zone: 'privatelink.${service}.${environment().suffixes.storage}'
    }
  }
]

module secretGrants 'modules/secret-grant.bicep' = [
  for secret in items(secrets): {
    name: '${name}-${secret.key}'
    scope: resourceGroup(split(secret.value, '/')[2], split(secret.value, '/')[4])
    params: { id: secret.value, principalId: storage.outputs.principalId }
  }
]

module monitoring 'modules/monitoring.bicep' = {
  name: '${name}-monitoring'
  scope: group
  params: {
    name: name
    location: location
    tags: tags
    email: alertEmail
    actionGroupId: actionGroupId
    workspaceId: workspaceId
    workspaceName: empty(workspaceName) ? '${name}-logs' : workspaceName
  }
}

module app 'modules/app.bicep' = {
  name: '${name}-app'
  scope: group
  params: {
    name: name
    location: location
    tags: tags
    given: { policy: policy, settings: settings, secrets: secrets }
    storageName: storage.outputs.name
    intakeAccountName: storage.outputs.intakeAccountName
    alwaysReady: alwaysReady
    intake: intake
    subnetId: subnetId
  }
  dependsOn: [monitoring, secretGrants, storageEndpoints, intakeEndpoints]
}

module appEndpoint 'modules/endpoint.bicep' = if (!empty(subnetId)) {
  name: '${name}-app-endpoint'
  scope: group
  params: {
    name: '${name}-sites'
    location: location
    tags: tags
    subnetId: endpointSubnetId
    targetId: app.outputs.id
    service: 'sites'
    zonesGroupId: dnsZonesGroupId
    zone: 'privatelink.${app.outputs.domain}'
  }
}

// After the app, which is where `deploy` reads which subscriptions have roles.
module roles 'modules/roles.bicep' = [
  for watched in access: {
    name: '${name}-roles'
    scope: subscription(watched.subscription)
    params: { name: name, principalId: storage.outputs.principalId, grants: watched.grants }
    dependsOn: [app]
  }
]

output appName string = app.outputs.appName
output intakeId string = app.outputs.intakeId
output url string = app.outputs.url
output principalId string = storage.outputs.principalId
output storageAccountId string = storage.outputs.id
output intakeAccountId string = storage.outputs.intakeAccountId
output actionGroupId string = monitoring.outputs.actionGroupId
