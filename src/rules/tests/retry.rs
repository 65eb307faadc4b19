//! What a failed read leads to.

use super::fixtures::*;
use crate::{
    model::{
        azure::CloudError,
        case::{Trouble, Work},
        policy::Timing,
    },
    rules::retry::Reads,
};

/// The last word and the seconds to the next read, after a step with two such errors. `count` steps before it had trouble.
fn after(error: CloudError, since: i64, count: u32) -> (String, Option<i64>) {
    let (mut work, mut reads) = (Work::default(), Reads::Fine);
    work.schedule.trouble = Some(Trouble { since: at(since), count });
    for _ in 0..2 {
        reads.failed(&failed().id, &error, &mut work, &Timing::default(), now());
    }
    reads.end_step(&mut work);
    assert!(work.schedule.trouble.is_some());
    let word = work.last_word(&failed().id).unwrap();
    (format!("{} {}", word.outcome, word.reason), work.schedule.next_read.map(|next| (next - now()).num_seconds()))
}

#[test]
fn a_failed_read_is_tried_again_until_only_a_person_can_help() {
    let cut = || CloudError::Unavailable("cut".into());
    let forbidden = || CloudError::Refused { status: 403, code: "AuthorizationFailed".into(), retry_at: None };
    for (error, since, count, word, next) in [
        (CloudError::Slow, 0, 5, "wait retrying", Some(5)),
        (CloudError::Throttled { until: at(17) }, 0, 5, "wait throttled", Some(17)),
        (cut(), 0, 1, "wait retrying", Some(10)),
        (cut(), -86_399, 99, "wait retrying", Some(300)),
        (cut(), -86_400, 99, "blocked gave-up", None),
        (forbidden(), 0, 5, "wait retrying", Some(160)),
        (forbidden(), 0, 6, "blocked no-permission", None),
    ] {
        assert_eq!(after(error, since, count), (word.into(), next), "{since} {count}");
    }
}

#[test]
fn only_a_step_that_had_reads_to_make_ends_the_trouble() {
    let is_over = |next_read| {
        let mut work = Work::default();
        Reads::Fine.were_slow(&failed().id, &mut work, &Timing::default(), at(-5));
        work.schedule.next_read = Some(at(next_read));
        Reads::at_start(&work, now()).end_step(&mut work);
        work.schedule.trouble.is_none()
    };
    assert_eq!([0, 1].map(is_over), [true, false]);
}
