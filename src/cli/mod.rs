//! The command line: one file a command. Settings are read here, once, and nowhere else.

#[cfg(feature = "canary")]
mod canary;
mod estate;
mod help;
mod janitor;
#[cfg(feature = "agent")]
mod kubernetes;
mod money;
mod names;
mod output;
mod policy;
#[cfg(feature = "sandbox")]
mod rehearsal;
mod serve;
mod setup;
mod signals;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::{
    estate::{backtest, clean, doctor, explain, scan},
    janitor::{backoffs, cases, check, choose, ledger, pause, replay, summary},
    output::{Exit, Output},
    setup::{logging, settings::Settings},
};

#[cfg(feature = "agent")]
use self::kubernetes::{agent, priorities};
#[cfg(feature = "sandbox")]
use self::rehearsal::{demo, sandbox};

const AFTER_HELP: &str = "\
Examples:
  vm-janitor demo                          see it work, with no account
  vm-janitor scan /subscriptions/<id>      see what it would do in yours, read-only
  vm-janitor serve --sandbox               run it, and send it events with curl

Exit codes:
  0  done, or yes
  1  no: a hold, a failed check, a rejected event, a blocked case, a partial scan
  2  an error, in one line on standard error

Secrets have no flag: JANITOR_API_KEY, JANITOR_READ_KEY, JANITOR_AGENT_KEY, JANITOR_WEBHOOK_URL,
JANITOR_SLACK_URL, JANITOR_TEAMS_URL, AzureWebJobsStorage, AZURE_CLIENT_SECRET.";

/// Signals backoff and removes what failed Azure VM creations leave behind.
#[derive(Parser)]
#[command(name = "vm-janitor", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print JSON, for programs
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Subcommand)]
enum Command {
    /// Provoke five failures in a simulated subscription, and show what is done about them
    #[cfg(feature = "sandbox")]
    Demo,
    /// Run the janitor
    Serve(serve::Serve),
    Scan(scan::Scan),
    Explain(explain::Explain),
    Backtest(backtest::Backtest),
    Clean(clean::Clean),
    Replay(replay::Replay),
    Cases(cases::Cases),
    Summary(summary::Summarize),
    Ledger(ledger::ListLedger),
    Backoffs(backoffs::Held),
    Check(check::Check),
    Choose(choose::Choose),
    Signals(signals::Signals),
    Pause(pause::Pause),
    Resume(pause::Resume),
    #[cfg(feature = "agent")]
    Agent(agent::Agent),
    #[cfg(feature = "agent")]
    Priorities(priorities::Priorities),
    Doctor(doctor::Doctor),
    #[cfg(feature = "canary")]
    Canary(canary::Canary),
    /// Work with the policy
    #[command(subcommand)]
    Policy(policy::Policy),
    #[cfg(feature = "sandbox")]
    Sandbox(sandbox::SandboxCommand),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(vm-janitor completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// A service tells what it does. Other commands have their own output, but no delete goes without its audit line.
    fn what_to_log(&self) -> &'static str {
        match self {
            Self::Serve(_) => "info",
            #[cfg(feature = "agent")]
            Self::Agent(agent) if agent.is_service() => "info",
            Self::Clean(_) => "vm_janitor=warn,vm_janitor::audit=info",
            _ => "off",
        }
    }
}

/// Runs the `vm-janitor` command with the process's arguments and environment.
pub fn run() -> ExitCode {
    let arguments = help::with_only_used_settings(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&arguments).unwrap_or_else(|error| error.exit());
    logging::start(cli.command.what_to_log());
    // The SDK's models are deeply nested, and unoptimised builds parse them with large frames.
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(8 << 20).build();
    match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(Box::pin(dispatch(cli)))) {
        Ok(Exit::Yes) => ExitCode::SUCCESS,
        Ok(Exit::No) => ExitCode::from(1),
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::remark(&format!("vm-janitor: {error:#}"));
            ExitCode::from(2)
        }
    }
}

async fn dispatch(Cli { command, json, settings }: Cli) -> anyhow::Result<Exit> {
    let (settings, out) = (&settings, Output { json });
    match command {
        #[cfg(feature = "sandbox")]
        Command::Demo => demo::run(out).await,
        Command::Serve(command) => command.run(settings).await,
        Command::Scan(command) => command.run(settings, out).await,
        Command::Explain(command) => command.run(settings, out).await,
        Command::Backtest(command) => command.run(settings, out).await,
        Command::Clean(command) => command.run(settings, out).await,
        Command::Summary(command) => command.run(settings, out).await,
        Command::Ledger(command) => command.run(settings, out).await,
        Command::Replay(command) => command.run(settings, out).await,
        Command::Cases(command) => command.run(settings, out).await,
        Command::Backoffs(command) => command.run(settings, out).await,
        Command::Choose(command) => command.run(settings, out).await,
        Command::Check(command) => command.run(settings, out).await,
        Command::Signals(command) => command.run(settings).await,
        Command::Pause(command) => command.run(settings, out).await,
        Command::Resume(command) => command.run(settings, out).await,
        #[cfg(feature = "agent")]
        Command::Agent(command) => command.run(settings, out).await,
        #[cfg(feature = "agent")]
        Command::Priorities(command) => command.run(settings, out).await,
        Command::Doctor(command) => command.run(settings, out).await,
        #[cfg(feature = "canary")]
        Command::Canary(command) => command.run(settings, out).await,
        Command::Policy(command) => command.run(settings, out),
        #[cfg(feature = "sandbox")]
        Command::Sandbox(command) => command.run(settings, out).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "vm-janitor", &mut script);
            output::print(&String::from_utf8_lossy(&script)).map(|()| Exit::Yes)
        }
    }
}
