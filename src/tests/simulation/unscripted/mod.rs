//! Creators with no story. Each makes random legal calls on one name, and all share the NICs, disks and addresses.
//!
//! They tell the referee whose each thing is, and never what the janitor should do.

mod machines;
mod parts;
mod sets;
mod vms;

use std::sync::Arc;

use tokio::task::JoinSet;

use super::{
    creator::{Creator, LOSS},
    run::Run,
};
use crate::tests::support::rig::*;

/// Two share each set, so that a member's own operation can overlap a scale-out.
const NAMES: [&str; 7] = ["v0", "v1", "v2", "uniform", "uniform", "flexible", "flexible"];

pub fn start(run: &Arc<Run>) -> JoinSet<()> {
    let names = NAMES.into_iter().filter(|_| run.chance(0.6));
    let creator =
        |name: &str| Creator { run: run.clone(), name: name.into(), zone: "1".into(), deliveries: JoinSet::new() };
    let mut creators = JoinSet::new();
    names.for_each(|name| _ = creators.spawn_local(wander(creator(name))));
    creators
}

async fn wander(mut it: Creator) {
    let longest_pause = it.pick(&[10, 60, 240, 700]).unwrap();
    while it.run.now() < it.run.calm_from + minutes(5) && !it.run.chance(0.08) {
        it.run.wait(seconds(3) + it.run.up_to(seconds(longest_pause))).await;
        if it.name.starts_with('v') { vms::call(&mut it).await } else { sets::call(&mut it).await }
    }
    it.deliveries.join_all().await;
}

impl Creator {
    fn pick<T: Clone>(&self, among: &[T]) -> Option<T> {
        self.run.random.lock().unwrap().choice(among).cloned()
    }

    /// The id of some resource that is not on its way out.
    fn find(&self, wanted: impl Fn(&Resource) -> bool) -> Option<String> {
        let found: Vec<_> = self.change("looks around", |world| {
            world.resources.values().filter(|it| !it.deleting && wanted(it)).map(|it| it.id.clone()).collect()
        });
        self.pick(&found)
    }

    /// How the next call ends.
    fn outcome(&self) -> Option<&'static str> {
        let shortage = Some("ZonalAllocationFailed");
        self.pick(&[None, None, None, shortage, shortage, shortage, Some("InternalExecutionError")]).unwrap()
    }

    /// Azure's fastest recorded creation took seven seconds.
    fn set_duration(&self, world: &mut World) {
        let takes = if self.run.chance(0.7) { self.takes(7, 58) } else { self.takes(58, 400) };
        world.conditions.create_ms = takes.num_milliseconds();
    }

    /// Waits for the end of a call, and has Event Grid send what the janitor subscribes to.
    async fn see_through(&mut self, event: Event) {
        self.run.memory.clock.sleep_until(event.at).await;
        let is_of_an_instance = event.subject.contains("ScaleSets/") && event.subject.contains("/virtualMachines/");
        let is_of_a_machine = event.subject.contains("/Microsoft.Compute/") && !is_of_an_instance;
        let is_sent = event.kind.ends_with("Failure") || is_of_a_machine && event.kind != "ResourceActionSuccess";
        if is_sent && event.kind != "ResourceDeleteFailure" {
            self.announce(event, LOSS * 2.0);
        }
    }
}
