//! What a step does, for each kind of case: gather the facts, let the rules decide, and act on that.
//!
//! Signals come first in each. Start with `vm.rs`; a delete of any kind is in `delete.rs`.

mod chosen;
mod delete;
mod deployment;
mod inquiry;
mod last_look;
mod lone_part;
mod machine;
mod member;
mod parts;
mod set;
mod signal;
mod upgrade;
mod vm;

use super::{error::Error, step::Step};
use crate::{model::azure::Kind, rules::schedule};

pub async fn reconcile(step: &mut Step<'_>) -> Result<(), Error> {
    signal::resend(step).await?;
    let Some(scope) = step.policy().scope(&step.resource) else {
        schedule::stand_down(&step.resource, &mut step.work, step.reader.now());
        return Ok(());
    };
    upgrade::hand_over_old_work(step).await?;
    let is_first_read = step.work.schedule.read_tried_at.is_none();
    if step.take_due_read() {
        let result = match step.resource.kind() {
            Kind::Vm => Box::pin(vm::reconcile(step, scope, is_first_read)).await,
            Kind::ScaleSet | Kind::Instance => Box::pin(set::reconcile(step, scope)).await,
            Kind::Deployment => Box::pin(deployment::reconcile(step, scope)).await,
            Kind::Part(_) => Box::pin(lone_part::reconcile(step, scope)).await,
        };
        step.retry_if_failed(&step.resource.clone(), result)?;
    }
    inquiry::pursue(step, scope).await?;
    Box::pin(parts::reconcile_all(step, scope)).await?;
    signal::add_detail(step).await
}
