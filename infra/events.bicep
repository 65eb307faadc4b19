// Subscribes the janitor to one source of events.json. Deploy it to the resource group of the source's system topic.
import { advancedFilters } from 'modules/values.bicep'

param name string
param source 'operations' | 'failures' | 'health'

@description('Azure allows one system topic of each type. Name it if it exists, and it is left as it is.')
param existingTopic string = ''

@description('The ids of the resource groups whose events are wanted, or none for the whole subscription.')
param groups string[] = []

param intake 'function' | 'queue' = 'function'

@description('The function that gets the events, unless they go to the queue.')
param intakeId string = ''

@description('The account that has the intake queue and the container for dead letters.')
param storageAccountId string = ''

@description('For a topic that has no system-assigned identity: an account that allows shared keys, for its dead letters.')
param deadLetterAccountId string = ''

param actionGroupId string
param tags object = {}

var fixed = loadJsonContent('app.json')
var wanted = loadJsonContent('events.json')[source]
var topicName = empty(existingTopic) ? '${name}-${wanted.topic}' : existingTopic
var deliveryName = wanted.topic == source ? name : '${name}-${source}'
var byIdentity = empty(deadLetterAccountId)
var accountId = byIdentity ? storageAccountId : deadLetterAccountId

var deadLetters = {
  endpointType: 'StorageBlob'
  properties: { resourceId: accountId, blobContainerName: fixed.deadLetterContainer }
}
var toFunction = { endpointType: 'AzureFunction', properties: { resourceId: intakeId } }
var toQueue = {
  endpointType: 'StorageQueue'
  properties: { resourceId: storageAccountId, queueName: fixed.intakeQueue, queueMessageTimeToLiveInSeconds: -1 }
}
var asTopic = { type: 'SystemAssigned' }

resource newTopic 'Microsoft.EventGrid/systemTopics@2022-06-15' = if (empty(existingTopic)) {
  name: topicName
  location: 'global'
  tags: tags
  identity: asTopic
  properties: { source: subscription().id, topicType: wanted.topicType }
}

resource topic 'Microsoft.EventGrid/systemTopics@2022-06-15' existing = {
  name: topicName
}

module grant 'modules/topic-grant.bicep' = if (byIdentity) {
  name: '${name}-${source}-${uniqueString(subscription().id)}'
  scope: resourceGroup(split(accountId, '/')[2], split(accountId, '/')[4])
  params: {
    storageName: last(split(accountId, '/'))
    principalId: empty(existingTopic) ? newTopic.identity.principalId : topic.identity.principalId
    toQueue: intake == 'queue'
  }
}

resource delivery 'Microsoft.EventGrid/systemTopics/eventSubscriptions@2022-06-15' = {
  parent: newTopic
  name: deliveryName
  properties: {
    destination: intake == 'function' ? toFunction : null
    deliveryWithResourceIdentity: intake == 'queue' ? { identity: asTopic, destination: toQueue } : null
    eventDeliverySchema: 'EventGridSchema'
    filter: { includedEventTypes: wanted.eventTypes, advancedFilters: advancedFilters(wanted.filters, groups) }
    retryPolicy: { maxDeliveryAttempts: 30, eventTimeToLiveInMinutes: 1440 }
    deadLetterDestination: byIdentity ? null : deadLetters
    deadLetterWithResourceIdentity: byIdentity ? { identity: asTopic, deadLetterDestination: deadLetters } : null
  }
  dependsOn: [grant]
}

resource alert 'Microsoft.Insights/metricAlerts@2018-03-01' = {
  name: '${name}-dead-letters-${source}'
  location: 'global'
  tags: tags
  properties: {
    description: 'Event Grid gave up on an event. See docs/runbook.md.'
    severity: 2
    enabled: true
    scopes: [topic.id]
    evaluationFrequency: 'PT15M'
    windowSize: 'PT15M'
    criteria: {
      'odata.type': 'Microsoft.Azure.Monitor.SingleResourceMultipleMetricCriteria'
      allOf: [
        {
          name: 'dead-letters'
          criterionType: 'StaticThresholdCriterion'
          metricName: 'DeadLetteredCount'
          dimensions: [{ name: 'EventSubscriptionName', operator: 'Include', values: [delivery.name] }]
          timeAggregation: 'Total'
          operator: 'GreaterThan'
          threshold: 0
        }
      ]
    }
    actions: [{ actionGroupId: actionGroupId }]
  }
}
