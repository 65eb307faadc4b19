//! `replay`: saved events, posted to a running janitor.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde::Serialize;
use serde_json::Value;

use super::{
    cases,
    client::Client,
    exports::{self, Export},
};
use crate::{
    cli::{
        output::{Exit, Output, remark, table},
        setup::settings::Settings,
    },
    http::{
        LARGEST_BODY, MOST_CONTAINERS, count_containers, events,
        views::{self, CaseView, Intake},
    },
    model::case::State,
};

const BATCH_EVENTS: usize = 500;

/// Post saved events to a running janitor
#[derive(clap::Args)]
#[command(after_help = "It reads events and dead-letter blobs, and the Activity Log as JSON: from the Azure CLI,
PowerShell, Log Analytics or a diagnostic setting (PT1H.json).

Examples:
  vm-janitor replay --sandbox --wait examples/events
  az monitor activity-log list -g fleet --status Failed --offset 6h --max-events 100000 | vm-janitor replay -")]
pub struct Replay {
    /// Files, folders of .json, .jsonl and .ndjson files, or - for standard input
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// Follow the cases until none is open
    #[arg(long)]
    wait: bool,
    /// How long to follow them
    #[arg(long, default_value = "1h", value_parser = humantime::parse_duration, requires = "wait")]
    timeout: Duration,
}

#[derive(Default, Serialize)]
struct Replayed {
    accepted: usize,
    ignored: usize,
    rejected: Vec<Remark>,
    notes: Vec<Remark>,
    cases: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended: Option<Vec<CaseView>>,
}

#[derive(Serialize)]
struct Remark {
    file: String,
    /// `None` for what could not be read as an event at all.
    index: Option<usize>,
    reason: String,
}

impl Replay {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let (client, mut replayed, mut files) = (Client::new(settings)?, Replayed::default(), Vec::new());
        for input in &self.inputs {
            let before = files.len();
            gather(input, &mut files).with_context(|| format!("cannot read {}", input.display()))?;
            ensure!(files.len() > before, "{} holds no .json, .jsonl or .ndjson file", input.display());
        }
        for file in files {
            let name = file.display().to_string();
            match read(&file) {
                Ok(Export { events, faults }) => {
                    replayed.rejected.extend(faults.into_iter().map(|reason| Remark {
                        file: name.clone(),
                        index: None,
                        reason,
                    }));
                    replayed.post(&client, &name, &events).await?;
                }
                Err(why) => replayed.rejected.push(Remark { file: name, index: None, reason: why.to_string() }),
            }
        }
        if self.wait {
            remark(&format!("Following the cases: {}.", replayed.cases.len()));
            let ids: Vec<_> = replayed.cases.iter().cloned().collect();
            let ended = await_cases(&client, &ids, self.timeout).await?;
            replayed.ended = Some(ended.context(
                "the events were delivered, but some cases are still open; see `vm-janitor cases --state open`",
            )?);
        }
        out.show(&replayed, Replayed::tell)?;
        Ok((replayed.rejected.is_empty() && replayed.ended.iter().flatten().all(|case| case.state == State::Closed))
            .into())
    }
}

impl Replayed {
    async fn post(&mut self, client: &Client, file: &str, events: &[Value]) -> Result<()> {
        let remark =
            |index, reason: &str| Remark { file: file.to_owned(), index: Some(index), reason: reason.to_owned() };
        let mut batches = Vec::<Vec<(usize, &Value)>>::new();
        let (mut bytes_left, mut containers_left) = (0, 0);
        for (index, event) in events.iter().enumerate() {
            let text = event.to_string();
            let (size, containers) = (text.len() + 2, count_containers(text.as_bytes()) + 1);
            let fits = size <= bytes_left && containers <= containers_left;
            if size > LARGEST_BODY || containers > MOST_CONTAINERS {
                self.rejected.push(remark(index, "it is over the limit of 2 MiB, or of 50,000 objects and arrays"));
            } else if events::validation_code(event).is_some() {
                self.notes.push(remark(index, "it is a handshake"));
            } else if let Some(batch) = batches.last_mut().filter(|batch| batch.len() < BATCH_EVENTS && fits) {
                batch.push((index, event));
                bytes_left -= size;
                containers_left -= containers;
            } else {
                batches.push(vec![(index, event)]);
                bytes_left = LARGEST_BODY - size;
                containers_left = MOST_CONTAINERS - containers;
            }
        }
        for batch in batches {
            let (indexes, body): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            let intake: Intake = client.send(client.request(Method::POST, "events").json(&body)).await?;
            let in_file = |it: &views::Remark| remark(indexes.get(it.index).copied().unwrap_or(it.index), &it.reason);
            self.accepted += intake.accepted;
            self.rejected.extend(intake.rejected.iter().map(in_file));
            self.notes.extend(intake.notes.iter().map(in_file));
            self.cases.extend(intake.cases);
        }
        self.ignored = self.notes.len();
        Ok(())
    }

    fn tell(&self) -> String {
        let mut text = format!(
            "{} accepted, {} ignored, {} rejected; cases: {}",
            self.accepted,
            self.ignored,
            self.rejected.len(),
            self.cases.len()
        );
        let mut reasons = BTreeMap::<_, usize>::new();
        self.notes.iter().for_each(|note| *reasons.entry(&note.reason).or_default() += 1);
        let ignored = reasons.into_iter().map(|(reason, count)| ["ignored".into(), count.to_string(), reason.clone()]);
        let place =
            |it: &Remark| format!("{}{}", it.file, it.index.map(|index| format!(" [{index}]")).unwrap_or_default());
        let rows: Vec<_> =
            ignored.chain(self.rejected.iter().map(|it| ["rejected".into(), place(it), it.reason.clone()])).collect();
        let tables = [
            (!rows.is_empty()).then(|| table(["RESULT", "EVENTS", "WHY"], rows)),
            self.ended.as_deref().map(cases::listed),
        ];
        text.extend(tables.into_iter().flatten().map(|table| format!("\n\n{table}")));
        text
    }
}

/// A named file is read whatever it is called; in a folder, only those that look like exports are.
fn gather(path: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    if path == Path::new("-") || !path.metadata()?.is_dir() {
        files.push(path.to_owned());
        return Ok(());
    }
    let mut entries: Vec<_> = path.read_dir()?.collect::<Result<_, _>>()?;
    entries.sort_by_key(std::fs::DirEntry::path);
    for entry in entries {
        let extension = entry.path().extension().map(|extension| extension.to_string_lossy().to_lowercase());
        if entry.file_type()?.is_dir()
            || matches!(extension.as_deref(), Some("json" | "jsonl" | "ndjson" | "csv" | "avro"))
        {
            gather(&entry.path(), files)?;
        }
    }
    Ok(())
}

fn read(file: &Path) -> Result<Export> {
    let mut bytes = Vec::new();
    if file == Path::new("-") {
        std::io::stdin().read_to_end(&mut bytes)
    } else {
        std::fs::File::open(file)?.read_to_end(&mut bytes)
    }?;
    exports::read(&bytes)
}

/// The cases and those that they led to, once none is open, or `None` if that takes too long.
pub async fn await_cases(client: &Client, ids: &[String], patience: Duration) -> Result<Option<Vec<CaseView>>> {
    let follow = async {
        let (mut ended, mut pause) = (Vec::new(), Duration::from_millis(100));
        let (mut ids, mut known) = (ids.to_vec(), ids.iter().cloned().collect::<BTreeSet<_>>());
        while let Some(id) = ids.get(ended.len()) {
            let case: CaseView = client.get(&format!("cases/{id}"), &[]).await?;
            if case.state == State::Open {
                tokio::time::sleep(pause).await;
                pause = pause.mul_f32(1.1).min(Duration::from_secs(5));
            } else {
                ids.extend(case.related.iter().filter(|id| known.insert(id.to_string())).cloned());
                ended.push(case);
            }
        }
        Ok(ended)
    };
    tokio::time::timeout(patience, follow).await.ok().transpose()
}
