//! A failed VM that runs is billed. If it stays, a person hears of that once.

use chrono::TimeDelta;

use crate::model::{
    azure::{Machine, Provisioning},
    case::{Billed, Work},
    time::Time,
};

const TOLD_AFTER: TimeDelta = TimeDelta::hours(1);

impl Work {
    /// `vm` is the case's own, after it has been judged.
    pub fn note_billing(&mut self, vm: Option<&Machine>, now: Time) {
        let stays = |vm: &Machine| self.target(vm.vm_id.as_ref()).is_none() || self.promises.contains_key(&vm.id);
        let billed = vm.filter(|vm| vm.state == Provisioning::Failed && vm.is_billed() && stays(vm));
        self.vm.billed = billed.map(|vm| {
            let first = Billed { due: vm.failed_at().unwrap_or(now) + TOLD_AFTER, confirmed: None };
            let known = self.vm.billed.filter(|known| !vm.was_created_after(known.due - TOLD_AFTER)).unwrap_or(first);
            Billed { confirmed: known.confirmed.or((known.due <= now).then_some(now)), ..known }
        });
    }

    /// Whether the sweep, finding the VM still failed, is to have it read.
    pub fn billing_is_due(&self, now: Time) -> bool {
        self.vm.billed.is_some_and(|billed| billed.confirmed.is_none() && billed.due <= now)
    }
}
