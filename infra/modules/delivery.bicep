// One event subscription on a topic that exists, with the topic's roles and the alerts. events.bicep explains the parameters.
import { advancedFilters } from 'values.bicep'

param name string
param source string
param topicName string
param topicHasIdentity bool
param groups string[]
param intake string
param intakeId string
param intakeAccountId string
param actionGroupId string
param tags object

var fixed = loadJsonContent('../app.json')
var wanted = loadJsonContent('../events.json')[source]

var deadLetters = {
  endpointType: 'StorageBlob'
  properties: { resourceId: intakeAccountId, blobContainerName: fixed.deadLetterContainer }
}
var toFunction = { endpointType: 'AzureFunction', properties: { resourceId: intakeId } }
var toQueue = {
  endpointType: 'StorageQueue'
  properties: { resourceId: intakeAccountId, queueName: fixed.intakeQueue, queueMessageTimeToLiveInSeconds: -1 }
}
var asTopic = { type: 'SystemAssigned' }

resource topic 'Microsoft.EventGrid/systemTopics@2022-06-15' existing = {
  name: topicName
}

module grant 'topic-grant.bicep' = if (topicHasIdentity) {
  name: '${name}-${source}-${uniqueString(subscription().id)}'
  scope: resourceGroup(split(intakeAccountId, '/')[2], split(intakeAccountId, '/')[4])
  params: {
    accountName: last(split(intakeAccountId, '/'))
    principalId: topicHasIdentity ? topic.identity.principalId : ''
    toQueue: intake == 'queue'
  }
}

resource delivery 'Microsoft.EventGrid/systemTopics/eventSubscriptions@2022-06-15' = {
  parent: topic
  name: wanted.topic == source ? name : '${name}-${source}'
  properties: {
    destination: intake == 'function' ? toFunction : null
    deliveryWithResourceIdentity: intake == 'queue' ? { identity: asTopic, destination: toQueue } : null
    eventDeliverySchema: 'EventGridSchema'
    filter: { includedEventTypes: wanted.eventTypes, advancedFilters: advancedFilters(wanted.filters, groups) }
    retryPolicy: { maxDeliveryAttempts: 30, eventTimeToLiveInMinutes: 1440 }
    deadLetterDestination: topicHasIdentity ? null : deadLetters
    deadLetterWithResourceIdentity: topicHasIdentity ? { identity: asTopic, deadLetterDestination: deadLetters } : null
  }
  dependsOn: [grant]
}

resource alerts 'Microsoft.Insights/metricAlerts@2018-03-01' = [
  for alert in items(fixed.deliveryAlerts): {
    name: '${name}-${alert.key}-${source}'
    location: 'global'
    tags: tags
    properties: {
      description: alert.value.description
      severity: 2
      enabled: true
      scopes: [topic.id]
      evaluationFrequency: 'PT15M'
      windowSize: 'PT15M'
      criteria: {
        'odata.type': 'Microsoft.Azure.Monitor.SingleResourceMultipleMetricCriteria'
        allOf: [
          {
            name: alert.key
            criterionType: 'StaticThresholdCriterion'
            metricName: alert.value.metric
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
]
