//! What a scheduler or a person can do to the subscription. Each thing takes its time, and the referee hears the truth.

use std::sync::{Arc, MutexGuard};

use tokio::task::JoinSet;

use super::{referee::Referee, run::Run, setup::Pace};
use crate::{
    sandbox::{Machine, Resource, World},
    tests::support::rig::{Event, Order, TimeDelta, seconds},
};

/// How many events are never delivered.
pub const LOSS: f64 = 0.15;

pub struct Creator {
    pub run: Arc<Run>,
    pub name: String,
    /// Its own, so that each creator's stock-out has its own key.
    pub zone: String,
    pub deliveries: JoinSet<()>,
}

impl Creator {
    pub fn referee(&self) -> MutexGuard<'_, Referee> {
        self.run.referee.lock().unwrap()
    }

    pub fn ours(&self, order: Order) -> Order {
        let (public_ip, cascade) = (self.run.chance(0.4), self.run.chance(0.3));
        Order { zone: Some(self.zone.clone()), public_ip, cascade, ..order }.tagged("team", "ci")
    }

    /// Between `least` and `most` seconds, or none at an instant pace.
    pub fn takes(&self, least: i64, most: i64) -> TimeDelta {
        match self.run.setup.pace {
            Pace::Real => seconds(least) + self.run.up_to(seconds(most - least)),
            Pace::Instant => TimeDelta::zero(),
        }
    }

    pub async fn wait_up_to(&self, longest: TimeDelta) {
        self.run.wait(self.run.up_to(longest)).await;
    }

    pub fn read<T>(&self, id: &str, read: impl FnOnce(&Resource) -> T) -> Option<T> {
        let mut world = self.run.memory.world.lock().unwrap();
        world.advance(self.run.now());
        world.get(id).map(read)
    }

    /// Polls until a resource is as `wanted` says, which gets `None` if it is gone. Says whether that came in time.
    pub async fn watch(&self, id: &str, patience: TimeDelta, wanted: impl Fn(Option<&Resource>) -> bool) -> bool {
        let deadline = self.run.now() + patience;
        while !self.read(id, |it| wanted(Some(it))).unwrap_or_else(|| wanted(None)) {
            if self.run.now() > deadline {
                return false;
            }
            self.wait_up_to(seconds(6)).await;
        }
        true
    }

    pub fn change<T>(&self, what: &str, change: impl FnOnce(&mut World) -> T) -> T {
        let (now, mut world) = (self.run.now(), self.run.memory.world.lock().unwrap());
        world.advance(now);
        self.referee().truth.see(&world);
        let result = change(&mut world);
        world.advance(now);
        let mut referee = self.referee();
        referee.trace(now, || format!("creator {} {what}", self.name));
        referee.truth.see(&world);
        result
    }

    /// Changes a machine, if it is there and not on its way out.
    pub fn change_machine(&self, what: &str, id: &str, change: impl FnOnce(&mut Machine)) -> bool {
        self.change(what, |world| {
            world.get_mut(id).filter(|it| !it.deleting).and_then(|it| it.machine_mut()).map(change)
        })
        .is_some()
    }

    /// Places an order. Its event says when it ends.
    pub fn place(&self, order: &Order, ago: TimeDelta, world: &mut World) -> Event {
        world.conditions.create_ms = self.takes(5, 60).num_milliseconds();
        world.order(order, self.run.now() - ago)
    }

    /// Places an order so long ago, and waits for its end.
    pub async fn order_ago(&self, order: &Order, ago: TimeDelta) -> Event {
        let Order { size, fails_with, instances, public_ip, cascade, .. } = order;
        let what = format!("orders {size} {fails_with:?} x{instances:?}, ip {public_ip}, cascade {cascade}");
        let event = self.change(&what, |world| self.place(order, ago, world));
        self.run.memory.clock.sleep_until(event.at).await;
        event
    }

    pub async fn order(&self, order: &Order) -> Event {
        self.order_ago(order, TimeDelta::zero()).await
    }

    pub async fn start(&self, id: &str, error: Option<&str>) -> bool {
        self.operate(id, "start/action", error).await
    }

    /// Starts or updates a machine, which cancels its delete, and waits for the end. Says whether it is still there.
    pub async fn operate(&self, id: &str, verb: &'static str, error: Option<&str>) -> bool {
        let (takes, uid) = (self.takes(5, 60), self.read(id, |it| it.uid.clone()));
        self.change(&format!("asks {verb} of {id}: {error:?}"), |world| {
            world.conditions.create_ms = takes.num_milliseconds();
            world.operate(id, verb, error, self.run.now());
        });
        self.run.wait(takes).await;
        self.read(id, |it| Some(&it.uid) == uid.as_ref() && !it.deleting).unwrap_or(false)
    }

    /// Lets a running machine work for a while, and then shuts it down. That takes over a minute at any pace.
    pub async fn switch_off(&self, id: &str, power: &str) {
        self.run.wait(seconds(26) + self.run.up_to(seconds(40))).await;
        self.change_machine("begins to switch off", id, |it| it.enter("Updating", None, self.run.now()));
        self.run.wait(seconds(35) + self.run.up_to(seconds(10))).await;
        self.change_machine(&format!("has it {power}"), id, |machine| {
            machine.enter("Succeeded", None, self.run.now());
            machine.power = Some(power.into());
        });
    }

    pub async fn delete(&self, id: &str) {
        let uid = self.read(id, |it| it.uid.clone());
        self.change_machine(&format!("deletes {id}"), id, |it| it.enter("Deleting", None, self.run.now()));
        self.run.wait(if self.run.chance(0.5) { self.takes(1, 1) / 2 } else { self.takes(35, 45) }).await;
        if self.read(id, |it| it.uid.clone()) == uid {
            self.remove(id);
        }
    }

    /// The end of a delete of its own.
    pub fn remove(&self, id: &str) {
        self.change(&format!("sees {id} go"), |world| {
            world.remove(id);
            let event = world.event("", id, "delete", self.run.now());
            world.log_success(&event);
        });
    }

    pub fn event(&self, kind: &'static str, subject: &str, verb: &'static str) -> Event {
        self.change(&format!("causes {kind}"), |world| world.event(kind, subject, verb, self.run.now()))
    }

    /// Returns whether the event will arrive.
    pub fn announce(&mut self, event: Event, loss: f64) -> bool {
        let arrives = !self.run.chance(loss);
        if arrives {
            self.deliveries.spawn_local(self.run.clone().deliver(event));
        }
        arrives
    }

    pub async fn order_and_announce(&mut self, order: &Order) -> bool {
        let event = self.order(order).await;
        self.announce(event, LOSS)
    }

    /// The ids and uids of all that it has made, and that is still there.
    pub fn made(&self) -> Vec<(String, String)> {
        let world = self.run.memory.world.lock().unwrap();
        let mine = world.resources.values().filter(|it| it.id.contains(&format!("/{}", self.name)));
        mine.map(|it| (it.id.clone(), it.uid.clone())).collect()
    }

    /// All that it has made must go, unless it is precious, a scale set, or `excepted`.
    pub fn expect_gone_except(&self, excepted: impl Fn(&str) -> bool) {
        self.change("is done", |_| {});
        let is_set = |id: &str| id.ends_with(&format!("ScaleSets/{}", self.name));
        let doomed = self.made().into_iter().filter(|(id, _)| !is_set(id) && !excepted(id));
        self.referee().must_go.extend(doomed);
    }

    pub fn expect_gone(&self) {
        self.expect_gone_except(|_| false);
    }

    /// All that it has made so far, and that `wanted` picks, must stay.
    pub fn treasure(&self, wanted: impl Fn(&str) -> bool) {
        let picked = self.made().into_iter().filter(|(id, _)| wanted(id));
        self.referee().truth.precious.extend(picked.map(|(_, uid)| uid));
    }

    pub fn expect_signal(&self, key: String) {
        self.referee().must_signal.insert(key);
    }
}
