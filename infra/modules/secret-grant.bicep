// Lets the janitor read one Key Vault secret.
param id string
param principalId string

var role = loadJsonContent('../app.json').builtInRoles.keyVaultSecretsUser

resource secret 'Microsoft.KeyVault/vaults/secrets@2023-07-01' existing = {
  name: '${split(id, '/')[8]}/${split(id, '/')[10]}'
}

resource assignment 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  scope: secret
  name: guid(secret.id, principalId, role)
  properties: {
    principalId: principalId
    principalType: 'ServicePrincipal'
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', role)
  }
}
