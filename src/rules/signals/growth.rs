//! "Why does this pool not grow?", in words: what holds it, the limit or setting behind that, and what to do.

use super::advice::{Choice, Obstacle};
use crate::model::signal::{Backoff, Class};

/// The first line of the answer, such as `go, but zone 2 is held`.
pub fn verdict(choice: &Choice) -> String {
    let mut held: Vec<_> = choice.backoffs.iter().map(part_that_is_held).collect();
    held.sort();
    held.dedup();
    let ends_last = choice.backoffs.iter().max_by_key(|backoff| backoff.until);
    match (choice.reason, ends_last) {
        (None, None) => "go: nothing is held".into(),
        (None, Some(_)) => {
            format!("go, but {} {} held", held.join(" and "), if held.len() == 1 { "is" } else { "are" })
        }
        (Some(Obstacle::Held), Some(backoff)) => {
            format!(
                "held until {} by {}",
                choice.until.unwrap_or(backoff.until).format("%FT%TZ"),
                limit_behind(backoff)
            )
        }
        (Some(Obstacle::NoQuota), _) => {
            "no-quota: its family's or its region's cores quota has no room for a machine".into()
        }
        (Some(Obstacle::NotOffered), _) => {
            "not-offered: Azure does not offer its size to this subscription there".into()
        }
        (Some(Obstacle::NotWatched | Obstacle::Held), _) => {
            "not-watched: no `[[scope]]` of the policy has its subscription".into()
        }
    }
}

fn part_that_is_held(backoff: &Backoff) -> String {
    let held = &backoff.applies_to;
    held.zone
        .as_ref()
        .map(|zone| format!("zone {zone}"))
        .or(held.size.clone())
        .or(held.family.clone())
        .unwrap_or(held.label())
}

fn limit_behind(backoff: &Backoff) -> String {
    let Backoff { class, code, .. } = backoff;
    match (class, backoff.figures()) {
        (Class::Frozen, _) if code == "stuck-deletes" => "the policy's `max_stuck_deletes`".into(),
        (Class::Frozen, _) => "the policy's `max_machines`".into(),
        (Class::Quota, Some(figures)) => format!("the quota for {} ({figures})", backoff.applies_to.label()),
        _ => format!("{code}, for as long as the policy's `[backoff.{class}]` says"),
    }
}

pub fn what_to_do(choice: &Choice) -> Vec<String> {
    let of_the_obstacle = match choice.reason {
        Some(Obstacle::NoQuota) => Some(remedy(Class::Quota)),
        Some(Obstacle::NotOffered) => Some(remedy(Class::SkuUnavailable)),
        Some(Obstacle::NotWatched) => Some("Add a scope for it to the policy."),
        None if choice.backoffs.is_empty() => {
            Some("If it still does not grow, look at its scheduler's own limits and backoff.")
        }
        Some(Obstacle::Held) | None => None,
    };
    let of_a_hold =
        |it: &Backoff| format!("{} To end the hold: vm-janitor backoffs clear {}", remedy(it.class), it.short_id());
    of_the_obstacle.map(str::to_owned).into_iter().chain(choice.backoffs.iter().map(of_a_hold)).collect()
}

fn remedy(class: Class) -> &'static str {
    match class {
        Class::Capacity => "Wait, or ask for another zone or size.",
        Class::Quota => "Ask Azure for more quota, or free some.",
        Class::SkuUnavailable => "Use another size or zone, or ask Azure to lift the restriction.",
        Class::Network => "Free addresses in its subnet, or mend its network.",
        Class::Provisioning => "Mend its image or its extensions.",
        Class::Config | Class::Other => "Read Azure's message, and mend the request.",
        Class::Permission => "Change the Azure Policy or the lock that forbids it.",
        Class::Throttled => "Have its scheduler make fewer calls.",
        Class::Frozen => "Remove its stuck machines, or raise the policy's limit.",
    }
}
