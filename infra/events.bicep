// Subscribes the janitor to one source of events.json. Deploy it to the resource group of the source's system topic.
param name string
param source 'operations' | 'failures' | 'health' | 'states'

@description('Azure allows one system topic of each type. Name it if it exists, and it is left as it is.')
param existingTopic string = ''

@description('The ids of the resource groups whose events are wanted, or none for the whole subscription.')
param groups string[] = []

param intakeId string
param deadLetterAccountId string
param actionGroupId string

var wanted = loadJsonContent('events.json')[source]
var topicName = empty(existingTopic) ? '${name}-${wanted.topic}' : existingTopic
var deliveryName = wanted.topic == source ? name : '${name}-${source}'
var byContent = map(items(wanted.filters), it => { key: it.key, operatorType: 'StringIn', values: it.value })
var byGroup = { key: 'subject', operatorType: 'StringBeginsWith', values: map(groups, group => '${group}/') }

// Filters can have 25 values in all. Past ten groups, the janitor's own policy does the filtering.
var filters = empty(groups) || length(groups) > 10 ? byContent : concat(byContent, [byGroup])

resource topic 'Microsoft.EventGrid/systemTopics@2022-06-15' = if (empty(existingTopic)) {
  name: topicName
  location: 'global'
  properties: { source: subscription().id, topicType: wanted.topicType }
}

resource delivery 'Microsoft.EventGrid/systemTopics/eventSubscriptions@2022-06-15' = {
  parent: topic
  name: deliveryName
  properties: {
    destination: { endpointType: 'AzureFunction', properties: { resourceId: intakeId } }
    eventDeliverySchema: 'EventGridSchema'
    filter: { includedEventTypes: wanted.eventTypes, advancedFilters: filters }
    retryPolicy: { maxDeliveryAttempts: 30, eventTimeToLiveInMinutes: 1440 }
    deadLetterDestination: {
      endpointType: 'StorageBlob'
      properties: { resourceId: deadLetterAccountId, blobContainerName: 'dead-letters' }
    }
  }
}

resource alert 'Microsoft.Insights/metricAlerts@2018-03-01' = {
  name: '${name}-dead-letters-${source}'
  location: 'global'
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
