//! Logs: readable in a terminal, JSON elsewhere.

use std::io::{self, IsTerminal, Write, stderr, stdout};

use tracing::Level;
use tracing_subscriber::{
    EnvFilter, Layer,
    filter::filter_fn,
    fmt::{self, format::debug_fn, time::ChronoLocal, writer::BoxMakeWriter},
    prelude::*,
};

use super::settings::{host_port, variable};
use crate::model::text::{inert, inert_json};

/// Each write is one whole line of JSON.
struct InertJson<W>(W);

impl<W: Write> Write for InertJson<W> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.write_all(inert_json(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// `by_default` is a filter as `RUST_LOG` has it.
pub fn start(by_default: &str) {
    let wanted = EnvFilter::new(variable("RUST_LOG").unwrap_or_else(|| by_default.into()));
    // Libraries log tokens and signed URLs when asked for detail, so no RUST_LOG can ask them.
    // The Kubernetes client's errors can quote credentials too, and the agent reports each of them itself.
    let safe = filter_fn(|event| {
        event.target().starts_with("vm_janitor")
            || (*event.level() == Level::ERROR && !event.target().starts_with("kube"))
    });
    // The Functions host takes every line of standard error for an error.
    let (writer, terminal) = match host_port() {
        Some(_) => (BoxMakeWriter::new(|| InertJson(stdout())), false),
        None if stderr().is_terminal() => (BoxMakeWriter::new(stderr), true),
        None => (BoxMakeWriter::new(|| InertJson(stderr())), false),
    };
    let inert_fields = debug_fn(|line, field, value| match field.name() {
        "message" => write!(line, "{}", inert(&format!("{value:?}"))),
        name => write!(line, "{name}={}", inert(&format!("{value:?}"))),
    });
    let lines = fmt::layer().with_writer(writer);
    let lines = match terminal {
        true => lines
            .fmt_fields(inert_fields.delimited(" "))
            .with_target(false)
            .with_timer(ChronoLocal::new("%H:%M:%S".into()))
            .with_ansi(variable("NO_COLOR").is_none())
            .boxed(),
        false => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    tracing_subscriber::registry().with(lines.with_filter(safe).with_filter(wanted)).init();
}
