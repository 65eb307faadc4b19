//! Every decision, as a function of observations and the time. Nothing here has I/O, a clock or async.
//!
//! [`eligibility`] says whether something may go, [`signals`] what a failure means, and [`plan`] what to do next.

pub mod attempt;
pub mod backtest;
pub mod budget;
pub mod chores;
pub mod clean;
pub mod delays;
pub mod discovery;
pub mod interest;
pub mod lineage;
pub mod liveness;
pub mod machine;
pub mod pace;
pub mod part;
pub mod plan;
pub mod review;
pub mod ruling;
pub mod seating;
pub mod signals;
#[cfg(test)]
pub mod tests;
pub mod warnings;
