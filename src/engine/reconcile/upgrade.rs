//! Up to version 4, a set's case had its Flexible members and their parts, and a deployment's case its run's parts.
//! The first step after the upgrade gives that work to the cases that own it now.

use std::collections::BTreeMap;

use crate::{
    engine::step::Step,
    model::{
        azure::{Kind, ResourceId},
        case::{Claim, Heard, Nominated, Reason},
    },
    ports::StoreResult,
};

pub async fn hand_over_old_work(step: &mut Step<'_>) -> StoreResult<()> {
    if !matches!(step.resource.kind(), Kind::ScaleSet | Kind::Deployment) {
        return Ok(());
    }
    let (work, mut by_case) = (&mut step.work, BTreeMap::<ResourceId, Nominated>::new());
    for target in work.targets.extract_if(.., |target| target.id.kind() == Kind::Vm) {
        by_case.entry(target.id.clone()).or_default().targets.push(target);
    }
    for part in std::mem::take(&mut work.parts) {
        let first_of_its_run = if let Claim::Run { parts, .. } = &part.claim { parts.first() } else { None };
        let case = part.vms.first().or(first_of_its_run).unwrap_or(&part.id).clone();
        by_case.entry(case).or_default().parts.push(part);
    }
    for (case, mut nominated) in by_case {
        let deletions =
            nominated.targets.iter().map(|it| &it.deletion).chain(nominated.parts.iter().map(|it| &it.deletion));
        for key in deletions.filter_map(|deletion| deletion.flight()?.operation).collect::<Vec<_>>() {
            nominated.operations.extend(step.work.operations.remove_entry(&key));
        }
        nominated.set = Some(step.resource.clone()).filter(|id| id.kind() == Kind::ScaleSet);
        let ids: Vec<_> =
            nominated.targets.iter().map(|it| &it.id).chain(nominated.parts.iter().map(|it| &it.id)).cloned().collect();
        step.effects.intake.notify(&case, &Heard { nominated: Some(nominated), ..Heard::default() }).await?;
        for id in ids {
            step.work.blocked.remove(&id);
            step.work.note_keep(
                &id,
                Reason::HandedOver,
                format!("The case of {} decides it.", case.label()),
                step.reader.now(),
            );
        }
    }
    Ok(())
}
