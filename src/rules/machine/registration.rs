//! Whether the rosters prove that a member never joined its cluster.

use chrono::TimeDelta;

use super::fleet::Fleet;
use crate::{
    model::{
        azure::{Machine, Provisioning},
        case::Reason,
        policy::Scope,
        pool::Roster,
        time::{Time, spoken},
    },
    rules::ruling::{Finding, Found, keep, pass},
};

const OLDEST: TimeDelta = TimeDelta::hours(2);
/// Azure's clock stamps the creation and ours the roster. In doubt, an entry is this machine's.
const ROSTER_DOUBT: TimeDelta = TimeDelta::minutes(1);

pub fn never_registered(machine: &Machine, fleet: &Fleet<'_>, scope: &Scope, now: Time) -> bool {
    scope.delete_unregistered && check(machine, fleet, scope, now).0 == Finding::Pass
}

/// How many may go this way in an hour.
pub fn hourly_cap(members: usize) -> u64 {
    (members as u64 / 10).max(1)
}

pub fn check(machine: &Machine, fleet: &Fleet<'_>, scope: &Scope, now: Time) -> Found {
    let unreliable = |why| keep(Reason::RosterUnreliable, why);
    let readable = !matches!(machine.state, Provisioning::Deleting | Provisioning::Unknown);
    let Some(created) = machine.created.filter(|_| readable) else {
        return keep(Reason::MissingFact, "Its age or state is unknown, or it is already being deleted.");
    };
    if machine.is_in_standby_pool() {
        return keep(Reason::NotFailed, "It waits in a standby pool, and is not meant to have joined.");
    }
    let Some(roster) = fleet.roster.filter(|roster| roster.is_current(now)) else {
        return unreliable("No roster of its pool has arrived in the last five minutes.");
    };
    if is_listed(machine, roster) {
        registered()
    } else if created <= roster.first {
        unreliable("It is older than the unbroken run of rosters, so it may have registered unseen.")
    } else if is_blind(roster, fleet.members) {
        unreliable("The last roster names no member, although the pool has established ones.")
    } else if roster.last - created < scope.register_within || now - created > OLDEST {
        let (age, least) = (spoken(now - created), spoken(scope.register_within));
        keep(
            Reason::OutsideRegistrationAge,
            format!("It is {age} old; only one missing from a roster at {least} to 2h goes."),
        )
    } else {
        pass(format!("No roster has named it in the {} since it was created.", spoken(roster.last - created)))
    }
}

/// For a member whose delete has begun: registering since is a sign of life, so the rosters must reach back to it.
pub fn still_unlisted(machine: &Machine, roster: Option<&Roster>) -> Found {
    match roster {
        Some(roster) if is_listed(machine, roster) => registered(),
        Some(roster) if machine.was_created_after(roster.first) => pass("No roster has named it since."),
        _ => keep(Reason::RosterUnreliable, "The run of rosters has broken since, so it may have registered unseen."),
    }
}

fn is_listed(machine: &Machine, roster: &Roster) -> bool {
    roster.last_listed(&machine.id).is_some_and(|listed| !machine.was_created_after(listed + ROSTER_DOUBT))
}

fn registered() -> Found {
    keep(Reason::Registered, "It has appeared in its pool's roster.")
}

/// An empty or foreign roster of a pool that has working members is the sender's fault, not theirs.
fn is_blind(roster: &Roster, members: &[Machine]) -> bool {
    let named_last = |member: &Machine| roster.last_listed(&member.id).is_some_and(|at| at >= roster.last);
    let established = |member: &Machine| {
        member.is_running() && (roster.last_listed(&member.id).is_some() || !member.was_created_after(roster.first))
    };
    !members.iter().any(named_last) && members.iter().any(established)
}
