//! Creators that report their own errors, truly or not, and the holds that then end before their time.

use crate::tests::{
    simulation::creator::{Creator, LOSS},
    support::rig::*,
};

async fn report(it: &Creator, order: &Order, error: &Value) -> Vec<crate::Backoff> {
    it.run.trace(|| format!("creator {} reports {error}", it.name));
    it.run.insist(async |engine| engine.holds.report(&report_of(order, error)).await).await.unwrap()
}

/// Its event comes too, and a person may end its hold by hand.
pub async fn report_a_stock_out(it: &mut Creator) {
    let order = it.ours(failing(&it.name));
    let event = it.order(&order).await;
    let held = report(it, &order, &json!({ "code": "ZonalAllocationFailed" })).await;
    it.announce(event, 0.5);
    it.expect_signal(format!("zone={}", it.zone));
    it.expect_gone();
    if let Some(backoff) = held.first().filter(|_| it.run.chance(0.5)) {
        it.wait_up_to(minutes(6)).await;
        it.run.insist(async |engine| engine.holds.clear(&backoff.key).await).await;
    }
}

/// A young VM works and fails to start, and its creator reports that as it would a failed creation.
pub async fn report_a_failed_start(it: &mut Creator) {
    let order = it.ours(healthy(&it.name));
    let vm = it.order(&order).await.subject;
    it.switch_off(&vm, "deallocated").await;
    if it.start(&vm, Some("ZonalAllocationFailed")).await {
        report(it, &order, &json!({ "code": "ZonalAllocationFailed" })).await;
        it.announce(it.event("ResourceActionFailure", &vm, "start/action"), LOSS);
    }
}
