//! One story a test: what happens in the subscription, and what the janitor does about it.

mod aks;
mod asking;
mod backoffs;
mod causes;
mod clean;
mod cost;
mod cut_off;
mod endings;
mod fleet;
mod hunt;
mod last_moment;
mod load;
mod machines;
mod operator;
mod parts;
mod policy;
mod preview;
mod review;
mod slow;
mod sweep;
mod telling;
mod templates;
mod traced;
mod upkeep;
mod worked;
