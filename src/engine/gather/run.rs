//! Reads the modules of a failed run that lie between its machines and their parts.

use super::reader::Reader;
use crate::{
    model::azure::{CloudResult, ResourceId, Run, RunWrite},
    rules::deployment::modules::Flattened,
};

/// `None` if it has no such module.
pub async fn with_modules(
    reader: &Reader<'_>,
    deployment: &ResourceId,
    run: &Run,
    writes: &[RunWrite],
) -> CloudResult<Option<Flattened>> {
    let (mut flattened, mut has_any) = (Flattened::new(run.clone(), writes.to_vec()), false);
    loop {
        let modules = flattened.next_modules(deployment);
        if modules.is_empty() {
            return Ok(has_any.then_some(flattened));
        }
        for module in modules {
            if let (_, Some(its_run)) = reader.run(&module).await? {
                let its_writes = reader.run_writes(&module, &its_run).await?;
                has_any |= flattened.inline(&module, &its_run, its_writes);
            }
        }
    }
}
