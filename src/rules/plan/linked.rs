//! Reading and saving the parts that a machine or a NIC points at. Once that is gone, nothing says what they were.

use super::{
    draft::Draft,
    snapshot::{Known, Snapshot, all},
};
use crate::{
    model::{
        azure::{Attachment, Kind, Part, PartKind, ResourceId},
        case::{Claim, Deletion, Footprint, Outcome, PartState, Reason, SavedPart},
        policy::Mode,
        time::Time,
    },
    rules::{
        part::{cascade::LinkedPart, forecast, origin::Age},
        ruling::{Ruling, Verdict, background::Background},
    },
};

/// Reads these parts, and then what they point at in turn. `via` is their parent, if that is a part too.
pub fn read(
    draft: &Draft<'_>,
    snapshot: &Snapshot,
    attachments: &[Attachment],
    via: Option<&ResourceId>,
) -> Known<Vec<LinkedPart>> {
    let mut linked = read_level(draft, snapshot, attachments, via)?;
    let parents = linked.iter().filter_map(|it| it.part.as_ref());
    let children = all(parents.map(|parent| read_level(draft, snapshot, &parent.attachments, Some(&parent.id))))?;
    linked.extend(children.into_iter().flatten());
    all(linked.into_iter().map(|linked| with_age(draft, snapshot, linked)))
}

fn read_level(
    draft: &Draft<'_>,
    snapshot: &Snapshot,
    attachments: &[Attachment],
    via: Option<&ResourceId>,
) -> Known<Vec<LinkedPart>> {
    let read_one = |id: &ResourceId, attachment: &Attachment| {
        let part = snapshot.part(id)?;
        let known = part.as_ref().and_then(|part| draft.work.part(id).filter(|saved| saved.uid == part.uid));
        let first_read = part.as_ref().map_or(draft.now, |part| part.read.answered);
        let age = Age {
            created: part.as_ref().and_then(|part| part.created).or(known.and_then(|saved| saved.created)),
            asked_since: known.map_or(first_read, |saved| saved.seen),
            preexisting: attachment.preexisting,
            moved: part.as_ref().is_some_and(|part| has_moved(draft, part, via)),
        };
        let cascades = attachment.cascades || part.as_ref().is_some_and(|part| part.cascades);
        Ok(LinkedPart { id: id.clone(), part, age, cascades, via: via.cloned() })
    };
    let wanted = attachments.iter().filter_map(|attachment| Some((attachment.id.as_ref()?, attachment)));
    all(wanted.filter(|(id, _)| !is_unwanted_nsg(draft, id)).map(|(id, attachment)| read_one(id, attachment)))
}

/// Whether a part has been put on its NIC since the failure, or has been elsewhere in the meantime.
fn has_moved(draft: &Draft<'_>, part: &Part, via: Option<&ResourceId>) -> bool {
    let nic_pointed_at = via.and_then(|nic| draft.work.part(nic)?.pointed_at.as_ref());
    let saved = draft.work.part(&part.id).filter(|saved| saved.uid == part.uid);
    match saved {
        Some(saved) => saved.moved || saved.version.as_ref().is_some_and(|version| *version != part.version()),
        None => nic_pointed_at.is_some_and(|ids| !ids.contains(&part.id)),
    }
}

/// Most NICs share an NSG that is there for good, so one is read only where it could go. A scale set's is in its model.
pub fn is_unwanted_nsg(draft: &Draft<'_>, id: &ResourceId) -> bool {
    let is_listed = draft.policy.scope(id).is_some_and(|scope| scope.parts.contains(&PartKind::Nsg));
    id.kind() == Kind::NSG && (!is_listed || draft.resource.kind() == Kind::ScaleSet)
}

fn name_unwanted_nsg(draft: &mut Draft<'_>, nic: &Part) {
    for id in nic.attachments.iter().filter_map(|attachment| attachment.id.as_ref()) {
        if is_unwanted_nsg(draft, id) && draft.work.part(id).is_none() {
            let (reason, why) = match draft.resource.kind() {
                Kind::ScaleSet => (Reason::NotOwnPart, "so does its scale set"),
                _ => (Reason::NotInParts, "NSGs are not among the scope's parts"),
            };
            draft.note(id, Outcome::Keep, reason, format!("{} points at it, and {why}.", nic.id.label()));
        }
    }
}

/// A part's age is needed now only if it would be taken along, or for a forecast. Otherwise it can wait.
fn with_age(draft: &Draft<'_>, snapshot: &Snapshot, mut linked: LinkedPart) -> Known<LinkedPart> {
    let has_served =
        linked.part.as_ref().is_some_and(|part| part.has_served && part.attachments.iter().any(|it| it.cascades));
    let wanted = linked.cascades || has_served || are_forecast(draft);
    if wanted && linked.part.is_some() && linked.age.created.is_none() {
        // Waiting for a newer list would mean reading each of a large set's members twice.
        let seen = if is_reporting(draft) { Time::MIN_UTC } else { linked.age.asked_since };
        linked.age.created = read_age(draft, snapshot, &linked.id, seen)?;
    }
    Ok(linked)
}

/// Whether a machine's parts are judged along with it, although it is still there.
pub fn are_forecast(draft: &Draft<'_>) -> bool {
    is_reporting(draft) || draft.preview.is_some()
}

fn is_reporting(draft: &Draft<'_>) -> bool {
    draft.scope().is_some_and(|scope| scope.mode == Mode::Report)
}

/// Report mode takes ages from any list, and delete mode must not inherit them.
pub fn end_step(draft: &mut Draft<'_>) {
    if is_reporting(draft) {
        draft.work.parts.iter_mut().filter(|part| part.id.kind().is_network()).for_each(|part| part.created = None);
    }
}

/// A network part's creation time, from a list no older than `seen`, the read that fixed its identity. An older list
/// could give a predecessor's. A preview cannot wait for a newer one, and deletes nothing, so it takes any.
pub fn read_age(draft: &Draft<'_>, snapshot: &Snapshot, id: &ResourceId, seen: Time) -> Known<Option<Time>> {
    if !id.kind().is_network() {
        return Ok(None);
    }
    let ages = snapshot.ages(id.group_path())?;
    Ok(ages.value.get(id).copied().filter(|_| ages.at >= seen || draft.preview.is_some()))
}

pub fn save_all(draft: &mut Draft<'_>, linked: &[LinkedPart], claim: &Claim, vms: &[ResourceId]) {
    for linked in linked {
        let Some(part) = &linked.part else { continue };
        let is_of_a_retry = draft.work.part(&part.id).is_some_and(|saved| saved.claim.window() != claim.window());
        let saved = save(draft, part, claim.clone(), vms);
        saved.moved = linked.age.moved && !is_of_a_retry;
        saved.via = linked.via.clone();
        saved.seen = linked.age.asked_since;
        saved.created = linked.age.created;
        saved.preexisting = linked.age.preexisting;
        saved.cascades = linked.cascades;
    }
}

/// Saves a part under a claim. If it is the same resource as one saved before, its history stays.
pub fn save<'d>(draft: &'d mut Draft<'_>, part: &Part, claim: Claim, vms: &[ResourceId]) -> &'d mut SavedPart {
    name_unwanted_nsg(draft, part);
    draft.work.footprints.insert(part.id.clone(), Footprint::of_part(part));
    let parts = &mut draft.work.parts;
    let index = parts.iter().position(|saved| saved.id == part.id);
    let earlier = index.map(|index| parts.remove(index)).filter(|saved| saved.uid == part.uid);
    // A retry may change anything, so each failure has its own first read.
    let first_read = earlier.as_ref().filter(|saved| saved.claim.window() == claim.window());
    let version = (part.id.kind() == Kind::PUBLIC_IP).then(|| part.version());
    let pointed_at =
        (part.id.kind() == Kind::NIC).then(|| part.attachments.iter().filter_map(|it| it.id.clone()).collect());
    let saved = SavedPart {
        id: part.id.clone(),
        claim,
        vms: vms.to_vec(),
        via: None,
        uid: part.uid.clone(),
        seen: earlier.as_ref().map_or(draft.now, |saved| saved.seen),
        created: part.created.or(earlier.as_ref().and_then(|saved| saved.created)),
        preexisting: false,
        cascades: false,
        had_served: part.has_served,
        released: None,
        version: first_read.map_or(version, |saved| saved.version.clone()),
        pointed_at: first_read.map_or(pointed_at, |saved| saved.pointed_at.clone()),
        moved: false,
        state: PartState::Attached,
        deletion: earlier.map_or_else(Deletion::default, |saved| saved.deletion),
    };
    let index = index.unwrap_or(parts.len());
    parts.insert(index, saved);
    &mut parts[index]
}

/// Saves a part that is known only by its id. Its first read gives it its identity.
pub fn save_unread(draft: &mut Draft<'_>, id: &ResourceId, claim: Claim, vms: &[ResourceId]) {
    if draft.work.part(id).is_some_and(|saved| saved.deletion.is_in_flight()) {
        return;
    }
    draft.work.parts.retain(|saved| saved.id != *id);
    draft.work.parts.push(SavedPart {
        id: id.clone(),
        claim,
        vms: vms.to_vec(),
        via: None,
        uid: None,
        seen: draft.now,
        created: None,
        preexisting: false,
        cascades: false,
        had_served: false,
        released: None,
        version: None,
        pointed_at: None,
        moved: false,
        state: PartState::Attached,
        deletion: Deletion::default(),
    });
}

/// What would become of saved parts after the machine or NIC that `parent` rules on.
pub fn forecasts(
    draft: &Draft<'_>,
    parent: &Ruling,
    linked: &[LinkedPart],
    background: Option<&Background>,
) -> Vec<Ruling> {
    let mut rulings: Vec<Ruling> = Vec::new();
    // Parents come before their children in `linked`.
    for part in linked.iter().filter_map(|linked| linked.part.as_ref()) {
        let Some(saved) = draft.work.part(&part.id) else { continue };
        let parent = rulings.iter().find(|ruling| Some(&ruling.resource) == saved.via.as_ref()).unwrap_or(parent);
        let children: Vec<_> = linked.iter().filter(|it| it.via.as_ref() == Some(&part.id)).cloned().collect();
        let ruling =
            draft.judge(|policy| forecast::after_parent(parent, saved, part, &children, background, policy, draft.now));
        rulings.push(ruling);
    }
    rulings
}

/// Records forecasts in report mode. Returns when to make them again, if one lacks a fact that may still come.
pub fn note_forecasts(draft: &mut Draft<'_>, forecasts: &[Ruling]) -> Option<Time> {
    for forecast in forecasts {
        // Nothing is deleted in report mode, so nobody need act on it yet.
        let outcome = if forecast.verdict == Verdict::Block { Outcome::Keep } else { forecast.outcome() };
        draft.note(&forecast.resource, outcome, forecast.reason, &forecast.sentence);
    }
    forecasts.iter().filter_map(Ruling::waits_until).min()
}
