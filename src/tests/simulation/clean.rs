//! An operator runs `clean` in the middle of the storm, and is slow to agree to its plan.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{chaos::Chaos, run::Run};
use crate::tests::support::{laptop::Laptop, memory::Line, rig::minutes};

pub async fn clean_once(run: Arc<Run>, worker: usize) {
    run.wait(run.up_to(minutes(20))).await;
    let dead = CancellationToken::new();
    let hook =
        Arc::new(Chaos { run: run.clone(), worker, reporting: false, dead: dead.clone(), is_far_ahead: false.into() });
    let line = Arc::new(Line { memory: run.memory.clone(), hook });
    let laptop = Laptop { line, has_the_store: run.chance(0.5), policy: run.setup.policy(false) };

    let Ok(plan) = laptop.plan().await else { return };
    let existed: Vec<_> = run.memory.world.lock().unwrap().resources.values().map(|it| it.uid.clone()).collect();
    run.trace(|| format!("clean plans {}", serde_json::json!(plan.goes)));
    run.wait(run.up_to(minutes(3))).await;
    let timeout = minutes(45).to_std().unwrap();
    let _ = tokio::time::timeout(timeout, dead.run_until_cancelled(laptop.carry_out(&plan, Default::default()))).await;

    let deleted = run.memory.world.lock().unwrap().deleted.clone();
    for resource in deleted {
        if !existed.contains(&resource.uid)
            || !plan.goes.iter().any(|item| item.judged.resource.as_str() == resource.id)
        {
            run.referee.lock().unwrap().faults.push(format!("{} was not in the plan", resource.id));
        }
    }
}
