// Lets a system topic write dead letters and, if it delivers there, add to the intake queue.
// Event Grid accepts these roles only on a whole account, which is why that account holds nothing else.
param accountName string
param principalId string
param toQueue bool

var builtIn = loadJsonContent('../app.json').builtInRoles

resource account 'Microsoft.Storage/storageAccounts@2023-01-01' existing = {
  name: accountName
}

resource assignments 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for role in concat([builtIn.blobDataContributor], toQueue ? [builtIn.queueDataMessageSender] : []): {
    scope: account
    name: guid(account.id, principalId, role)
    properties: {
      principalId: principalId
      principalType: 'ServicePrincipal'
      roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', role)
    }
  }
]
