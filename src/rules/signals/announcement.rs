//! A change that is wanted of one key's backoff. The outbox applies it to whatever the key's last backoff is by then.

use super::{backoff, freeze, streak::Streak};
use crate::model::{
    case::{Outcome, Reason},
    policy::Policy,
    pool::PoolId,
    signal::{Backoff, Change, Evidence},
    time::Time,
};

#[derive(Clone, Debug)]
pub enum Announcement {
    /// A failure calls for this first backoff, or for a longer one if the key has had one lately.
    Strike(Box<Backoff>),
    /// A machine of the kind that it holds was created then.
    Disprove {
        key: String,
        created: Time,
    },
    /// A person ends it, or its quota has room again. The latter is only about the backoff for the failure of then.
    Lift {
        key: String,
        failed_at: Option<Time>,
    },
    /// The hold has lasted, with no success between its strikes.
    NeedsPerson {
        key: String,
    },
    Freeze {
        pool: PoolId,
        code: &'static str,
    },
    Thaw {
        pool: PoolId,
    },
    /// Nothing changes, but what is pending for the key is sent.
    Resend {
        key: String,
    },
}

/// What came of an announcement.
#[derive(Clone, Debug)]
pub struct Announced {
    pub announcement: Announcement,
    /// The key's backoff now.
    pub backoff: Option<Backoff>,
    pub streak: Streak,
    /// Whether this announcement changed the backoff.
    pub news: bool,
    /// Whether all of the key's signals have reached every sink.
    pub delivered: bool,
}

impl Announcement {
    pub fn key(&self) -> String {
        match self {
            Self::Strike(proposed) => proposed.key.clone(),
            Self::Disprove { key, .. } | Self::Lift { key, .. } | Self::NeedsPerson { key } | Self::Resend { key } => {
                key.clone()
            }
            Self::Freeze { pool, .. } | Self::Thaw { pool } => freeze::key(pool),
        }
    }

    /// The backoff that follows `earlier`, or `None` if this is no news.
    pub fn apply(
        &self,
        earlier: Option<&Backoff>,
        streak: &mut Streak,
        policy: &Policy,
        now: Time,
    ) -> Option<(Change, Backoff)> {
        match self {
            Self::Strike(proposed) => Some((Change::Set, strike(earlier, streak, proposed, policy)?)),
            Self::Disprove { created, .. } => {
                let disproved = earlier.filter(|it| backoff::is_disproved(it, *created) && streak.is_over_by(*created));
                let cleared = backoff::clear(disproved?, now)?;
                streak.disproved = Some(*created);
                Some((Change::Cleared, cleared))
            }
            Self::NeedsPerson { .. } => {
                let lasting = earlier.filter(|earlier| !earlier.needs_person && now < earlier.until)?;
                Some((Change::Set, Backoff { sequence: lasting.sequence + 1, needs_person: true, ..lasting.clone() }))
            }
            Self::Lift { failed_at, .. } => {
                let meant = earlier.filter(|earlier| failed_at.is_none_or(|at| at == earlier.failed_at))?;
                Some((Change::Cleared, backoff::clear(meant, now)?))
            }
            Self::Freeze { pool, code } => Some((Change::Set, freeze::impose(earlier, pool, code, policy, now)?)),
            Self::Thaw { .. } => Some((Change::Cleared, backoff::clear(earlier?, now)?)),
            Self::Resend { .. } => None,
        }
    }
}

fn strike(earlier: Option<&Backoff>, streak: &mut Streak, proposed: &Backoff, policy: &Policy) -> Option<Backoff> {
    let earlier =
        earlier.map(|earlier| Backoff { until: streak.disproved.unwrap_or(earlier.until), ..earlier.clone() });
    let next = backoff::strike(earlier.as_ref(), proposed, policy);
    match next.as_ref().filter(|next| earlier.is_none_or(|earlier| earlier.since != next.since)) {
        Some(begun) => streak.note_strike(begun),
        None => streak.note_repeat(proposed),
    }
    next
}

impl Announced {
    /// What a case or the log says of it, if anything.
    pub fn decision(&self, now: Time) -> Option<(Outcome, Reason, String)> {
        let backoff = self.backoff.as_ref()?;
        let Backoff { class, code, evidence, .. } = backoff;
        let (what, until) = (backoff.applies_to.label(), backoff.until.format("%FT%TZ"));
        match self.announcement {
            Announcement::Strike(_) | Announcement::NeedsPerson { .. } | Announcement::Freeze { .. } => {
                let source = if *evidence == Evidence::Report { "its creator".into() } else { evidence.to_string() };
                let person = if backoff.needs_person { " It needs a person." } else { "" };
                let sentence = format!("{class} backoff ({code}, from {source}): {what}, until {until}.{person}");
                match self.news {
                    true => Some((Outcome::Signal, Reason::BackoffSet, sentence)),
                    false => (now < backoff.until).then_some((Outcome::NoSignal, Reason::AlreadyHeld, sentence)),
                }
            }
            Announcement::Disprove { .. } | Announcement::Lift { .. } | Announcement::Thaw { .. } => {
                let sentence = format!("{class} backoff cleared at {until}: {what}.");
                self.news.then_some((Outcome::Signal, Reason::BackoffCleared, sentence))
            }
            Announcement::Resend { .. } => None,
        }
    }
}
