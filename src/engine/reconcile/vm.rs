//! A VM's case. A Flexible member is a VM too, and `member.rs` has what its scale set adds.

use super::{
    chosen::Chosen,
    delete, inquiry,
    machine::{self, Prospect},
    member, signal,
};
use crate::{
    engine::{
        error::Error,
        observe::{named_nics, targets},
        step::Step,
    },
    model::{azure::Machine, policy::Scope, time::Time},
    rules::{
        clean, discovery,
        part::names,
        signals::{causes, pool_review::PoolReview, shown},
    },
};

pub async fn reconcile(step: &mut Step<'_>, scope: &Scope, is_first_read: bool) -> Result<(), Error> {
    if is_first_read && let Some(grace_ends) = looks_rejected(step, scope).await {
        step.note_read();
        step.work.read_again(grace_ends);
        return while_absent(step, scope).await;
    }
    let vm = match clean::planned_read(&step.resource, step.policy(), step.now()).filter(|_| is_first_read) {
        Some(planned) => Some(planned),
        None => step.reader.machine(&step.resource).await?,
    };
    step.note_read();
    let now = step.now();
    step.work.schedule.digest = discovery::digest(vm.as_slice(), None, scope, now);
    step.work.remember_who_worked(vm.as_slice(), now);
    match &vm {
        Some(vm) => signal_what_it_shows(step, vm, scope).await?,
        None => while_absent(step, scope).await?,
    }

    for target in step.work.targets.clone() {
        if let Some(set) = step.work.vm.set.as_ref().filter(|_| !vm.as_ref().is_some_and(|vm| target.could_be(vm))) {
            let of_the_set = step.reader.work_of(set).await?;
            step.work.learn_who_worked(&of_the_set);
        }
        if let Some(setback) = targets::track(&step.reader, &mut step.work, &target, vm.as_ref(), None).await {
            let review = PoolReview { pool: target.pool, setbacks: vec![(target.vm_id, setback)], machines: None };
            signal::review_pool(step, &review).await?;
        }
    }
    for named in step.work.unmatched_starts(vm.as_slice()) {
        step.work.forget_start(&named, None);
    }
    step.work.free_parts(step.reader.now());
    match vm.clone() {
        Some(vm) if vm.set.is_some() => member::clean_up(step, vm, scope).await?,
        Some(vm) => clean_up(step, vm, scope).await?,
        None => {}
    }
    step.work.note_billing(vm.as_ref(), step.reader.now());
    Ok(())
}

async fn clean_up(step: &mut Step<'_>, vm: Machine, scope: &Scope) -> Result<(), Error> {
    match machine::judge(step, &vm, None, scope).await? {
        Prospect::Goes(action, approval) => delete::send(step, Chosen::Vm(Box::new(vm), approval), action, scope).await,
        Prospect::Stays | Prospect::GoesLater | Prospect::Undecided => Ok(()),
    }
}

async fn looks_rejected(step: &Step<'_>, scope: &Scope) -> Option<Time> {
    step.work.heard.last_failure?;
    let list = step.reader.sources.shared.nics_at_hand(&step.resource.group_path()).await?;
    names::looks_rejected(&step.resource, &step.work.heard, &list, scope, step.now())
}

async fn signal_what_it_shows(step: &mut Step<'_>, vm: &Machine, scope: &Scope) -> Result<(), Error> {
    step.work.take_vm(vm, scope, step.reader.now());
    step.work.follow_nics(vm, step.reader.now());
    let of_its_set = member::learn_from_set(step, vm).await?;

    let vms = std::slice::from_ref(vm);
    let failures = shown::failures(vms, &step.work, scope);
    let counted = step.work.explain_by(vms, &failures, step.reader.now());
    signal::strike(step, failures.into_iter().map(|(_, failure)| failure).collect(), &counted).await?;
    if let Some(of_its_set) = of_its_set {
        member::tell_set(step, vm, &of_its_set).await?;
    }
    inquiry::pursue(step, scope).await?;
    signal::clear_shortages(step, vms, scope).await
}

/// Its creation may have been rejected. Then the cause is elsewhere, and only names lead to its NICs.
async fn while_absent(step: &mut Step<'_>, scope: &Scope) -> Result<(), Error> {
    let vm = step.resource.clone();
    inquiry::act_on(step, causes::told(&step.work, true), scope).await?;
    let searched = named_nics::search(&step.reader, &mut step.work, &vm, scope).await;
    let Some(claimed) = step.retry_if_failed(&vm, searched)?.flatten() else { return Ok(()) };
    for nic in &claimed.nics {
        step.work.screen_part(nic, step.reader.policy, step.reader.now());
    }
    inquiry::pursue(step, scope).await?;
    let saved = named_nics::save_addresses(&step.reader, &mut step.work, &claimed).await;
    step.retry_if_failed(&vm, saved).map(drop)
}
