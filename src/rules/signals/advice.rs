//! The whole answer to a scheduler: what is held, what could not be checked, and what Azure would refuse anyway.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::{
    question::{Answer, Asked, Question},
    quota::{self, find_size},
};
use crate::model::{
    azure::{Priority, ScaleSet, Size, Usage},
    policy::{Mode, Policy},
    pool::PoolId,
    signal::Backoff,
    text::excerpt,
    time::Time,
};

/// What has been read for one question. A list is `None` if it could not be read.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    pub policy: &'a Policy,
    pub in_force: &'a [Backoff],
    pub set: Option<&'a ScaleSet>,
    pub sizes: Option<&'a [Size]>,
    pub usages: Option<&'a [Usage]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Choice {
    pub go: bool,
    pub reason: Option<Obstacle>,
    /// When its hold ends.
    pub until: Option<Time>,
    /// How many machines its quotas have room for.
    pub room: Option<u64>,
    pub backoffs: Vec<Backoff>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Obstacle {
    NotWatched,
    Held,
    NotOffered,
    NoQuota,
}

/// Whether the janitor hears of any failure in a subscription.
pub fn is_watched(subscription: &str, policy: &Policy) -> bool {
    let mut scopes = policy.listed().filter(|(_, scope)| scope.mode != Mode::Ignore);
    policy.fallback.is_some() || scopes.any(|(path, _)| path.within().subscription() == subscription)
}

/// Goes by the holds alone.
pub fn check(asked: &Asked, known: Known<'_>) -> Answer {
    let answer = |question: &Question| Answer {
        warnings: warnings(asked, question, known),
        ..question.answer(known.in_force, size_of(question, known).map_or(&[], std::slice::from_ref))
    };
    Answer::of_any(asked.questions(known.set).iter().map(answer).collect())
}

/// A set of mixed sizes gets the choice of the size that has the best prospect.
pub fn choose(asked: &Asked, count: u64, known: Known<'_>) -> Choice {
    let choices = asked.questions(known.set).into_iter().map(|question| choose_one(asked, question, count, known));
    let prospect = |it: &Choice| (it.go, it.until.is_some(), Reverse(it.until), it.room);
    choices.max_by_key(prospect).unwrap_or_else(|| choose_one(asked, asked.question(known.set), count, known))
}

fn choose_one(asked: &Asked, mut question: Question, count: u64, known: Known<'_>) -> Choice {
    let mut warnings = warnings(asked, &question, known);
    let size = size_of(&question, known);
    let is_offered = match size {
        Some(size) => narrow_to_offered_zones(&mut question, size),
        None => known.sizes.is_none() || question.size.is_none(),
    };
    let Answer { until, backoffs, .. } = question.answer(known.in_force, size.map_or(&[], std::slice::from_ref));
    let counted = size.filter(|_| !question.reserved);
    let room = counted.zip(known.usages).and_then(|(size, usages)| quota::room_for(size, question.priority, usages));
    if counted.is_some() && room.is_none() {
        warnings.push("The usages could not be read, so its quota was not checked.".into());
    }
    let obstacles = [
        (!is_watched(&question.subscription, known.policy), Obstacle::NotWatched),
        (until.is_some(), Obstacle::Held),
        (!is_offered, Obstacle::NotOffered),
        (room.is_some_and(|room| room < count), Obstacle::NoQuota),
    ];
    let reason = obstacles.into_iter().find_map(|(applies, obstacle)| applies.then_some(obstacle));
    Choice { go: reason.is_none(), reason, until, room, backoffs, warnings }
}

fn size_of<'a>(question: &Question, known: Known<'a>) -> Option<&'a Size> {
    find_size(known.sizes?, question.size.as_deref()?)
}

/// Says whether the size is offered at the question's priority, in enough of its zones. If so, the question keeps only those.
fn narrow_to_offered_zones(question: &mut Question, size: &Size) -> bool {
    let offered: Vec<_> = question.zones.iter().filter(|zone| size.offer.includes(zone)).cloned().collect();
    let needed = if question.balanced { question.zones.len() } else { question.zones.len().min(1) };
    if size.offer.restricted || size.offer.never_spot && question.priority == Priority::Spot || offered.len() < needed {
        return false;
    }
    question.zones = offered;
    true
}

/// Each way in which a "go" may rest on less than the scheduler thinks.
fn warnings(asked: &Asked, question: &Question, known: Known<'_>) -> Vec<String> {
    if !is_watched(&question.subscription, known.policy) {
        return vec![format!(
            "No scope watches the subscription {}, so nothing is ever held there.",
            asked.subscription
        )];
    }
    let mut warnings = Vec::new();
    let pool = question.pool.as_ref().and_then(|pool| pool.parse::<PoolId>().ok());
    if pool.is_some_and(|pool| known.policy.scope_at(&pool.group()).is_none_or(|scope| scope.mode == Mode::Ignore)) {
        warnings.push("No scope watches its pool's group, so that pool's own failures hold nothing.".into());
    } else if asked.scale_set().is_some() && known.set.is_none() {
        warnings.push("Its scale set does not exist or could not be read, so nothing was filled in from it.".into());
    }
    warnings.extend(about_location_and_size(question, known));
    if let Some(zone) = question.zones.iter().find(|zone| zone.parse::<u8>().unwrap_or(0) == 0) {
        warnings.push(format!("`{}` is not a zone's number, so no hold on a zone can match.", excerpt(zone)));
    }
    let sizes = size_of(question, known).map_or(&[][..], std::slice::from_ref);
    let unnamed =
        known.in_force.iter().filter_map(|backoff| Some((question.would_be_held_by(backoff, sizes)?, backoff)));
    if let Some((field, backoff)) = unnamed.max_by_key(|(_, backoff)| backoff.until) {
        warnings.push(format!(
            "It names no {field}, and a {} hold may apply: {}.",
            backoff.class,
            backoff.applies_to.label()
        ));
    }
    if let Some(backoff) =
        known.in_force.iter().find(|it| it.applies_to.size.is_none() && question.is_in_the_group_of(it))
    {
        warnings.push(format!("Its group has a {} hold, whose pool is not known and may be this one.", backoff.class));
    }
    warnings
}

fn about_location_and_size(question: &Question, known: Known<'_>) -> Option<String> {
    let (location, size) = match (&question.location, &question.size) {
        (Some(location), Some(size)) => (excerpt(location), excerpt(size)),
        (None, Some(_)) => return Some("It has no location, so no hold on a size or a quota can match.".into()),
        (Some(_), None) => return Some("It has no size, so no hold on a size or a family can match.".into()),
        (None, None) => {
            return Some("It has no location or size, so only a pool's or a subnet's hold can match.".into());
        }
    };
    match known.sizes {
        None => Some(format!(
            "The sizes of {location} could not be read, or it is no location, so its size was not checked."
        )),
        Some(sizes) => find_size(sizes, &size).is_none().then(|| format!("Azure does not list {size} in {location}.")),
    }
}
