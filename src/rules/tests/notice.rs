//! What a chat is told, and how often.

use super::{fixtures::*, table::backoff_for};
use crate::{
    model::signal::{Backoff, Fault},
    rules::signals::notice::{self, Board, Topics, Turn},
};

fn topics(count: usize, length: usize) -> Topics {
    (0..count).map(|number| (number.to_string(), "a".repeat(length))).collect()
}

#[test]
fn a_topic_is_told_once_a_day_and_messages_are_a_minute_apart() {
    let (mut board, one) = (Board::default(), topics(1, 9));
    assert_eq!(board.claim(&one, now()), Turn::Say(one.clone()));
    let must_wait = |board: &Board, when| board.clone().claim(&one, at(when)) == Turn::NotBefore(at(60));
    assert_eq!([-11, -10, 59, 60].map(|when| must_wait(&board, when)), [false, true, true, false]);
    board.release();
    assert!(!must_wait(&board, 0));

    board.note_told(&one, now());
    board.note_told(&Topics::new(), at(86_399));
    assert_eq!([86_399, 86_400].map(|when| board.claim(&one, at(when))), [Turn::NothingNew, Turn::Say(one)]);
}

#[test]
fn a_message_has_what_fits_and_counts_the_rest() {
    let rest = |count, length| {
        let message = notice::message(&topics(count, length));
        assert!(message.len() < 4000);
        message.split_once("And ").map(|(_, rest)| rest[..1].to_owned())
    };
    assert_eq!([rest(5, 9), rest(7, 9)], [None, text("2")]);
    assert_eq!([rest(1, 9000), rest(2, 1787), rest(2, 1788)], [None, None, text("1")]);
}

#[test]
fn each_class_of_hold_has_its_own_remedy() {
    for (fault, remedy) in [
        (Fault::FamilyQuota, "the limit is 1000"),
        (Fault::OtherQuota, "more quota."),
        (Fault::Forbidden, "policy or a lock"),
        (Fault::ZonalStockOut, "another size or zone"),
        (Fault::Guest, "None of its new machines works"),
        (Fault::Config, "Mend the request"),
    ] {
        let hold = Backoff { needs_person: true, resource: failed().id.to_string(), ..backoff_for(fault) };
        let message = notice::message(&notice::topics(&[hold], &[]));
        assert!(message.contains(remedy) && message.contains("--start-time 2027-01-15T07:00:00Z"), "{message}");
    }
}
