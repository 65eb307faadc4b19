//! Deployments of templates: their runs, what each resource depended on, and the refusals that leave no run.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    creator::Order,
    world::{Deployment, Event, Reply, Time, World},
};

impl World {
    /// Starts a run, which replaces any earlier one of that deployment, and shows that one's dependencies until it ends.
    pub fn begin_run(&mut self, id: &str, now: Time) -> &mut Deployment {
        let dependencies = self.deployments.remove(&id.to_lowercase()).map(|run| run.dependencies).unwrap_or_default();
        let run = Deployment { dependencies, ..Deployment::new(self.unique(), now) };
        self.deployments.entry(id.to_lowercase()).insert_entry(run).into_mut()
    }

    /// Carries out the orders as one run: the one that has begun, or a new one. The deployment's event comes last.
    pub fn deploy(&mut self, id: &str, orders: &[Order], now: Time) -> Vec<Event> {
        let begun = self.deployments.get(&id.to_lowercase()).filter(|run| run.ends.is_none()).cloned();
        let mut run = begun.unwrap_or_else(|| self.begin_run(id, now).clone());
        run.dependencies.clear();
        let mut events = Vec::new();
        for order in orders {
            let (event, error) = self.order_as(order, run.correlation.clone(), now);
            run.writes.insert(order.id(), error);
            if let Some(nic) = self.get(&order.nic_id()).filter(|_| order.instances.is_none()) {
                let its_parts: Vec<_> = nic.links.iter().map(|link| link.id.clone()).collect();
                let nic = nic.id.clone();
                let mut module = Deployment { ends: Some(now), ..Deployment::new(run.correlation.clone(), run.began) };
                let maker = if order.in_module { &mut module } else { &mut run };
                maker.writes.extend(its_parts.iter().chain([&nic]).map(|part| (part.clone(), None)));
                maker.dependencies.insert(nic.clone(), its_parts);
                let needed = if order.in_module { format!("{id}-{}", order.name) } else { nic };
                run.dependencies.insert(order.id(), vec![needed.clone()]);
                if order.in_module {
                    self.deployments.insert(needed.to_lowercase(), module);
                    run.writes.insert(needed, None);
                }
            }
            events.push(event);
        }
        let at = events.iter().map(|event| event.at).max().unwrap_or(now);
        let (subject, correlation) = (id.to_owned(), run.correlation.clone());
        let mut event = Event { kind: "ResourceWriteSuccess", subject, verb: "write", at, correlation };
        if let Some(error) = run.error() {
            event.kind = "ResourceWriteFailure";
            self.log_accepted(&event, run.began, Some(&error));
        }
        self.deployments.insert(id.to_lowercase(), Deployment { ends: Some(at), ..run });
        events.push(event);
        events
    }

    /// Refuses a template before it runs. No deployment comes to exist, so only the Activity Log has the cause.
    pub fn refuse_template(&mut self, event: &Event, cause: &Value) {
        let message = "The template deployment is not valid. See inner errors for details.";
        self.log_refusal(
            event,
            &json!({ "code": "InvalidTemplateDeployment", "message": message, "details": [cause] }),
        );
    }

    pub(super) fn list_deployments(&self, group: &str, now: Time) -> Vec<Value> {
        let inside = self.deployments.iter().filter(|(id, _)| id.starts_with(&format!("{group}/")));
        inside.map(|(_, run)| run.render(now)).collect()
    }

    /// Answers a GET of a deployment or of its operations.
    pub(super) fn read_deployment(&self, path: &str, now: Time) -> Reply {
        let id = path
            .strip_suffix("/operations")
            .map(|rest| rest.replace("/deployments/", "/providers/microsoft.resources/deployments/"));
        match self.deployments.get(id.as_deref().unwrap_or(path)) {
            Some(run) if id.is_some() => Reply::ok(json!({ "value": run.operations(now) })),
            Some(run) => Reply::ok(run.render(now)),
            None => Reply::error(404, "DeploymentNotFound"),
        }
    }
}

impl Deployment {
    fn new(correlation: String, began: Time) -> Self {
        Self { correlation, began, ends: None, dependencies: BTreeMap::new(), writes: BTreeMap::new() }
    }

    pub(super) fn error(&self) -> Option<Value> {
        let details: Vec<_> = self.writes.values().flatten().collect();
        (!details.is_empty()).then(|| json!({ "code": "DeploymentFailed", "message": "At least one resource deployment operation failed.", "details": details }))
    }

    fn ended(&self, now: Time) -> Option<Time> {
        self.ends.filter(|ends| *ends <= now)
    }

    fn render(&self, now: Time) -> Value {
        let (state, error) = match (self.ended(now), self.error()) {
            (None, _) => ("Running", None),
            (Some(_), None) => ("Succeeded", None),
            (Some(_), error) => ("Failed", error),
        };
        let timestamp = self.ended(now).unwrap_or(now);
        let dependency = |(id, needs): (&String, &Vec<String>)| json!({ "id": id, "dependsOn": needs.iter().map(|id| json!({ "id": id })).collect::<Vec<_>>() });
        json!({ "properties": {
            "provisioningState": state,
            "correlationId": self.correlation,
            "timestamp": timestamp,
            "duration": format!("PT{:.3}S", (timestamp - self.began).as_seconds_f64()),
            "parameters": { "adminPassword": { "type": "String", "value": "sandbox-password" } },
            "dependencies": self.dependencies.iter().map(dependency).collect::<Vec<_>>(),
            "error": error,
        }})
    }

    fn operations(&self, now: Time) -> Vec<Value> {
        let operation = |(id, error): (&String, &Option<Value>)| {
            json!({ "properties": {
                "provisioningOperation": "Create",
                "provisioningState": if error.is_some() { "Failed" } else { "Succeeded" },
                "timestamp": self.ends,
                "statusMessage": error.as_ref().map(|error| json!({ "error": error })),
                "targetResource": { "id": id },
            }})
        };
        self.writes.iter().filter(|_| self.ended(now).is_some()).map(operation).collect()
    }
}
