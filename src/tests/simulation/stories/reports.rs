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

/// Reports a refusal, and later asks for the same again. While that refusal's hold lasts, the answer must be no.
async fn expect_no_go(it: &mut Creator, order: &Order, error: &Value, then: Option<Event>) {
    let held = report(it, order, error).await;
    then.map(|event| it.announce(event, 0.0));
    it.run.wait(seconds(5) + it.run.up_to(seconds(90))).await;
    let answer = it.run.insist(async |engine| engine.advisor.check(&about(order)).await).await;
    let lasts = held.iter().any(|backoff| it.run.now() + seconds(10) < backoff.until);
    // Without the sizes, a family's hold cannot be matched, and the answer says so.
    if answer.go && lasts && answer.warnings.is_empty() && !it.run.setup.wrong_clocks {
        it.referee().faults.push(format!("go for {}, which was refused during the hold", order.size));
    }
}

/// One VM gets the last room. Its success is announced only after another has been refused.
pub async fn be_refused_while_another_boots(it: &mut Creator) {
    let (order, no_room) = (it.ours(healthy(&it.name)), json!({ "code": "ZonalAllocationFailed" }));
    let refused = Order { name: format!("{}-refused", it.name), ..order.clone() };
    report(it, &refused, &no_room).await;
    it.run.wait(seconds(10)).await;
    let success = it.order(&order).await;
    expect_no_go(it, &refused, &no_room, Some(success)).await;
}
