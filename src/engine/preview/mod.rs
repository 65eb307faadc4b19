//! Verdicts for a person who asks: the same reads and rules as a step's, with nothing saved and nothing sent.

mod any_part;
mod explain;
mod findings;
mod inspection;
mod names;
mod scan;

pub use self::{
    explain::Explainer,
    findings::{Finding, Judged, Scan, Thing, Totals, What},
    scan::Scanner,
};
