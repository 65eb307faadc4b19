// The function app.
import { appSettings, readyFunctions } from 'values.bicep'

param name string
param location string
param tags object

@description('The policy, settings and secrets of main.bicep.')
@secure()
param given object

param storageName string
param intakeAccountName string
param alwaysReady bool
param intake string
param subnetId string

var fixed = loadJsonContent('../app.json')

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' existing = {
  name: name
}

resource storage 'Microsoft.Storage/storageAccounts@2023-01-01' existing = {
  name: storageName
}

resource intakeAccount 'Microsoft.Storage/storageAccounts@2023-01-01' existing = {
  name: intakeAccountName
}

resource insights 'Microsoft.Insights/components@2020-02-02' existing = {
  name: name
}

resource plan 'Microsoft.Web/serverfarms@2023-12-01' = {
  name: name
  location: location
  tags: tags
  kind: 'functionapp'
  sku: { name: 'FC1', tier: 'FlexConsumption' }
  properties: { reserved: true }
}

var settings = appSettings(given, {
  insights: insights.properties.ConnectionString
  clientId: identity.properties.clientId
  blobs: storage.properties.primaryEndpoints.blob
  queues: storage.properties.primaryEndpoints.queue
  intakeBlobs: intakeAccount.properties.primaryEndpoints.blob
  intakeQueues: intakeAccount.properties.primaryEndpoints.queue
  resourceManager: environment().resourceManager
})

resource app 'Microsoft.Web/sites@2023-12-01' = {
  name: '${name}-${uniqueString(resourceGroup().id)}'
  location: location
  tags: tags
  kind: 'functionapp,linux'
  identity: { type: 'UserAssigned', userAssignedIdentities: { '${identity.id}': {} } }
  properties: {
    serverFarmId: plan.id
    httpsOnly: true
    publicNetworkAccess: empty(subnetId) ? 'Enabled' : 'Disabled'
    virtualNetworkSubnetId: empty(subnetId) ? null : subnetId
    keyVaultReferenceIdentity: identity.id
    siteConfig: {
      minTlsVersion: '1.2'
      appSettings: map(items(settings), setting => { name: setting.key, value: setting.value })
    }
    functionAppConfig: {
      runtime: { name: 'custom', version: '1.0' }
      scaleAndConcurrency: {
        instanceMemoryMB: fixed.instanceMemoryMB
        // One instance can use a subscription's whole share of Azure's limits, and waiting cases would ask for dozens.
        maximumInstanceCount: fixed.maximumInstanceCount
        alwaysReady: map(readyFunctions(alwaysReady, intake), group => { name: group, instanceCount: 1 })
      }
      deployment: {
        storage: {
          type: 'blobContainer'
          value: '${storage.properties.primaryEndpoints.blob}packages'
          authentication: { type: 'UserAssignedIdentity', userAssignedIdentityResourceId: identity.id }
        }
      }
    }
  }

  resource noPassword 'basicPublishingCredentialsPolicies' = {
    name: 'scm'
    properties: { allow: false }
  }
}

output id string = app.id
output appName string = app.name
output intakeId string = resourceId('Microsoft.Web/sites/functions', app.name, 'intake')
output url string = 'https://${app.properties.defaultHostName}'
output domain string = substring(app.properties.defaultHostName, indexOf(app.properties.defaultHostName, '.') + 1)
