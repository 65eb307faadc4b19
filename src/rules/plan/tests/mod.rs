//! The planner, with [`harness::World`] playing Azure and the engine.

mod cause;
mod evidence;
mod harness;
mod inquiry;
mod last_moment;
mod load;
mod machines;
mod names;
mod parts;
mod preview;
mod progress;
mod replies;
mod sets;
mod snapshot;
mod steps;
mod templates;
mod transcript;
