// The janitor's identity, the account that it alone can read, and a second account for what Event Grid writes.
param name string
param location string
param tags object
param isPrivate bool
param isClosed bool
param sharedKeyDeadLetters bool

var fixed = loadJsonContent('../app.json')
var suffix = uniqueString(resourceGroup().id)
var roleType = 'Microsoft.Authorization/roleDefinitions'
var hardened = {
  allowBlobPublicAccess: false
  minimumTlsVersion: 'TLS1_2'
  supportsHttpsTrafficOnly: true
  publicNetworkAccess: isClosed ? 'Disabled' : 'Enabled'
  // Event Grid cannot use a private endpoint, and comes in as a trusted service.
  networkAcls: { defaultAction: isPrivate ? 'Deny' : 'Allow', bypass: 'AzureServices' }
}

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: name
  location: location
  tags: tags
}

resource storage 'Microsoft.Storage/storageAccounts@2023-01-01' = {
  name: 'janitor${suffix}'
  location: location
  tags: tags
  kind: 'StorageV2'
  sku: { name: 'Standard_LRS' }
  properties: union(hardened, { allowSharedKeyAccess: false })

  resource blobs 'blobServices' = {
    name: 'default'

    resource packages 'containers' = {
      name: 'packages'
    }
  }
}

resource roles 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for role in [fixed.builtInRoles.blobDataOwner, fixed.builtInRoles.queueDataContributor]: {
    name: guid(storage.id, identity.id, role)
    scope: storage
    properties: {
      principalId: identity.properties.principalId
      principalType: 'ServicePrincipal'
      roleDefinitionId: subscriptionResourceId(roleType, role)
    }
  }
]

resource intakeAccount 'Microsoft.Storage/storageAccounts@2023-01-01' = {
  name: 'janitordl${suffix}'
  location: location
  tags: tags
  kind: 'StorageV2'
  sku: { name: 'Standard_LRS' }
  properties: union(hardened, { allowSharedKeyAccess: sharedKeyDeadLetters })

  resource blobs 'blobServices' = {
    name: 'default'

    resource deadLetters 'containers' = {
      name: fixed.deadLetterContainer
    }
  }

  resource queues 'queueServices' = {
    name: 'default'

    resource intake 'queues' = {
      name: fixed.intakeQueue
    }
  }
}

resource intakeRole 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(intakeAccount.id, identity.id, fixed.builtInRoles.queueDataContributor)
  scope: intakeAccount
  properties: {
    principalId: identity.properties.principalId
    principalType: 'ServicePrincipal'
    roleDefinitionId: subscriptionResourceId(roleType, fixed.builtInRoles.queueDataContributor)
  }
}

output id string = storage.id
output name string = storage.name
output principalId string = identity.properties.principalId
output intakeAccountId string = intakeAccount.id
output intakeAccountName string = intakeAccount.name
