//! What a seed chooses before its run begins: the policy, and how Azure and the clocks behave.

use fastrand::Rng;

use crate::{
    model::policy::Policy,
    tests::support::rig::{TRACING, TimeDelta, World, minutes, policy, policy_with_aks},
};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Pace {
    /// A creation or a start takes five seconds or more, and a process never stalls with a request on the wire.
    #[default]
    Real,
    Instant,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Deleter {
    Janitor,
    /// The janitor only reports. What `clean` leaves is no fault.
    Clean,
}

/// What is tried with each seed.
#[derive(Clone, Copy)]
pub struct Trial {
    pub pace: Pace,
    pub deleter: Deleter,
    /// The creators act out stories, rather than make random calls.
    pub is_scripted: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Modes {
    #[default]
    AlwaysDelete,
    /// Report mode until everything has come to rest in it.
    ReportFirst,
    /// From delete mode to report mode and back, in the middle of the storm.
    Interlude,
}

#[derive(Clone, Copy, Default)]
pub struct Setup {
    pub pace: Pace,
    pub is_scripted: bool,
    pub modes: Modes,
    /// An operator runs `clean`.
    pub has_clean: bool,
    pub budget: usize,
    pub fast_delete: bool,
    pub delete_booted: bool,
    /// The policy also has `clean_after_delete` and `delete_unregistered`, which may delete what has worked.
    pub opted_in: bool,
    pub deallocate_first: bool,
    /// The policy has the `terraform` preset.
    pub disks_only: bool,
    /// The policy has `trace_parts`, and NSGs among its parts unless it has that preset.
    pub trace_parts: bool,
    /// The policy also has a node group with the `aks` preset, and a budget of its own.
    pub has_aks: bool,
    /// A process may start with a wall clock that is hours off.
    pub wrong_clocks: bool,
}

impl Setup {
    pub fn choose(random: &mut Rng, pace: Pace, is_scripted: bool) -> Self {
        let delete_booted = random.u8(..3) == 0;
        let budget = if random.u8(..6) == 0 { 3 } else { 1000 };
        Self {
            pace,
            is_scripted,
            delete_booted,
            modes: match random.u8(..10) {
                0 | 1 => Modes::ReportFirst,
                2 => Modes::Interlude,
                _ => Modes::AlwaysDelete,
            },
            has_clean: false,
            budget,
            trace_parts: random.u8(..3) > 0,
            has_aks: budget > 100 && random.bool(),
            fast_delete: random.u8(..4) > 0,
            opted_in: delete_booted && is_scripted,
            deallocate_first: random.bool(),
            disks_only: random.u8(..12) == 0,
            wrong_clocks: random.u8(..5) == 0,
        }
    }

    /// Short with the opt-ins, so that their deletes fall in the storm.
    pub fn failed_grace(&self) -> TimeDelta {
        minutes(if self.delete_booted { 7 } else { 20 })
    }

    /// Whether a machine that may go does so within minutes.
    pub fn deletes_promptly(&self) -> bool {
        self.modes == Modes::AlwaysDelete && self.budget > 100
    }

    pub fn policy(&self, reporting: bool) -> Policy {
        let Self { budget, fast_delete, delete_booted, opted_in, deallocate_first, trace_parts, .. } = self;
        let mode = if reporting { "report" } else { "delete" };
        let preset = match (self.disks_only, trace_parts) {
            (true, _) => format!("preset = \"terraform\"\ntrace_parts = {trace_parts}"),
            (false, true) => TRACING.into(),
            (false, false) => String::new(),
        };
        let keys = format!(
            "mode = \"{mode}\"\n{preset}\nowner_tags = {{ team = \"ci\" }}\nmachines_per_hour = {budget}
             fast_delete = {fast_delete}\nfailed_grace = \"{}m\"\ndeallocate_first = {deallocate_first}
             delete_booted = {delete_booted}\nclean_after_delete = {opted_in}\ndelete_unregistered = {opted_in}
             register_within = \"5m\"",
            self.failed_grace().num_minutes()
        );
        let of_aks = format!("mode = \"{mode}\"\nfailed_grace = \"4m\"\nfast_delete = {fast_delete}");
        if self.has_aks { policy_with_aks(&keys, &of_aks) } else { policy(&keys) }
    }
}

/// Picks one of the ways in which Azure may behave, the unconfirmed ones included.
pub fn choose_conditions(random: &mut Rng, is_scripted: bool, world: &mut World) {
    let conditions = &mut world.conditions;
    conditions.quotas.insert("standardESv5Family".into(), (64, 64));
    conditions.list_lag_ms = if random.u8(..10) < 3 { random.i64(0..240_000) } else { 0 };
    conditions.log_lag_ms = random.i64(0..600_000);
    conditions.delete_ms = random.i64(500..60_000);
    conditions.page_size = 3;
    conditions.trim_members = random.u8(..4) > 0;
    conditions.failure_assigns_mac = random.u8(..4) == 0;
    conditions.failure_deallocates = random.bool();
    conditions.failure_hides_power = random.bool();
    conditions.log_jitter_ms = if random.bool() { random.u64(0..300_000) } else { 0 };
    // The stories expect every failed member to be found at once.
    conditions.list_drops_one_in = if !is_scripted && random.bool() { 8 } else { 0 };
    conditions.log_has_bodies = random.bool();
    conditions.log_refuses_status = random.u8(..4) == 0;
}
