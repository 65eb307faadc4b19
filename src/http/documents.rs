//! `docs/openapi.json` and `docs/signal.schema.json`, derived from the types. `REWRITE=1 cargo test documents` saves them.

#![expect(dead_code, reason = "the handlers take these bodies apart by hand, to say exactly what is wrong with one")]

use schemars::{
    JsonSchema, Schema, SchemaGenerator,
    generate::SchemaSettings,
    transform::{RecursiveTransform, ReplaceBoolSchemas, Transform},
};
use serde_json::{Value, json};

use super::{
    api::PoolsQuery,
    explain::{About, Name},
    explanation::Explanation,
    question::Fields,
    review::Asked,
    switches::{Key, Retry},
    views::*,
};
use crate::{
    doctor::Report,
    engine::{LedgerPage, Swept},
    model::{
        signal::{Backoff, Change, event_type},
        time::Time,
    },
    rules::{review::Summary, signals::question::Answer},
};

#[derive(JsonSchema)]
struct Candidate {
    #[serde(flatten)]
    question: Fields,
    /// How many machines; 1 by default.
    count: Option<u64>,
}

#[derive(JsonSchema)]
struct Candidates {
    #[schemars(length(max = 200))]
    candidates: Vec<Candidate>,
}

#[derive(JsonSchema)]
struct Failure {
    #[serde(flatten)]
    question: Fields,
    resource: String,
    /// Azure's JSON, a bare code, or the text that a client printed.
    error: Value,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Handshake {
    validation_response: String,
}

/// A signal as it is sent.
#[derive(JsonSchema)]
#[schemars(title = "vm-janitor backoff signal")]
struct CloudEvent {
    #[schemars(extend("const" = "1.0"))]
    specversion: String,
    #[schemars(extend("enum" = [event_type(Change::Set), event_type(Change::Cleared)]))]
    r#type: String,
    #[schemars(extend("const" = "/vm-janitor"))]
    source: String,
    id: String,
    /// The backoff's key.
    subject: String,
    time: Time,
    #[schemars(extend("const" = "application/json"))]
    datacontenttype: String,
    data: Backoff,
}

fn describe(api: &mut Api) {
    api.post("events", "sendEvents", "Takes events in any supported format, up to 2 MiB and 10,000 events.");
    api.takes::<Value>().gives::<Handshake>().also_gives::<Intake>("202");
    api.add("options", "events", "allowOrigin", "The CloudEvents handshake.")
        .parameter("WebHook-Request-Origin", "header");
    api.get("cases", "listCases", "About 100 cases a page. A page can be short, and still have a `next`.");
    api.query::<Asked>(&[]).gives::<Cases>();
    api.get("cases/{id}", "getCase", "One case, with its decisions.").parameter("id", "path").gives::<CaseView>();
    api.post("retry", "retryCase", "Has a case judge everything again now.").takes::<Retry>().gives::<CaseView>();
    api.get("summary", "getSummary", "A period's totals. Their pages add up, except for `holds`.");
    api.query::<Asked>(&["state", "q", "outcome"]).gives::<Summary>();
    api.get("ledger", "listRemovals", "What the janitor removed in the last 400 days, newest first.");
    api.query::<Asked>(&["state", "q", "outcome"]).gives::<LedgerPage>();
    api.get("explain", "explain", "Why a pool does not grow, or how each rule judges a resource.");
    api.query::<About>(&[]).gives::<Explanation>();
    api.get("names", "findIds", "The ids that a bare name fits. Give one parameter.").query::<Name>(&[]).gives::<Ids>();

    api.get("backoffs", "listBackoffs", "The backoffs in force.").gives::<Backoffs>();
    api.post("backoffs/clear", "clearBackoff", "Ends a backoff, by its key or short id.")
        .takes::<Key>()
        .gives::<Backoffs>();
    api.get("check", "check", "Whether a request is held. It needs a subscription, or a scale set as pool.");
    api.query::<Fields>(&[]).gives::<Answer>();
    api.post("choose", "choose", "Picks the first candidate that is not held, is on offer, and has quota.");
    api.takes::<Candidates>().gives::<Choices>();
    api.post("failures", "reportFailure", "Signals a failed request at once.").takes::<Failure>().gives::<Reported>();
    api.get("pools", "listPools", "The scale sets in the policy's scopes, and whether each is held.");
    api.query::<PoolsQuery>(&[]).gives::<Pools>();
    api.add("put", "roster", "sendRoster", "Says which members of a scale set have registered.");
    api.takes::<RosterBody>().gives::<Registered>();

    api.post("pause", "pause", "Stops deleting, everywhere or in one scope.").takes::<PauseBody>().gives::<Paused>();
    api.post("resume", "resume", "Lifts the pauses within one scope. Only an empty body lifts every pause.");
    api.takes::<PauseBody>().gives::<Paused>();
    api.post("sweep", "sweep", "Sweeps now.").gives::<Swept>();
    api.get("doctor", "runDoctor", "Runs the doctor's checks as the janitor's identity.").gives::<Report>();
    api.get("health", "getHealth", "Whether events can be stored.").gives::<Health>();
    api.get("metrics", "getMetrics", "Prometheus metrics.").gives_text("text/plain");
    api.get("status", "getStatusPage", "The status page.").gives_text("text/html");
}

/// Each method but `add` describes the operation that was added last.
struct Api {
    paths: Value,
    last: (String, &'static str),
    requests: SchemaGenerator,
    replies: SchemaGenerator,
}

impl Api {
    fn add(&mut self, method: &'static str, route: &str, id: &str, summary: &str) -> &mut Self {
        self.last = (format!("/api/{route}"), method);
        let mut refused = json_of(self.replies.subschema_for::<Refusal>());
        refused["description"] =
            "400 bad input, 401 no key, 403 a lesser key, 404 unknown, 413 too large, 503 try again.".into();
        let responses = json!({ "200": { "description": "Done." }, "default": refused });
        *self.operation() = json!({ "operationId": id, "summary": summary, "responses": responses });
        self
    }

    fn get(&mut self, route: &str, id: &str, summary: &str) -> &mut Self {
        self.add("get", route, id, summary)
    }

    fn post(&mut self, route: &str, id: &str, summary: &str) -> &mut Self {
        self.add("post", route, id, summary)
    }

    fn operation(&mut self) -> &mut Value {
        &mut self.paths[&self.last.0][self.last.1]
    }

    fn parameter(&mut self, name: &str, place: &str) -> &mut Self {
        self.operation()["parameters"] =
            json!([{ "name": name, "in": place, "required": true, "schema": { "type": "string" } }]);
        self
    }

    fn query<T: JsonSchema>(&mut self, but: &[&str]) -> &mut Self {
        let schema = T::json_schema(&mut self.requests).to_value();
        let fields = schema["properties"].as_object().unwrap().iter();
        let parameter = |(name, field): (&String, &Value)| {
            let required = schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
            json!({ "name": name, "in": "query", "required": required, "schema": field })
        };
        self.operation()["parameters"] =
            fields.filter(|(name, _)| *name != "code" && !but.contains(&name.as_str())).map(parameter).collect();
        self
    }

    fn takes<T: JsonSchema>(&mut self) -> &mut Self {
        self.operation()["requestBody"] = json_of(self.requests.subschema_for::<T>());
        self
    }

    fn gives<T: JsonSchema>(&mut self) -> &mut Self {
        self.also_gives::<T>("200")
    }

    fn also_gives<T: JsonSchema>(&mut self, status: &str) -> &mut Self {
        self.operation()["responses"][status] = json_of(self.replies.subschema_for::<T>());
        self.operation()["responses"][status]["description"] = "Done.".into();
        self
    }

    fn gives_text(&mut self, kind: &str) {
        self.operation()["responses"]["200"]["content"] = json!({ kind: { "schema": { "type": "string" } } });
    }
}

fn json_of(mut schema: Schema) -> Value {
    ReplaceBoolSchemas::default().transform(&mut schema);
    json!({ "content": { "application/json": { "schema": schema } } })
}

/// Client generators take a plain `enum` best. A later release may add a field, and a key is no field of a body.
fn simplify(schema: &mut Schema) {
    let words = |it: &Value| it["enum"].as_array().cloned().or(it.get("const").map(|word| vec![word.clone()]));
    let variants =
        schema.get("oneOf").and_then(Value::as_array).and_then(|all| all.iter().map(words).collect::<Option<Vec<_>>>());
    if let Some(variants) = variants {
        schema.remove("oneOf");
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), variants.concat().into());
    }
    if schema.get("additionalProperties") == Some(&json!(false)) {
        schema.remove("additionalProperties");
    }
    let of_a_question =
        schema.get_mut("properties").and_then(Value::as_object_mut).filter(|it| it.contains_key("reserved"));
    of_a_question.map(|fields| fields.remove("code"));
}

fn settings() -> SchemaSettings {
    SchemaSettings::draft2020_12()
        .with_transform(RecursiveTransform(simplify))
        .with_transform(ReplaceBoolSchemas::default())
}

fn openapi() -> Value {
    let settings = || settings().with(|it| it.definitions_path = "/components/schemas".into());
    let (requests, replies) =
        (settings().for_deserialize().into_generator(), settings().for_serialize().into_generator());
    let mut api = Api { paths: json!({}), last: Default::default(), requests, replies };
    describe(&mut api);
    let mut schemas = api.requests.take_definitions(true);
    schemas.extend(api.replies.take_definitions(true));
    let description = "The routes that only read are also under /api/answers/ and /api/agent/, for lesser keys.";
    json!({
        "openapi": "3.1.0",
        "info": { "title": "vm-janitor", "version": env!("CARGO_PKG_VERSION"), "description": description, "license": { "name": "MIT" } },
        "security": [{ "header": [] }, { "query": [] }],
        "paths": api.paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "header": { "type": "apiKey", "in": "header", "name": "x-functions-key" },
                "query": { "type": "apiKey", "in": "query", "name": "code" },
            },
        },
    })
}

#[test]
fn the_documents_are_those_of_the_types() {
    let signal = settings().for_serialize().into_generator().into_root_schema_for::<CloudEvent>().to_value();
    for (name, derived) in [("openapi.json", openapi()), ("signal.schema.json", signal)] {
        let file = format!("{}/docs/{name}", env!("CARGO_MANIFEST_DIR"));
        if std::env::var_os("REWRITE").is_some() {
            std::fs::write(&file, format!("{derived:#}\n")).unwrap();
        }
        let saved: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        assert!(saved == derived, "{name} is out of date; run `REWRITE=1 cargo test documents`");
    }
}
