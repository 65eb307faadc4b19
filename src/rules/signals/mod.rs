//! What does this failure mean? From Azure's error to a backoff, and from the backoffs to an answer.

pub mod advice;
pub mod announcement;
pub mod backoff;
pub mod causes;
pub mod classify;
mod families;
pub mod freeze;
pub mod growth;
pub mod lookup;
pub mod notice;
pub mod pool_review;
pub mod printed;
pub mod question;
pub mod quota;
pub mod recent;
pub mod report;
pub mod shown;
pub mod streak;
pub mod table;
