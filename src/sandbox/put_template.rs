//! A client's deployment of a template such as `az vm create` sends: plain values, with each resource after what it needs.

use serde_json::{Value, json};

use super::{
    put_vm::order_of,
    puts::{Ending, Write},
    world::{DEPLOYMENTS, Reply, VMS, World},
};

impl World {
    pub(super) fn put_template(&mut self, deployment: &Write<'_>) -> Result<Ending, Reply> {
        let deployment = Write { kind: DEPLOYMENTS, ..*deployment };
        let resources = deployment.body.pointer("/properties/template/resources").and_then(Value::as_array);
        let resources = resources.filter(|all| !all.iter().any(has_an_expression));
        let resources = resources.ok_or(Reply::not_simulated("a template that is linked, or has expressions"))?;
        let writes: Vec<_> = resources.iter().map(|body| write_of(body, &deployment)).collect();
        if let Some(cause) = writes.iter().filter(|write| write.kind == VMS).find_map(|vm| self.preflight(vm)) {
            let message =
                format!("The template deployment '{}' is not valid. See inner errors for details.", deployment.name);
            let error = json!({ "code": "InvalidTemplateDeployment", "message": message, "details": [cause] });
            return Err(self.refuse(&deployment, 400, error));
        }

        let (mut run, mut ends) = (self.begin_run(&deployment.id(), deployment.now).clone(), deployment.now);
        run.correlation = deployment.correlation.into();
        run.dependencies.clear();
        for write in &writes {
            let needed = write.body["dependsOn"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let is_named = |other: &&Write<'_>, name: &str| {
                other.name == name || other.id().ends_with(&format!("/providers/{name}"))
            };
            let needed = needed.filter_map(|name| writes.iter().find(|other| is_named(other, name)));
            run.dependencies.insert(write.id(), needed.map(Write::id).collect());
            let ending = self
                .make(write)
                .unwrap_or_else(|refusal| Ending { at: ends, error: refusal.body.map(|it| it["error"].clone()) });
            ends = ends.max(ending.at);
            run.writes.insert(write.id(), ending.error);
        }
        run.dependencies.retain(|_, needed| !needed.is_empty());
        run.ends = Some(ends);
        let error = run.error();
        let event =
            deployment.event(if error.is_some() { "ResourceWriteFailure" } else { "ResourceWriteSuccess" }, ends);
        self.log_accepted(&event, deployment.now, error.as_ref());
        self.raise(event);
        self.deployments.insert(deployment.id().to_lowercase(), run);
        Ok(Ending { at: ends, error })
    }

    /// Azure checks sizes and quotas before anything is made. It cannot foresee a stock-out.
    fn preflight(&self, vm: &Write<'_>) -> Option<Value> {
        let order = match order_of(vm) {
            Ok(order) => order,
            Err(invalid) => return Some(invalid),
        };
        let over_quota = self.over_quota(&order, 1).filter(|_| self.get(&order.id()).is_none());
        self.not_offered(&order)
            .or(over_quota.map(|error| json!({ "code": "QuotaExceeded", "message": error["message"] })))
    }
}

fn write_of<'a>(body: &'a Value, deployment: &Write<'a>) -> Write<'a> {
    let text = |field: &str| body[field].as_str().unwrap_or_default();
    Write { kind: text("type"), name: text("name"), body, ..*deployment }
}

/// A password is always a parameter, and is not kept.
fn has_an_expression(value: &Value) -> bool {
    match value {
        Value::String(text) => text.starts_with('[') && text.ends_with(']'),
        Value::Array(items) => items.iter().any(has_an_expression),
        Value::Object(fields) => fields.iter().any(|(name, field)| name != "adminPassword" && has_an_expression(field)),
        _ => false,
    }
}
