// Subscribes the janitor to one source of events.json. Deploy it to the resource group of the source's system topic.
param name string
param source 'operations' | 'failures' | 'health'

@description('Azure allows one system topic of each type. Name it if it exists, and it is left as it is.')
param existingTopic string = ''

@description('False for an existing topic that has no system-assigned identity. It then writes dead letters with a shared key.')
param topicHasIdentity bool = true

@description('The ids of the resource groups whose events are wanted, or none for the whole subscription.')
param groups string[] = []

param intake 'function' | 'queue' = 'function'

@description('The function that gets the events, unless they go to the queue.')
param intakeId string = ''

@description('The account with the intake queue and the dead letters. The topic gets roles on all of it, so never give the janitor\'s own.')
param intakeAccountId string

param actionGroupId string
param tags object = {}

var wanted = loadJsonContent('events.json')[source]
var topicName = empty(existingTopic) ? '${name}-${wanted.topic}' : existingTopic

resource newTopic 'Microsoft.EventGrid/systemTopics@2022-06-15' = if (empty(existingTopic)) {
  name: topicName
  location: 'global'
  tags: tags
  identity: { type: 'SystemAssigned' }
  properties: { source: subscription().id, topicType: wanted.topicType }
}

// A module, because Resource Manager refuses a template that both deploys a resource and declares it `existing`.
module delivery 'modules/delivery.bicep' = {
  name: '${name}-${source}-delivery'
  params: {
    name: name
    source: source
    topicName: topicName
    topicHasIdentity: topicHasIdentity
    groups: groups
    intake: intake
    intakeId: intakeId
    intakeAccountId: intakeAccountId
    actionGroupId: actionGroupId
    tags: tags
  }
  dependsOn: [newTopic]
}
