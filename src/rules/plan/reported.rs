//! A creator's report proves nothing. If no event follows it, only the Activity Log can say that the write failed.

use super::{
    draft::Draft,
    snapshot::{Known, Snapshot, tried},
};
use crate::{
    model::{
        case::{Heard, Outcome, Reason},
        signal::Logged,
    },
    rules::{delays, signals::report},
};

/// For a VM that does not exist. Takes a failed write that the log has as if its event had come.
pub fn confirm(draft: &mut Draft<'_>, snapshot: &Snapshot) -> Known<()> {
    let Some(reported) = report::unconfirmed(&draft.work, draft.now) else { return Ok(()) };
    let (vm, timing) = (draft.resource.clone(), draft.timing());
    let log = tried(snapshot.log(vm.group_path()))?.ok();
    let writes = log.iter().flat_map(|log| &log.value).filter(|entry: &&Logged| entry.is_write && entry.resource == vm);
    let failed = writes.filter_map(|entry| entry.at).filter(|at| report::could_be_of(reported, *at)).max();
    if failed.is_some() {
        draft.work.heard.absorb(Heard { first_failure: failed, last_failure: failed, ..Heard::default() });
    } else if draft.now < reported + timing.cause_timeout {
        draft.read_again(draft.now + delays::retry_after_waiting(timing, draft.now - reported));
    } else {
        draft.note(
            &vm,
            Outcome::Keep,
            Reason::Unconfirmed,
            "Azure has no failure of it, so the report deletes nothing.",
        );
    }
    Ok(())
}
