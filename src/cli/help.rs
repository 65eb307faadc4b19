//! Every command takes every setting, but its `--help` shows only those that it uses.

use clap::{Arg, Command};

const POLICY: &[&str] = &["policy_file", "policy_toml", "fast_delete", "force_delete"];
const AZURE: &[&str] = &["arm_endpoint", "arm_share", "credential"];
const JANITOR: &[&str] = &["listen", "url"];
const STATE: &[&str] = &["state_dir"];
const SIGNALS: &[&str] = &["signal_queues", "signal_encoding"];
const PRICES: &[&str] = &["prices_endpoint"];
const SANDBOX: &[&str] = &["sandbox"];

fn settings_of(command: &str) -> Vec<&'static str> {
    let groups: &[&[&str]] = match command {
        "demo" | "completions" => &[],
        "sandbox" => &[STATE],
        "serve" => &[SANDBOX, POLICY, AZURE, STATE, SIGNALS, &["listen"]],
        "scan" => &[SANDBOX, POLICY, AZURE, STATE, PRICES],
        "backtest" => &[SANDBOX, POLICY, AZURE],
        "explain" | "clean" => &[SANDBOX, POLICY, AZURE, STATE, JANITOR],
        "doctor" => &[SANDBOX, POLICY, AZURE, STATE, SIGNALS, JANITOR],
        "canary" => &[SANDBOX, AZURE, JANITOR],
        "policy" => &[SANDBOX, POLICY],
        "signals" => &[SANDBOX, STATE, &["signal_queues", "credential"]],
        "summary" | "ledger" => &[SANDBOX, JANITOR, PRICES],
        _ => &[SANDBOX, JANITOR],
    };
    groups.concat()
}

pub fn with_only_used_settings(mut top: Command) -> Command {
    // This hands the settings down to each command.
    top.build();
    for command in top.get_subcommands_mut() {
        hide_all_but(&settings_of(command.get_name()), command);
    }
    top
}

fn hide_all_but(used: &[&str], command: &mut Command) {
    let is_unused = |it: &Arg| it.is_global_set() && it.get_id() != "json" && !used.contains(&it.get_id().as_str());
    *command = std::mem::take(command).mut_args(|it| if is_unused(&it) { it.hide(true) } else { it });
    command.get_subcommands_mut().for_each(|inner| hide_all_but(used, inner));
}
