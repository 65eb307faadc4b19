//! What a Flexible member's case adds to a VM's: its protection, its set's minimum, and what its set's case has heard.

use super::{
    chosen::Chosen,
    delete,
    machine::{self, Prospect},
};
use crate::{
    engine::{
        error::Error,
        gather::{
            SetFacts,
            machine::{Surroundings, with_protection},
        },
        step::Step,
    },
    model::{
        azure::{Machine, Provisioning, ResourceId},
        case::{Heard, Work},
        policy::Scope,
    },
    ports::StoreResult,
    rules::{
        machine::{
            members,
            next::{Readiness, readiness},
        },
        ruling::settings::Judge,
    },
};

/// Returns the work of the set's case, if the VM is a member.
pub async fn learn_from_set(step: &mut Step<'_>, vm: &Machine) -> StoreResult<Option<Work>> {
    let Some(set) = &vm.set else { return Ok(None) };
    let of_the_set = step.reader.work_of(set).await?;
    step.work.learn_from_set(vm, &of_the_set);
    Ok(Some(of_the_set))
}

pub async fn tell_set(step: &Step<'_>, member: &Machine, of_the_set: &Work) -> StoreResult<()> {
    let Some((set, shown)) = member.set.as_ref().zip(step.work.cause_to_show(member, of_the_set)) else {
        return Ok(());
    };
    step.effects.intake.notify(set, &Heard { shown: Some(shown), ..Heard::default() }).await
}

pub async fn clean_up(step: &mut Step<'_>, member: Machine, scope: &Scope) -> Result<(), Error> {
    let is_target = step.work.target(member.vm_id.as_ref()).is_some();
    let may_go = is_target || member.state == Provisioning::Failed || scope.delete_unregistered;
    let is_ready = readiness(&member, &step.work, step.timing(), step.now()) == Readiness::Ready;
    let facts = match member.set.as_ref().filter(|_| may_go && is_ready) {
        Some(set) => SetFacts::of_member(&step.reader, set, scope).await?,
        None => None,
    };
    let Some(facts) = facts else {
        // Without its set's facts a member is never approved, so this only records why it stays or waits.
        machine::judge(step, &member, None, scope).await?;
        return Ok(());
    };

    let member = with_protection(&step.reader, member).await?;
    let staying = take_a_place(step, &member, &facts, scope).await?;
    step.work.vm.set_digest = Some(members::digest_for(&member, &facts.fleet(staying), scope, step.now()));
    match machine::judge(step, &member, Some(facts.fleet(staying)), scope).await? {
        Prospect::Goes(action, approval) => {
            delete::send(step, Chosen::Member(Box::new((member, facts)), approval), action, scope).await
        }
        Prospect::Stays if facts.minimum(scope).is_some() => Ok(give_up_its_place(step, &member, &facts.set.id).await?),
        Prospect::Stays | Prospect::GoesLater | Prospect::Undecided => Ok(()),
    }
}

/// Counts the member among those that leave, if it may go and the set can spare it. Says how many others stay, plus itself.
async fn take_a_place(step: &Step<'_>, member: &Machine, facts: &SetFacts, scope: &Scope) -> StoreResult<u64> {
    let Some(least) = facts.minimum(scope) else { return Ok(0) };
    let (pools, judge) = (&step.reader.sources.pools, Judge::plain(step.policy()));
    let with_room_to_spare = Some(facts.fleet(u64::MAX));
    if Surroundings::default().rule(member, with_room_to_spare, &step.work, judge, step.now()).keeps() {
        return Ok(pools.leaving(&facts.set.id).await?.staying(&facts.members, member));
    }
    pools.join_leaving(&facts.set.id, &facts.members, member, least).await
}

/// Another member may go in its place, and the set's case finds that one.
async fn give_up_its_place(step: &Step<'_>, member: &Machine, set: &ResourceId) -> StoreResult<()> {
    let Some(vm_id) = &member.vm_id else { return Ok(()) };
    if step.reader.sources.pools.stop_leaving(set, vm_id).await? {
        step.effects.intake.reopen(set).await?;
    }
    Ok(())
}
