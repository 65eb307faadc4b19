//! `signals`: the first signal queue, one CloudEvent a line.

use anyhow::Result;
use chrono::TimeDelta;

use super::{
    output::{Exit, inert, print},
    setup::{
        assemble::{Purpose, State},
        settings::Settings,
        stop::stop_on_signal,
    },
};
use crate::model::{
    signal::unwrap_message,
    text::{decode_text, inert_json},
};

/// Take the waiting messages off the first signal queue, and print one CloudEvent a line
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  vm-janitor signals --sandbox --peek\n  vm-janitor signals --follow | jq .data.appliesTo"
)]
pub struct Signals {
    /// Leave them on the queue (Azure Storage shows the first 32)
    #[arg(long)]
    peek: bool,
    /// Keep going until interrupted
    #[arg(long)]
    follow: bool,
}

impl Signals {
    pub async fn run(self, settings: &Settings) -> Result<Exit> {
        let purpose = if self.follow { Purpose::Run } else { Purpose::Look };
        let (queues, queue) = (State::open(settings, purpose)?.queues, settings.signal_queues()?.swap_remove(0));
        let show = |message: &str| print(&inert(&inert_json(&decode_text(&unwrap_message(message)))));
        let (stop, mut shown) = (stop_on_signal()?, Vec::new());
        while !stop.is_cancelled() {
            if self.peek {
                let waiting = queues.peek(&queue).await?;
                waiting.iter().filter(|message| !shown.contains(*message)).try_for_each(|message| show(message))?;
                shown = waiting;
            } else {
                let taken = queues.receive(&queue, 32, TimeDelta::seconds(30)).await?;
                for message in &taken {
                    // Printed first, so that a closed pipe loses nothing.
                    show(&message.text)?;
                    queues.acknowledge(&queue, message).await?;
                }
                if !taken.is_empty() {
                    continue;
                }
            }
            if !self.follow {
                break;
            }
            queues.idle().await;
        }
        Ok(Exit::Yes)
    }
}
