//! The policy that `scan` offers to start from.

use std::{
    collections::BTreeMap,
    fmt::{self, Write},
};

use strum::IntoEnumIterator;

use crate::{
    engine::Finding,
    model::{
        azure::ScopePath,
        policy::{Scope, file::Preset},
    },
    rules::ruling::guards::{is_aks_group, missing_owner_tag},
};

/// A scope for each path that was scanned, and one for each group in it whose findings call for a preset.
pub fn write(paths: &[ScopePath], findings: &[Finding], in_sandbox: bool) -> Result<String, fmt::Error> {
    let mut by_group: BTreeMap<String, (ScopePath, Vec<&Finding>)> = BTreeMap::new();
    for finding in findings {
        let group = finding.judged.resource.group_path();
        by_group.entry(group.folded()).or_insert((group, Vec::new())).1.push(finding);
    }
    let mut text = String::from("# A starter policy. It deletes nothing until a mode is \"delete\".\n");
    for path in paths {
        let own = by_group.remove(&path.folded()).map(|(_, findings)| findings);
        write_scope(&mut text, path, &own.unwrap_or_default(), in_sandbox)?;
        for (group, findings) in by_group.values().filter(|(group, _)| path.covers(group)) {
            if preset_of(findings).is_some() || findings.iter().any(is_of_aks) {
                write_scope(&mut text, group, findings, in_sandbox)?;
            }
        }
    }
    #[cfg(feature = "sandbox")]
    if in_sandbox {
        writeln!(text, "\n{}sweep_every = \"10s\"", crate::sandbox::stories::QUICK_TIMING)?;
    }
    Ok(text)
}

fn write_scope(text: &mut String, path: &ScopePath, findings: &[&Finding], in_sandbox: bool) -> fmt::Result {
    writeln!(text, "\n[[scope]]\npath = \"{path}\"\nmode = \"report\"")?;
    writeln!(text, "trace_parts = true  # also what templates and other creators made for a failed VM")?;
    let preset = preset_of(findings);
    match preset {
        Some((preset, count)) => writeln!(text, "preset = \"{preset}\"  # {count} of the findings have its tags")?,
        None => writeln!(text, "any_owner = true  # or narrow it: owner_tags = {{ team = \"ci\" }}")?,
    }
    if preset.is_none_or(|(preset, _)| preset != Preset::Aks) && findings.iter().any(is_of_aks) {
        writeln!(text, "# AKS manages some of these. For its node pools, use preset = \"aks\".")?;
        writeln!(text, "# allow_aks_managed = true  # for the rest; AKS does not support changes from outside")?;
    }
    if in_sandbox {
        writeln!(text, "# The sandbox is quick, so these waits are short. Leave them out for Azure.")?;
        #[cfg(feature = "sandbox")]
        text.push_str(crate::sandbox::stories::QUICK_SCOPE);
    }
    Ok(())
}

/// The preset whose owner tags most of the findings have, and how many do.
fn preset_of(findings: &[&Finding]) -> Option<(Preset, usize)> {
    let owned = |preset: Preset| {
        let scope = preset.over(Scope::default());
        let has_its_tags = |tags| !scope.owner_tags.is_empty() && missing_owner_tag(tags, &scope).is_none();
        (preset, findings.iter().filter(|finding| has_its_tags(&finding.tags)).count())
    };
    Preset::iter().map(owned).filter(|(_, count)| *count > 0).max_by_key(|(_, count)| *count)
}

fn is_of_aks(finding: &&Finding) -> bool {
    is_aks_group(finding.judged.resource.group()) || finding.tags.matching("aks-managed-*").next().is_some()
}
