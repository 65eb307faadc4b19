//! The release binary against the sandbox, with the default policy's waits. `cargo bench -- <word>` picks rows.
//! It reads CPU time and memory from `/proc`, so it needs Linux.

#![allow(clippy::unwrap_used, reason = "a benchmark should stop at anything unexpected")]

#[expect(dead_code, reason = "the tests use the rest of it")]
#[path = "../../tests/blackbox/rig.rs"]
mod rig;

#[path = "../../tests/blackbox/azurite.rs"]
mod azurite;

mod bench;
mod growth;
mod instant;
mod slow;
mod stored;

const ROWS: [&str; 20] = [
    "start-up",
    "intake",
    "latency",
    "history",
    "choose",
    "scale-set",
    "backlog",
    "storm-750",
    "storm-7500",
    "slow-storm",
    "slow-storm-8",
    "hanging-storm",
    "flexible-delete",
    "flexible-report",
    "sweep",
    "estate",
    "tenfold",
    "azurite",
    "nics-2000",
    "nics-20000",
];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for row in ROWS.into_iter().filter(|row| words.is_empty() || words.iter().any(|word| word == row)) {
        let result = match row {
            "start-up" => instant::start_up(),
            "intake" => instant::intake().await,
            "latency" => instant::latency().await,
            "history" => instant::history().await,
            "choose" => instant::choose().await,
            "scale-set" => instant::scale_set().await,
            "backlog" => instant::backlog().await,
            "storm-750" => instant::storm(750, true).await,
            "storm-7500" => instant::storm(7500, false).await,
            "slow-storm" => slow::storm(1, false).await,
            "slow-storm-8" => slow::storm(8, false).await,
            "hanging-storm" => slow::storm(1, true).await,
            "flexible-delete" => slow::flexible("delete").await,
            "flexible-report" => slow::flexible("report").await,
            "sweep" => slow::sweep().await,
            "estate" => growth::audit_and_clean().await,
            "tenfold" => growth::tenfold().await,
            "azurite" => stored::on_azure_storage().await,
            "nics-2000" => slow::large_group(2000).await,
            _ => slow::large_group(20_000).await,
        };
        println!("{result}");
    }
}
