// The values that are worked out from the options. They are functions so that a test can compare them with Terraform's.

@export()
func appSettings(given object, own object) object =>
  union(given.settings, toObject(items(given.secrets), it => it.key, it => secretReference(it.value)), {
    APPLICATIONINSIGHTS_CONNECTION_STRING: own.insights
    AZURE_CLIENT_ID: own.clientId
    AzureWebJobsStorage__blobServiceUri: own.blobs
    AzureWebJobsStorage__queueServiceUri: own.queues
    AzureWebJobsStorage__clientId: own.clientId
    AzureWebJobsStorage__credential: 'managedidentity'
    JANITOR_ARM_ENDPOINT: own.resourceManager
    JANITOR_INTAKE_STORAGE__blobServiceUri: own.intakeBlobs
    JANITOR_INTAKE_STORAGE__queueServiceUri: own.intakeQueues
    JANITOR_INTAKE_STORAGE__clientId: own.clientId
    JANITOR_INTAKE_STORAGE__credential: 'managedidentity'
    JANITOR_POLICY_TOML: given.policy
  })

func secretReference(id string) string =>
  '@Microsoft.KeyVault(VaultName=${split(id, '/')[8]};SecretName=${split(id, '/')[10]})'

// Filters can have 25 values in all. Past ten groups, the janitor's own policy does the filtering.
@export()
func advancedFilters(filters object, groups string[]) array =>
  concat(
    map(items(filters), it => { key: it.key, operatorType: 'StringIn', values: it.value }),
    empty(groups) || length(groups) > 10
      ? []
      : [{ key: 'subject', operatorType: 'StringBeginsWith', values: map(groups, group => '${group}/') }]
  )

// Each function that is woken by a queue scales alone. Pushed events and the API share the group `http`.
@export()
func readyFunctions(alwaysReady bool, intake string) string[] =>
  alwaysReady ? concat(['http', 'function:work'], intake == 'queue' ? ['function:delivered'] : []) : []
