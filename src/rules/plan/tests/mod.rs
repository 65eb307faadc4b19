//! The planner, with [`harness::World`] playing Azure and the engine.

mod harness;
mod last_moment;
mod progress;
mod replies;
mod sets;
mod transcript;
