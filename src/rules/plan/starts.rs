//! A failed start is the only proof that a machine has worked, so it is forgotten only once that machine is gone.

use super::{
    draft::Draft,
    snapshot::{Snapshot, tried},
    task::{Planned, Task},
};
use crate::{
    model::{
        azure::{Kind, Machine, ResourceId},
        time::CLOCK_DOUBT,
    },
    rules::machine::life,
};

/// The tasks for the failed starts whose machines this step's read does not show.
pub fn to_forget(draft: &Draft<'_>) -> Vec<Task> {
    let named = draft.work.heard.start_failures.keys();
    let is_shown = |id: &ResourceId| draft.scene.machines.iter().any(|machine| could_be_of(draft, id, machine));
    named.filter(|id| !is_shown(id)).cloned().map(Task::ForgetStart).collect()
}

pub fn forget_if_gone(draft: &mut Draft<'_>, snapshot: &Snapshot, id: &ResourceId) -> Planned {
    // For a target that is gone, the event is a reason to doubt that our delete removed it.
    let is_a_target = draft.work.targets.iter().any(|target| target.id == *id);
    let is_gone = match id.kind() {
        Kind::ScaleSet | Kind::Part(_) | Kind::Deployment => draft.scene.set.is_none(),
        // A Flexible member whose name is a number, which cannot be read under that id.
        Kind::Instance if draft.scene.flexible_set().is_some() => false,
        // A list can miss a machine.
        Kind::Vm | Kind::Instance => {
            tried(snapshot.machine(id))?.is_ok_and(|read| read.is_none_or(|it| !could_be_of(draft, id, &it)))
        }
    };
    if is_gone && !is_a_target {
        draft.work.heard.start_failures.remove(id);
    }
    Ok(Vec::new())
}

fn could_be_of(draft: &Draft<'_>, named: &ResourceId, machine: &Machine) -> bool {
    let failed = draft.work.heard.start_failures.get(named);
    life::is_named_by(machine, named) && failed.is_some_and(|failed| !machine.was_created_after(*failed + CLOCK_DOUBT))
}
