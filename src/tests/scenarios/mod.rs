//! One story a test: what happens in the subscription, and what the janitor does about it.

mod backoffs;
mod causes;
mod cost;
mod cut_off;
mod fleet;
mod machines;
mod operator;
mod parts;
mod policy;
mod sweep;
