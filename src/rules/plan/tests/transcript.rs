//! What a step did, in a few words for each thing.

use crate::{
    model::{
        azure::ResourceId,
        case::{Action, Case, Decision},
        time::Time,
    },
    rules::plan::{Command, Need, Permit},
};

/// Each line is one of:
///
/// - `read vm, disk`: reads that run side by side;
/// - `signal`, `review`, `hand over`, `intend vm` or `save`: a command;
/// - `DELETE vm` or `DEALLOCATE 1 2`: a request;
/// - `vm wait paused`: a decision;
/// - `next 5` with the seconds to the next step, `blocked` or `closed`: how the step ended.
#[derive(Default)]
pub struct Transcript {
    /// Each with whether it is part of the outline.
    lines: Vec<(String, bool)>,
}

impl Transcript {
    pub fn all(&self) -> String {
        self.joined(|_| true)
    }

    /// The requests, the decisions on cleanup, and the end.
    pub fn outline(&self) -> String {
        self.joined(|(_, in_outline)| *in_outline)
    }

    pub fn reads(&self) -> String {
        self.joined(|(line, _)| line.starts_with("read "))
    }

    /// All that follows the first such line.
    #[track_caller]
    pub fn after(&self, line: &str) -> String {
        let Some(index) = self.lines.iter().position(|(other, _)| other == line) else {
            panic!("`{line}` is not in: {}", self.all());
        };
        Self { lines: self.lines[index + 1..].to_vec() }.all()
    }

    fn joined(&self, wanted: impl Fn(&&(String, bool)) -> bool) -> String {
        self.lines.iter().filter(wanted).map(|(line, _)| line.as_str()).collect::<Vec<_>>().join("; ")
    }

    pub fn note_reads(&mut self, needs: &[Need]) -> String {
        self.add(format!("read {}", needs.iter().map(name_of).collect::<Vec<_>>().join(", ")), false)
    }

    pub fn note_command(&mut self, command: &Command) -> String {
        let line = match command {
            Command::Signal(_) => "signal".into(),
            Command::Review(_) => "review".into(),
            Command::HandOver { .. } => "hand over".into(),
            Command::NoteRejections { .. } => "note rejections".into(),
            Command::Intend(intent) => format!("intend {}", names(intent.chosen.iter().map(|it| it.id()))),
            Command::Save { .. } => "save".into(),
            Command::Request { permit, .. } => request(permit),
        };
        self.add(line, matches!(command, Command::Request { .. }))
    }

    pub fn note_decision(&mut self, Decision { resource, outcome, reason, .. }: &Decision) {
        self.add(format!("{} {outcome} {reason}", resource.leaf()), !outcome.is_about_cause());
    }

    pub fn note_end(&mut self, case: &Case, now: Time) {
        let next = case.due.map(|due| format!("next {}", (due - now).num_seconds()));
        self.add(next.unwrap_or(case.state.to_string()), true);
    }

    fn add(&mut self, line: String, in_outline: bool) -> String {
        assert!(self.lines.len() < 500, "the step does not end: {}", self.all());
        self.lines.push((line.clone(), in_outline));
        line
    }
}

pub fn name_of(need: &Need) -> String {
    match need {
        Need::Machine(id) | Need::ScaleSet(id) | Need::Part(id) | Need::Run(id) => id.leaf().into(),
        Need::Protection { member, .. } => format!("protection of {}", member.leaf()),
        Need::Members(_) => "members".into(),
        Need::Recount(_) => "members again".into(),
        Need::InstanceNics(of) => format!("nics of {}", of.leaf()),
        Need::Group(_) => "group".into(),
        Need::Runs(_) => "runs".into(),
        Need::Poll { .. } => "operation".into(),
        Need::Nics(_) => "nics".into(),
        Need::NicsAtHand(_) => "nics at hand".into(),
        Need::Ages(_) => "ages".into(),
        Need::Log(_) => "log".into(),
        Need::Activity(..) => "activity".into(),
        Need::RunWrites(_) => "writes".into(),
        Need::NodePool(..) => "node pool".into(),
        Need::Rejections(_) => "rejections".into(),
        Need::Usages(_) => "usages".into(),
        Need::Sizes(_) => "sizes".into(),
        Need::Roster(_) => "roster".into(),
        Need::Backoffs => "backoffs".into(),
        Need::Turn(..) => "turn".into(),
    }
}

fn request(permit: &Permit) -> String {
    let verb = match permit.action() {
        Action::Delete if permit.force() => "FORCE-DELETE",
        Action::Delete => "DELETE",
        Action::Deallocate => "DEALLOCATE",
    };
    format!("{verb} {}", names(permit.approvals().iter().map(|it| it.resource())))
}

fn names<'a>(ids: impl Iterator<Item = &'a ResourceId>) -> String {
    ids.map(ResourceId::leaf).collect::<Vec<_>>().join(" ")
}
