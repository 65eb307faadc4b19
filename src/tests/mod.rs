//! The production engine, rules and Resource Manager client, run over the sandbox in virtual time.

mod contracts;
mod scenarios;
mod simulation;
mod support;
