//! The places that signals are sent to. Each is one file, which implements [`Sink`](crate::ports::Sink).

mod queue;

pub use queue::{Encoding, QueueSink};
