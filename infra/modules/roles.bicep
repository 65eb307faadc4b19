// The custom roles of one subscription, and the janitor's assignments in it.
targetScope = 'subscription'

param name string
param principalId string
param grants { role: string, group: string, cluster: string }[]

var roleType = 'Microsoft.Authorization/roleDefinitions'

resource definitions 'Microsoft.Authorization/roleDefinitions@2022-04-01' = [
  for role in items(loadJsonContent('../roles.json')): {
    name: guid(subscription().id, name, role.key)
    properties: {
      // A role's name must be unique in the whole tenant.
      roleName: '${name} ${role.key} (${subscription().subscriptionId})'
      description: 'The actions that vm-janitor needs in its ${role.key} role.'
      type: 'CustomRole'
      assignableScopes: [subscription().id]
      permissions: [{ actions: role.value }]
    }
  }
]

resource onSubscription 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for grant in filter(grants, grant => empty(grant.group)): {
    name: guid(subscription().id, principalId, grant.role)
    properties: {
      principalId: principalId
      principalType: 'ServicePrincipal'
      roleDefinitionId: subscriptionResourceId(roleType, guid(subscription().id, name, grant.role))
    }
    dependsOn: [definitions]
  }
]

module onGroups 'grant.bicep' = [
  for grant in filter(grants, grant => !empty(grant.group) && empty(grant.cluster)): {
    name: '${name}-${grant.role}'
    scope: resourceGroup(grant.group)
    params: {
      principalId: principalId
      roleId: subscriptionResourceId(roleType, guid(subscription().id, name, grant.role))
    }
    dependsOn: [definitions]
  }
]

module onClusters 'cluster-grant.bicep' = [
  for grant in filter(grants, grant => !empty(grant.cluster)): {
    name: '${name}-${grant.role}-${uniqueString(grant.cluster)}'
    scope: resourceGroup(grant.group)
    params: {
      clusterName: grant.cluster
      principalId: principalId
      roleId: subscriptionResourceId(roleType, guid(subscription().id, name, grant.role))
    }
    dependsOn: [definitions]
  }
]
