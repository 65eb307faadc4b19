// One private endpoint. Its zone is never made here: a second zone of the same name would hide the network's own.
param name string
param location string
param tags object
param subnetId string
param targetId string
param service string
param zonesGroupId string
param zone string

resource endpoint 'Microsoft.Network/privateEndpoints@2023-09-01' = {
  name: name
  location: location
  tags: tags
  properties: {
    subnet: { id: subnetId }
    privateLinkServiceConnections: [{ name: name, properties: { privateLinkServiceId: targetId, groupIds: [service] } }]
  }
}

resource records 'Microsoft.Network/privateEndpoints/privateDnsZoneGroups@2023-09-01' = if (!empty(zonesGroupId)) {
  parent: endpoint
  name: 'default'
  properties: {
    privateDnsZoneConfigs: [
      {
        name: service
        properties: {
          #disable-next-line use-resource-id-functions
          privateDnsZoneId: '${zonesGroupId}/providers/Microsoft.Network/privateDnsZones/${zone}'
        }
      }
    ]
  }
}
