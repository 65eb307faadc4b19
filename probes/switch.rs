//! What `probes/mutants` adds to its copy of the crate.

use std::{cell::RefCell, collections::HashSet, env, fs::File, io::Write, sync::LazyLock};

static MUTANT: LazyLock<usize> = LazyLock::new(|| env::var("MUTANT").map_or(usize::MAX, |it| it.parse().unwrap()));
/// A list of the functions that a test reaches.
static REACHED: LazyLock<Option<File>> =
    LazyLock::new(|| Some(File::options().append(true).open(env::var("REACHED").ok()?).unwrap()));

thread_local! {
    static LISTED: RefCell<HashSet<*const u8>> = RefCell::default();
}

/// The number of the mutant that is switched on. Each function that has mutants begins by asking.
pub fn chosen(function: &'static str) -> usize {
    if let Some(mut list) = REACHED.as_ref()
        && LISTED.with_borrow_mut(|listed| listed.insert(function.as_ptr()))
    {
        list.write_all(format!("{function}\n").as_bytes()).unwrap();
    }
    *MUTANT
}
