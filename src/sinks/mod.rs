//! Where signals and messages for people are sent: each implements [`Sink`](crate::ports::Sink) or [`Chat`](crate::ports::Chat).

mod chat;
mod hook;
mod queue;
mod webhook;

pub use self::{
    chat::{ChatHook, slack, teams},
    hook::Hook,
    queue::{Encoding, QueueSink},
    webhook::Webhook,
};
