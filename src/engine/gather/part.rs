//! Reads what a ruling on a saved part needs.

use std::sync::Arc;

use futures::future::try_join_all;

use super::{
    background, linked,
    reader::{ReadFor, Reader},
};
use crate::{
    engine::error::Error,
    model::{
        azure::{CloudResult, Machine, Part, Run},
        case::{Claim, SavedPart, Work},
        policy::Policy,
        time::{Time, earliest},
    },
    rules::{
        attempt,
        part::{
            cascade::LinkedPart,
            eligibility::{PartFacts, has_public_ip, judge_part},
        },
        ruling::{Ruling, background::Background, settings::Judge},
    },
};

/// A part that exists, and all that was read about it.
pub struct PartReading {
    /// As the case has it, with its age if that has only now been listed.
    pub saved: SavedPart,
    pub part: Part,
    /// Those of its VMs that exist.
    pub namesakes: Vec<Machine>,
    /// What its deployment shows now, if it was traced from one.
    pub run: Option<Arc<Run>>,
    /// Its NIC has gone, and a new one of that name has it.
    pub is_on_a_new_nic: bool,
    pub background: Background,
    /// `None` if a screening keeps it.
    pub attachments: Option<Vec<LinkedPart>>,
    vms_read: Time,
}

impl PartReading {
    pub fn facts<'a>(&'a self, work: &'a Work, policy: &'a Policy, now: Time) -> PartFacts<'a> {
        PartFacts {
            namesakes: &self.namesakes,
            vms_read: Some(self.vms_read),
            attachments: self.attachments.as_deref(),
            last_failure: work.last_failure(),
            last_success: work.heard.written,
            run: self.run.as_deref(),
            background: Some(&self.background),
            set: work.vm.set.as_ref(),
            ..PartFacts::bare(&self.saved, &self.part, policy, now)
        }
    }

    pub fn rule(&self, work: &Work, judge: Judge<'_>, now: Time) -> Ruling {
        judge.rule(|policy| judge_part(&self.facts(work, policy, now)))
    }

    pub fn attachments(&self) -> &[LinkedPart] {
        self.attachments.as_deref().unwrap_or_default()
    }
}

/// Reads a part's age, what its claim rests on, its VMs, itself and its attachments, in that order. `None` if it is gone.
pub async fn read_part(reader: &Reader<'_>, work: &Work, saved: &SavedPart) -> CloudResult<Option<PartReading>> {
    let mut saved = saved.clone();
    if saved.created.is_none() && saved.claim.window().is_some() {
        saved.created = linked::age(reader, &saved.id, saved.seen).await?;
    }
    if let Some(claim) = attempt::claim_by_retry(&saved, work) {
        saved = SavedPart { claim, moved: false, ..saved };
    }
    let (run, background) = tokio::join!(deployment_of(reader, &saved), background::of_part(reader, work, &saved, &[]));
    let ((mut vms_read, run), background) = (run?, background?);
    let mut namesakes = Vec::new();
    let reads: Vec<_> = saved.vms.iter().map(|vm| reader.timed_machine(vm)).collect();
    for (read, vm) in try_join_all(reads).await? {
        vms_read = earliest(vms_read, Some(read.answered));
        namesakes.extend(vm);
    }
    let Some(part) = reader.part(&saved.id).await? else { return Ok(None) };
    let is_on_a_new_nic = match saved.via.as_ref().filter(|_| part.user.is_some()) {
        Some(nic) => reader.part(nic).await?.is_some(),
        None => false,
    };
    let vms_read = vms_read.unwrap_or(reader.now());
    let mut reading =
        PartReading { saved, part, namesakes, run, is_on_a_new_nic, background, attachments: None, vms_read };

    let screening = reading.rule(work, Judge::plain(reader.policy), reader.now());
    if !screening.keeps() || reader.read_for == ReadFor::Person {
        let attachments = linked::of_nic(reader, work, &reading.part).await?;
        if !attachments.is_empty() {
            reading.background = background::of_part(reader, work, &reading.saved, &attachments).await?;
        }
        reading.attachments = Some(attachments);
    }
    Ok(Some(reading))
}

async fn deployment_of(reader: &Reader<'_>, saved: &SavedPart) -> CloudResult<(Option<Time>, Option<Arc<Run>>)> {
    let Claim::Run { deployment, .. } = &saved.claim else { return Ok((None, None)) };
    let (read, run) = reader.run(deployment).await?;
    Ok((Some(read.answered), run))
}

/// The claim on a NIC that the sweep has long seen unattached. One with an address needs a rejection to tie it to.
pub async fn claim_on_orphan(reader: &Reader<'_>, nic: &Part) -> Result<Claim, Error> {
    if !has_public_ip(nic) {
        return Ok(Claim::Orphan);
    }
    let Some(rejections) = reader.sources.pools.rejections(&nic.id.group_path()).await? else {
        return Ok(Claim::Orphan);
    };
    let created = linked::age(reader, &nic.id, Time::MIN_UTC).await?;
    let window = created.and_then(|created| rejections.attempt_of(created));
    Ok(window.map_or(Claim::Orphan, |window| Claim::Stray { window }))
}
