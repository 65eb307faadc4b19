// The janitor's identity, and the storage that it alone can read.
param name string
param location string
param tags object
param isPrivate bool
param isClosed bool
param sharedKeyDeadLetters bool

var fixed = loadJsonContent('../app.json')
var suffix = uniqueString(resourceGroup().id)
var hardened = { allowBlobPublicAccess: false, minimumTlsVersion: 'TLS1_2', supportsHttpsTrafficOnly: true }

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
  properties: union(hardened, {
    allowSharedKeyAccess: false
    publicNetworkAccess: isClosed ? 'Disabled' : 'Enabled'
    // Event Grid cannot use a private endpoint, and comes in as a trusted service.
    networkAcls: { defaultAction: isPrivate ? 'Deny' : 'Allow', bypass: 'AzureServices' }
  })

  resource blobs 'blobServices' = {
    name: 'default'

    resource containers 'containers' = [for container in ['packages', fixed.deadLetterContainer]: { name: container }]
  }

  resource queues 'queueServices' = {
    name: 'default'

    resource intake 'queues' = {
      name: fixed.intakeQueue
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
      roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', role)
    }
  }
]

// Without an identity, Event Grid writes dead letters with a key, so they get an account that holds nothing else.
resource deadLetters 'Microsoft.Storage/storageAccounts@2023-01-01' = if (sharedKeyDeadLetters) {
  name: 'janitordl${suffix}'
  location: location
  tags: tags
  kind: 'StorageV2'
  sku: { name: 'Standard_LRS' }
  properties: union(hardened, { allowSharedKeyAccess: true })

  resource blobs 'blobServices' = {
    name: 'default'

    resource container 'containers' = {
      name: fixed.deadLetterContainer
    }
  }
}

output id string = storage.id
output name string = storage.name
output principalId string = identity.properties.principalId
output deadLetterAccountId string = sharedKeyDeadLetters ? deadLetters.id : ''
