//! Data goes to standard output and everything else to standard error. Outside text never steers the terminal.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};
use comfy_table::{Attribute, Cell, Color, ColumnConstraint, ContentArrangement, Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::setup::settings::variable;
pub use crate::model::text::inert;
use crate::{
    model::{case::Decision, text::inert_json},
    rules::review::time_format,
};

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints the value for programs, or what `for_people` makes of it. A reader that has left changes no exit code.
    pub fn show<T: Serialize>(self, value: &T, for_people: impl FnOnce(&T) -> String) -> Result<()> {
        let text = if self.json { inert_json(&serde_json::to_string_pretty(value)?) } else { for_people(value) };
        print(&text).or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })
    }
}

pub fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "{}", text.trim_end())?;
    Ok(out.flush()?)
}

pub fn remark(text: &str) {
    // With standard error closed, there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "{}", text.lines().map(inert).collect::<Vec<_>>().join("\n"));
}

/// Asks a person. Where there is none, only `--yes` will do.
pub fn confirm(question: &str, yes: bool) -> Result<bool> {
    if yes {
        return Ok(true);
    }
    ensure!(io::stdin().is_terminal(), "there is no terminal to ask in, so nothing was changed; --yes goes ahead");
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// In a terminal, the last column wraps and verdicts are coloured.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let coloured = variable("NO_COLOR").is_none();
    let cell = |text: &String| {
        let colour = match text.as_str() {
            "delete" | "gone" | "blocked" | "failed" | "refuted" => Some(Color::Red),
            "would-delete" | "wait" | "warning" | "open" => Some(Color::Yellow),
            "keep" | "ok" | "pass" | "confirmed" => Some(Color::Green),
            "signal" => Some(Color::Cyan),
            _ => None,
        };
        colour.filter(|_| coloured).into_iter().fold(Cell::new(inert(text)), Cell::fg)
    };
    let heading = |text| coloured.then_some(Attribute::Bold).into_iter().fold(Cell::new(text), Cell::add_attribute);
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_header(header.map(heading));
    table.add_rows(rows.into_iter().map(|row| row.each_ref().map(cell)));
    table.set_constraints(std::iter::repeat_n(ColumnConstraint::ContentWidth, N.saturating_sub(1)));
    table.trim_fmt()
}

/// On standard error, and only in a terminal.
pub fn progress_bar(doing: &str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(&format!("{{spinner}} {doing} {{wide_bar}} {{pos}}/{{len}}"))?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(std::time::Duration::from_millis(150));
    Ok(bar)
}

pub fn advance(bar: &ProgressBar, done: usize, all: usize) {
    bar.set_length(all as u64);
    bar.set_position(done as u64);
}

pub fn timeline(decisions: &[Decision]) -> String {
    let format = time_format(decisions, chrono::Utc::now());
    let row = |it: &Decision| {
        [
            it.at.format(format).to_string(),
            it.outcome.to_string(),
            it.resource.label(),
            format!("{} [{}]", it.sentence, it.reason),
        ]
    };
    table(["UTC", "DECISION", "RESOURCE", "WHY"], decisions.iter().map(row))
}

/// How a command ended, short of an error.
#[derive(Clone, Copy)]
pub enum Exit {
    Yes,
    No,
}

impl From<bool> for Exit {
    fn from(yes: bool) -> Self {
        if yes { Self::Yes } else { Self::No }
    }
}
