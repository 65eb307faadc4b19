// Lets a system topic write dead letters and, if it delivers there, add to the intake queue. It can read no case.
param storageName string
param principalId string
param toQueue bool

var fixed = loadJsonContent('../app.json')
var roleType = 'Microsoft.Authorization/roleDefinitions'

resource container 'Microsoft.Storage/storageAccounts/blobServices/containers@2023-01-01' existing = {
  name: '${storageName}/default/${fixed.deadLetterContainer}'
}

resource queue 'Microsoft.Storage/storageAccounts/queueServices/queues@2023-01-01' existing = {
  name: '${storageName}/default/${fixed.intakeQueue}'
}

resource onContainer 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  scope: container
  name: guid(container.id, principalId)
  properties: {
    principalId: principalId
    principalType: 'ServicePrincipal'
    roleDefinitionId: subscriptionResourceId(roleType, fixed.builtInRoles.blobDataContributor)
  }
}

resource onQueue 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (toQueue) {
  scope: queue
  name: guid(queue.id, principalId)
  properties: {
    principalId: principalId
    principalType: 'ServicePrincipal'
    roleDefinitionId: subscriptionResourceId(roleType, fixed.builtInRoles.queueDataMessageSender)
  }
}
