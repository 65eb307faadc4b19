//! What a chat is told: the holds and cases that need a person, each once a day, and a storm of them in one message.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::{
    model::{
        azure::typed::portal_link,
        case::{Case, RecentFailure},
        signal::{Backoff, Class, Quota},
        text::{excerpt, fingerprint},
        time::{CLOCKS_AGREE_WITHIN, Time},
    },
    rules::by_hand,
};

pub const REPEAT_AFTER: TimeDelta = TimeDelta::days(1);
/// Between two messages. It is also how long an instance has to send the one that it has claimed.
pub const QUIET_FOR: TimeDelta = TimeDelta::minutes(1);
/// Of all the topics in a message. Slack takes 4,000 characters.
const LONGEST: usize = 3600;
const MOST_LINES: usize = 5;

/// One line for each cause, by a name that lasts as long as the cause does.
pub type Topics = BTreeMap<String, String>;

/// What one chat has been told.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Board {
    told: BTreeMap<String, Time>,
    claimed: Option<Time>,
}

#[derive(Debug, PartialEq)]
pub enum Turn {
    NothingNew,
    NotBefore(Time),
    Say(Topics),
}

impl Board {
    /// Claims the next message, if there is anything to say and the last one is not too recent.
    pub fn claim(&mut self, topics: &Topics, now: Time) -> Turn {
        let is_new = |name: &String| self.told.get(name).is_none_or(|told| now - *told >= REPEAT_AFTER);
        let new: Topics = topics.clone().into_iter().filter(|(name, _)| is_new(name)).collect();
        if new.is_empty() {
            return Turn::NothingNew;
        }
        if let Some(claimed) = self.claimed.filter(|at| (-CLOCKS_AGREE_WITHIN..QUIET_FOR).contains(&(now - *at))) {
            return Turn::NotBefore(claimed + QUIET_FOR);
        }
        self.claimed = Some(now);
        Turn::Say(new)
    }

    pub fn note_told(&mut self, topics: &Topics, now: Time) {
        self.told.retain(|_, told| now - *told < REPEAT_AFTER);
        self.told.extend(topics.keys().map(|name| (name.clone(), now)));
    }

    /// The message was not taken, so the next try need not wait.
    pub fn release(&mut self) {
        self.claimed = None;
    }
}

/// The cases of one group that are blocked for one reason are one topic.
pub fn topics(in_force: &[Backoff], blocked: &[Case]) -> Topics {
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for decision in blocked.iter().flat_map(|case| case.work.blocked.values()) {
        let cause = format!("{} {}", decision.resource.group_path().folded(), decision.reason);
        by_cause.entry(cause).or_default().push(decision);
    }
    let cases = by_cause.iter().filter_map(|(cause, decisions)| {
        let (first, others) = decisions.split_first()?;
        let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        let (what, group) = (first.resource.label(), first.resource.group_path());
        let line = format!("Cleanup of {what}{others} in {group} is blocked ({}).", first.reason);
        Some((
            fingerprint(cause),
            format!("{} {} {}", excerpt(&line), excerpt(&first.sentence), where_to_look(first.resource.as_str())),
        ))
    });
    let holds = in_force.iter().filter(|backoff| backoff.needs_person);
    holds.map(|backoff| (fingerprint(&backoff.key), of_hold(backoff))).chain(cases).collect()
}

fn of_hold(backoff: &Backoff) -> String {
    let Backoff { class, code, applies_to, resource, .. } = backoff;
    let remedy = match (class, backoff.quota) {
        (Class::Quota, Some(Quota { limit: Some(limit), requested: Some(requested), .. })) => {
            format!("Ask Azure for more quota: the limit is {limit}, and {requested} more were needed.")
        }
        (Class::Quota, _) => "Ask Azure for more quota.".into(),
        (Class::Frozen, _) => {
            "Its machines will not delete; see `vm-janitor scan`, and take them to Azure support.".into()
        }
        (Class::Permission, _) => "A policy or a lock forbids the request; change that, or the request.".into(),
        (Class::Capacity | Class::SkuUnavailable, _) => {
            "Its new scale set has no working member; try another size or zone.".into()
        }
        (Class::Provisioning | Class::Network | Class::Other, _) => {
            "None of its new machines works; the Activity Log has Azure's whole error.".into()
        }
        _ => "Mend the request; the Activity Log has Azure's whole error.".into(),
    };
    let what = format!("Requests are held for {class} ({code}): {}.", applies_to.label());
    let failure =
        RecentFailure { at: backoff.failed_at, resource: resource.clone(), code: code.clone(), correlation: None };
    let message = Some(failure.command()).filter(|it| !it.is_empty()).map(|it| format!(" Azure's message: `{it}`"));
    // A pool's tag is anyone's text, and has no place in a command.
    let pool = backoff.pool.split('#').next().unwrap_or_default();
    format!(
        "{} It was seen on {}. {remedy} {}{}",
        excerpt(&what),
        excerpt(resource),
        where_to_look(pool),
        message.unwrap_or_default()
    )
}

/// It is a topic for less long than a chat remembers, and so is told once.
pub fn of_billed(case: &Case) -> (String, String) {
    let vm = &case.resource;
    let line = format!(
        "{} in {} failed over an hour ago, and is billed, since it is not deallocated. The janitor keeps it. To stop it: `{}` {}",
        vm.label(),
        vm.group(),
        by_hand::deallocate(vm),
        where_to_look(vm.as_str())
    );
    (fingerprint(&format!("billed {}", vm.folded())), line)
}

fn where_to_look(id: &str) -> String {
    format!("See `vm-janitor explain '{id}'`, or {} .", portal_link(id))
}

pub fn message(topics: &Topics) -> String {
    let mut lines = vec!["vm-janitor needs a person.".to_owned()];
    for topic in topics.values().take(MOST_LINES) {
        if lines.len() == 1 || lines.concat().len() + topic.len() <= LONGEST {
            lines.push(topic.chars().take(LONGEST).collect());
        }
    }
    let more = topics.len() + 1 - lines.len();
    if more > 0 {
        lines.push(format!(
            "And {more} more: see `vm-janitor backoffs`, `vm-janitor cases --state blocked` and `vm-janitor scan`."
        ));
    }
    lines.join("\n")
}
