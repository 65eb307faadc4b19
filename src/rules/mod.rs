//! Every decision, as a function of observations and the time. Nothing here has I/O, a clock or async.
//!
//! [`machine`] and [`part`] say whether something may go and what comes next for it, [`removal`] how a delete goes,
//! and [`signals`] what a failure means.

pub mod attempt;
pub mod backtest;
pub mod budget;
pub mod by_hand;
pub mod chores;
pub mod clean;
pub mod delays;
pub mod deployment;
pub mod discovery;
pub mod intent;
pub mod interest;
pub mod liveness;
pub mod machine;
pub mod notes;
pub mod pace;
pub mod part;
pub mod prices;
pub mod promises;
pub mod removal;
pub mod retry;
pub mod review;
pub mod ruling;
pub mod schedule;
pub mod seating;
pub mod signals;
#[cfg(test)]
pub mod tests;
pub mod warnings;
