//! Reads what a ruling on a machine needs besides the machine and its scale set.

use super::{background, linked, reader::Reader};
use crate::{
    model::{
        azure::{CloudError, CloudResult, Machine},
        case::Work,
        time::Time,
    },
    rules::{
        machine::{
            eligibility::{MachineFacts, judge_machine},
            fleet::Fleet,
            targets::mark_moved_disks,
        },
        part::cascade::LinkedPart,
        ruling::{Ruling, background::Background, settings::Judge},
    },
};

/// With neither, a ruling is only a screening.
#[derive(Default)]
pub struct Surroundings {
    pub background: Option<Background>,
    pub parts: Option<Vec<LinkedPart>>,
}

impl Surroundings {
    pub fn rule(
        &self,
        machine: &Machine,
        fleet: Option<Fleet<'_>>,
        work: &Work,
        judge: Judge<'_>,
        now: Time,
    ) -> Ruling {
        let (background, parts) = (self.background.as_ref(), self.parts.as_deref());
        judge.rule(|policy| judge_machine(&MachineFacts { machine, fleet, work, background, parts, policy, now }))
    }

    pub fn parts(&self) -> &[LinkedPart] {
        self.parts.as_deref().unwrap_or_default()
    }
}

/// Reads no more than it takes to rule on a machine that `screening` has not kept.
pub async fn as_needed(
    reader: &Reader<'_>,
    work: &Work,
    machine: &Machine,
    fleet: Option<Fleet<'_>>,
    screening: &Ruling,
) -> CloudResult<Surroundings> {
    // Its parts are saved at once, since its creator may delete it while it waits.
    if !work.has_parts_of(machine) {
        return in_full(reader, work, machine).await;
    }
    if !screening.goes() {
        return Ok(Surroundings::default());
    }
    // The log can take minutes to fill, and the parts need not be read again meanwhile.
    let background = Some(background::of_machine(reader, work, machine, &[]).await?);
    let without_parts = Surroundings { background, parts: None };
    match without_parts.rule(machine, fleet, work, Judge::plain(reader.policy), reader.now()).goes() {
        true => in_full(reader, work, machine).await,
        false => Ok(without_parts),
    }
}

pub async fn in_full(reader: &Reader<'_>, work: &Work, machine: &Machine) -> CloudResult<Surroundings> {
    // Most of the background does not depend on the parts, and is shared, so it is fetched beside them.
    let (parts, background) =
        tokio::join!(linked::of_machine(reader, work, machine), background::of_machine(reader, work, machine, &[]));
    let (mut parts, mut background) = (parts?, background?);
    mark_moved_disks(&mut parts, machine, work);
    if !parts.is_empty() {
        background = background::of_machine(reader, work, machine, &parts).await?;
    }
    Ok(Surroundings { background: Some(background), parts: Some(parts) })
}

/// A Flexible member with its instance protection, which only its set shows.
pub async fn with_protection(reader: &Reader<'_>, member: Machine) -> CloudResult<Machine> {
    let Some(set) = &member.set else { return Ok(member) };
    match reader.protection(set, &member.id).await? {
        Some(protected) => Ok(Machine { protected: Some(protected), ..member }),
        None => Err(CloudError::Unavailable("its scale set does not show it".into())),
    }
}
