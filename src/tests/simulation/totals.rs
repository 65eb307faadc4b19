//! Whether the ledger, and the list of what would be deleted, agree with the world.

use std::collections::BTreeSet;

use super::records::{self, Promises};
use crate::{sandbox::Resource, tests::support::memory::Memory};

fn stored<T>(memory: &Memory, prefix: &str, read: fn(&[u8]) -> T) -> Vec<T> {
    let stored = memory.stored.lock().unwrap();
    stored.records.iter().filter(|(key, _)| key.starts_with(prefix)).map(|(_, (bytes, _))| read(bytes)).collect()
}

/// `asked_for` has the uids of all that the janitor's requests named, or would take along.
pub fn faults_of_the_ledger(memory: &Memory, asked_for: &BTreeSet<String>, worked: &BTreeSet<String>) -> Vec<String> {
    let (entries, world) = (stored(memory, "ledger/", records::entry), memory.world.lock().unwrap());
    let (mut faults, mut entered) = (Vec::new(), BTreeSet::new());
    for entry in entries {
        let (id, uid) = (&entry.resource, entry.identity.unwrap_or_default());
        if world.get(id).is_some_and(|it| it.uid == uid) {
            faults.push(format!("{id} is in the ledger, and still exists"));
        }
        if entry.confirmed && !asked_for.contains(&uid) {
            faults.push(format!("{id} is in the ledger as confirmed, and no request named it"));
        }
        if !entered.insert(uid) {
            faults.push(format!("{id} is in the ledger twice"));
        }
    }
    // AKS can delete a node that has recovered, a minute after a request whose answer was lost.
    let was_let_go = |it: &&Resource| it.id.contains("/MC_") && worked.contains(&it.uid);
    let missing = world.deleted.iter().filter(|it| !entered.contains(&it.uid) && !was_let_go(it));
    faults.extend(missing.map(|it| format!("{} went, and is not in the ledger", it.id)));
    faults
}

/// What is said to be kept only by report mode, although it is gone, or is said so by two cases.
pub fn false_promises(memory: &Memory) -> Vec<String> {
    let (cases, world) = (stored(memory, "cases/", records::work::<Promises>), memory.world.lock().unwrap());
    let mut promised = BTreeSet::new();
    let mut is_false = |id: &String| world.get(id).is_none() || !promised.insert(id.to_lowercase());
    let ids = cases.into_iter().flat_map(|case| case.promises.into_keys());
    ids.filter(|id| is_false(id)).map(|id| format!("{id} would be deleted, but is gone or is counted twice")).collect()
}
