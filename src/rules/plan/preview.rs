//! Planning for a person who asks: the same tasks and rules, with the rulings kept and nothing saved or sent.

use super::{
    background,
    draft::Draft,
    evidence, linked, schedule,
    snapshot::{Known, Snapshot, all},
    task::Planned,
};
use crate::{
    model::{
        azure::{CloudError, Kind, Machine, Part, ResourceId, Tags},
        case::{Heard, SavedPart, Search},
        policy::Policy,
    },
    rules::{
        part::{eligibility::Facts, forecast},
        ruling::Ruling,
    },
};

#[derive(Default)]
pub struct Preview {
    /// The one resource that was asked about, if it is not a whole scope.
    pub(super) focus: Option<ResourceId>,
    /// How many machines the case's VM or scale set has. `None` if it does not exist.
    pub size: Option<usize>,
    /// Every machine but a scale set's sound members.
    pub machines: Vec<Previewed>,
    /// The case's parts that no machine points at any more.
    pub parts: Vec<Ruling>,
    /// If there is any, the preview is partial.
    pub errors: Vec<CloudError>,
}

pub struct Previewed {
    pub machine: Machine,
    /// Its own, over its scale set's.
    pub tags: Tags,
    pub ruling: Ruling,
    pub parts: Vec<Part>,
    /// What would become of those parts. There is none if the machine stays.
    pub forecasts: Vec<Ruling>,
}

impl Preview {
    /// The ruling on a part, if there is one, with the forecasts for what it points at.
    pub fn rulings_on(&self, part: &Part) -> Option<(Ruling, Vec<Ruling>)> {
        let rulings = self.machines.iter().flat_map(|machine| &machine.forecasts).chain(&self.parts);
        let on = |id: &ResourceId| rulings.clone().find(|ruling| ruling.resource == *id).cloned();
        Some((on(&part.id)?, part.attachments.iter().filter_map(|it| on(it.id.as_ref()?)).collect()))
    }
}

/// A preview shows what a step would do if news came now.
pub fn begin(draft: &mut Draft<'_>, focus: Option<&ResourceId>) {
    schedule::take_news(&mut draft.work, Heard::default(), draft.now);
    draft.work.search = Search::default();
    draft.preview = Some(Preview { focus: focus.cloned(), ..Preview::default() });
}

/// The resources whose cases could have a claim on a part, going by its own body: what uses it, and the VMs that it
/// is named for. One that is a part too, such as an address's NIC, is to be asked the same in turn.
pub fn cases_that_may_claim(part: &Part, policy: &Policy) -> Vec<ResourceId> {
    let user = part.user.as_deref().and_then(ResourceId::owning);
    let scope = policy.scope(&part.id).filter(|_| part.id.kind() == Kind::NIC);
    user.into_iter().chain(scope.map(|scope| scope.vms_of(&part.id)).unwrap_or_default()).collect()
}

/// Whether a case's ruling on a part is the last word. The sweep may yet take a NIC that a case keeps for an orphan.
pub fn is_final(part: &Part, ruling: &Ruling) -> bool {
    !ruling.keeps() || !forecast::is_unattached_nic(part)
}

/// Of a case's keep and the sweep's ruling, each with its forecasts. If both keep the part, the case says more.
pub fn prevailing<T>(claimed: Option<(Ruling, T)>, unclaimed: Option<(Ruling, T)>) -> Option<(Ruling, T)> {
    match &unclaimed {
        Some((ruling, _)) if !ruling.keeps() => unclaimed,
        Some(_) | None => claimed.or(unclaimed),
    }
}

pub fn judge_unclaimed(draft: &mut Draft<'_>, snapshot: &Snapshot, part: &Part) -> Planned {
    let ruling = match forecast::is_unattached_nic(part) {
        true => judge_as_orphan(draft, snapshot, part)?,
        false => draft.judge(|policy| forecast::unclaimed(part, policy)),
    };
    if let Some(preview) = &mut draft.preview {
        preview.parts.push(ruling);
    }
    Ok(Vec::new())
}

fn judge_as_orphan(draft: &mut Draft<'_>, snapshot: &Snapshot, nic: &Part) -> Known<Ruling> {
    let vms = draft.scope().map(|scope| scope.vms_of(&nic.id)).unwrap_or_default();
    let claim = evidence::claim_on_orphan(draft, snapshot, nic)?;
    let created = claim.window().map(|_| linked::read_age(draft, snapshot, &nic.id, draft.now)).transpose()?.flatten();
    let saved = &SavedPart { created, ..linked::save(draft, nic, claim, &vms).clone() };
    let facts = Facts::bare(saved, nic, draft.policy, draft.now);
    // A scan can meet thousands, so it reads VMs only for a NIC that nothing else keeps.
    let screening = forecast::orphan(&facts);
    if screening.keeps() && draft.preview.as_ref().is_some_and(|preview| preview.focus.is_none()) {
        return Ok(screening);
    }
    let namesakes: Vec<_> = all(vms.iter().map(|vm| snapshot.machine(vm)))?.into_iter().flatten().collect();
    let linked =
        if screening.keeps() { Vec::new() } else { linked::read(draft, snapshot, &nic.attachments, Some(&nic.id))? };
    let attachments = Some(&linked[..]).filter(|_| !screening.keeps());
    let background = &background::of_part(draft, snapshot, saved, &linked)?;
    let facts = Facts { namesakes: &namesakes, attachments, background: Some(background), ..facts };
    let ruling = draft.judge(|policy| forecast::orphan(&Facts { policy, ..facts }));
    linked::save_all(draft, &linked, &saved.claim, &vms);
    let forecasts = linked::forecasts(draft, &ruling, &linked, Some(background));
    draft.preview.iter_mut().for_each(|preview| preview.parts.extend_from_slice(&forecasts));
    Ok(ruling)
}
