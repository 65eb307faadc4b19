//! The last look: each resource is judged once more, on a read that comes after all the others.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{join_all, try_join_all};

use super::chosen::{Chosen, ChosenInstance};
use crate::{
    engine::{
        error::Error,
        gather::{
            Reader, SetFacts,
            machine::{Surroundings, in_full, with_protection},
            part::read_part,
        },
        step::Step,
    },
    model::{
        azure::{CloudResult, Machine, Provisioning, ResourceId, ScaleSet},
        policy::Scope,
        time::Time,
    },
    rules::{
        machine::{fleet::Fleet, members},
        part::saving::Holder,
        removal::{
            permit::{AFTER_ANSWER, AFTER_SUPPORT},
            state::Development,
        },
        ruling::{Approval, settings::Judge},
    },
};

/// Up to this many instances are read one by one, side by side. More are taken from a new list of their set.
pub const MOST_SINGLE_READS: usize = 32;

/// `None` if it has changed since it was judged.
type Look = Result<Option<Approval>, Error>;

/// Returns new approvals for those that may still go. The intent of any other is withdrawn, and a later step says why.
pub async fn take(step: &mut Step<'_>, chosen: &Chosen, intended: Time, scope: &Scope) -> Result<Vec<Approval>, Error> {
    step.reader.forget_before(step.now() - AFTER_SUPPORT / 2);
    let ids = chosen.ids();
    let looks = match chosen {
        Chosen::Vm(judged, _) => vec![at_vm(step, judged, None, 0).await],
        Chosen::Member(member, _) => vec![at_member(step, &member.0, &member.1.set.id, scope).await],
        Chosen::Part(approval) => vec![at_part(step, approval.resource()).await],
        Chosen::Instances(facts, instances) => match at_instances(step, facts, instances, scope).await {
            Ok(looks) => looks,
            Err(error) => vec![Err(error); ids.len()],
        },
    };
    let mut approvals = Vec::new();
    for (id, look) in ids.iter().zip(looks) {
        match step.retry_if_failed(id, look)? {
            Some(Some(approval)) => {
                approvals.push(approval);
                continue;
            }
            Some(None) => step.work.revisit(id, step.reader.now() + step.reader.policy.timing.poll),
            None => {}
        }
        step.work.develop(id, Development::Withdrawn(intended), step.reader.now());
    }
    Ok(approvals)
}

async fn at_vm(step: &mut Step<'_>, judged: &Machine, facts: Option<&SetFacts>, staying: u64) -> Look {
    let surroundings = in_full(&step.reader, &step.work, judged).await?;
    step.reader.forget(&judged.id);
    let vm = step.reader.machine(&judged.id).await?.map(|vm| Machine { protected: judged.protected, ..vm });
    Ok(approve_again(step, judged, vm.as_ref(), facts.map(|facts| facts.fleet(staying)), &surroundings))
}

async fn at_member(step: &mut Step<'_>, judged: &Machine, set: &ResourceId, scope: &Scope) -> Look {
    let (facts, judged, of_the_set) = tokio::join!(
        SetFacts::of_member_counted_after(step.now(), &step.reader, set, scope),
        with_protection(&step.reader, judged.clone()),
        step.reader.work_of(set)
    );
    let (Some(facts), judged) = (facts?, judged?) else { return Ok(None) };
    step.work.learn_from_set(&judged, &of_the_set?);
    let staying = match facts.minimum(scope) {
        Some(least) => step.reader.sources.pools.join_leaving(set, &facts.members, &judged, least).await?,
        None => 0,
    };
    at_vm(step, &judged, Some(&facts), staying).await
}

async fn at_instances(
    step: &mut Step<'_>,
    listed: &SetFacts,
    instances: &[ChosenInstance],
    scope: &Scope,
) -> Result<Vec<Look>, Error> {
    let reads: Vec<_> = instances.iter().map(|it| in_full(&step.reader, &step.work, &it.judged)).collect();
    let (facts, surroundings) = tokio::join!(listed.renewed(&step.reader, scope), try_join_all(reads));
    let (Some(facts), surroundings) = (facts?, surroundings?) else { return Ok(vec![Ok(None); instances.len()]) };
    let fresh = read_instances_again(&step.reader, &facts.set, instances).await?;

    let intended: BTreeSet<_> = instances.iter().map(|instance| &instance.judged.id).collect();
    let others: Vec<_> = facts.members.iter().filter(|member| !intended.contains(&member.id)).cloned().collect();
    let mut staying = members::count_staying(&others, &step.work);
    let mut looks = Vec::new();
    // From the last to the first, so that those who were chosen last stay if the set has shrunk.
    for ((instance, surroundings), fresh) in instances.iter().zip(&surroundings).zip(fresh).rev() {
        let fleet = facts.fleet(instance.staying.min(staying + 1));
        let look = fresh.map(|fresh| approve_again(step, &instance.judged, fresh.as_ref(), Some(fleet), surroundings));
        let is_listed = facts.members.iter().any(|member| member.id == instance.judged.id && members::counts(member));
        staying += u64::from(is_listed && look.as_ref().is_ok_and(Option::is_none));
        looks.push(look.map_err(Error::from));
    }
    looks.reverse();
    Ok(looks)
}

async fn read_instances_again(
    reader: &Reader<'_>,
    set: &ScaleSet,
    instances: &[ChosenInstance],
) -> CloudResult<Vec<CloudResult<Option<Machine>>>> {
    if instances.len() > MOST_SINGLE_READS {
        let listed = reader.members(set).await?;
        let by_id: BTreeMap<_, _> = listed.iter().map(|member| (&member.id, member)).collect();
        return Ok(instances.iter().map(|instance| Ok(by_id.get(&instance.judged.id).copied().cloned())).collect());
    }
    instances.iter().for_each(|instance| reader.forget(&instance.judged.id));
    let reads: Vec<_> = instances.iter().map(|instance| reader.machine(&instance.judged.id)).collect();
    Ok(join_all(reads).await)
}

/// `surroundings` were read for the machine as it was `judged`, so they serve only if it is still that way.
fn approve_again(
    step: &mut Step<'_>,
    judged: &Machine,
    fresh: Option<&Machine>,
    fleet: Option<Fleet<'_>>,
    surroundings: &Surroundings,
) -> Option<Approval> {
    let (machine, policy, now) = (fresh.filter(|machine| machine.vm_id == judged.vm_id)?, step.policy(), step.now());
    step.work.note_life(machine, now);
    let has_its_parts = step.work.are_as_saved(Holder::Machine(machine.vm_id.as_ref()?), surroundings.parts(), policy);
    let is_unchanged = machine.attachments == judged.attachments && machine.failed_at() == judged.failed_at();
    if !is_unchanged || !has_its_parts && machine.state != Provisioning::Deleting {
        return None;
    }
    surroundings.rule(machine, fleet, &step.work, Judge::plain(policy), now).approval().cloned()
}

async fn at_part(step: &Step<'_>, id: &ResourceId) -> Look {
    let (reader, work) = (&step.reader, &step.work);
    let Some(saved) = work.part(id) else { return Ok(None) };
    let Some(mut reading) = read_part(reader, work, saved).await? else { return Ok(None) };
    // A part that was the last thing to be read, a moment ago, has had its last look.
    if !reading.attachments().is_empty() || step.now() - reading.part.read.answered > AFTER_ANSWER / 2 {
        reader.forget(id);
        let Some(part) = reader.part(id).await?.filter(|part| part.attachments == reading.part.attachments) else {
            return Ok(None);
        };
        reading.part = part;
    }
    let is_as_saved = work.are_as_saved(Holder::Nic(id), reading.attachments(), step.policy());
    Ok(reading.rule(work, Judge::plain(step.policy()), step.now()).approval().filter(|_| is_as_saved).cloned())
}
