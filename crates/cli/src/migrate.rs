//! `plumb migrate`: from Crossplane and back.

use std::io::{IsTerminal, stdin};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args as _;
use plumb_api::wording::printable;
use plumb_client::Connection;
use plumb_migrate::{CheckOptions, Level, Progress, Switch, SwitchOptions};
use plumb_terminal::Syntax;

use crate::function_args::FunctionArgs;
use crate::output;

const EXAMPLES: &str = "Examples:
  plumb migrate check                          What stands in the way, and what would be different
  plumb migrate take-over                      Stop Crossplane, and let Plumbline lead
  plumb migrate hand-back --yes                The reverse, without being asked

--namespace is that of both control planes, by default crossplane-system.
Exit status: 0 on success, 2 if there are blockers, and 1 on a refusal or any other error.";
const NAMESPACE: &str = "crossplane-system";
const BLOCKED: u8 = 2;

/// The arguments of `plumb migrate`.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Say what would stop or change if Plumbline took over, without writing anything
    Check {
        /// The format
        #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
        output: Format,
        #[command(flatten)]
        functions: FunctionArgs,
        #[command(flatten)]
        connection: Connection,
    },
    /// Check, then stop Crossplane and start Plumbline
    TakeOver {
        #[command(flatten)]
        flags: SwitchArgs,
        #[command(flatten)]
        functions: FunctionArgs,
        #[command(flatten)]
        connection: Connection,
    },
    /// Stop Plumbline, remove what only it would update, and start Crossplane
    HandBack {
        #[command(flatten)]
        flags: SwitchArgs,
        #[command(flatten)]
        connection: Connection,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    /// Text with every object
    Wide,
    Json,
}

#[derive(Debug, clap::Args)]
struct SwitchArgs {
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,

    /// Go on in spite of blockers
    #[arg(long)]
    force: bool,

    /// Only show what would be done
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,

    /// How long each control plane may take to stop or to start
    #[arg(long, default_value = "5m", value_parser = plumb_api::parse_duration)]
    timeout: Duration,

    /// Do not wait for the one that starts
    #[arg(long)]
    no_wait: bool,

    /// How many objects are written at once
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..))]
    concurrency: u16,
}

fn check_options(functions: FunctionArgs, connection: &Connection) -> CheckOptions {
    let run = crate::run::Args::augment_args(clap::Command::new("run"));
    CheckOptions { namespace: namespace(connection).to_owned(), run, function_options: functions.function_options() }
}

/// The namespace of both control planes. The context's is ignored, since that is where its user works.
fn namespace(connection: &Connection) -> &str {
    connection.namespace.as_deref().unwrap_or(NAMESPACE)
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    match args.command {
        Command::Check { output, functions, connection } => {
            let findings =
                plumb_migrate::check(&connection.open().await?, &check_options(functions, &connection)).await?;
            output::show(&match output {
                Format::Json => Syntax::Json.write(&findings.json()),
                _ => format!("{}\n{}.\n", findings.text(output == Format::Wide), findings.summary()),
            })?;
            Ok(if findings.count(Level::Blocker) > 0 { BLOCKED.into() } else { ExitCode::SUCCESS })
        }
        Command::TakeOver { flags, functions, connection } => {
            let session = connection.open().await?;
            let switch = Switch::take_over(&session, &check_options(functions, &connection)).await?;
            flags.run(&switch, "Plumbline", session.title()).await
        }
        Command::HandBack { flags, connection } => {
            let session = connection.open().await?;
            let switch = Switch::hand_back(&session, namespace(&connection)).await?;
            flags.run(&switch, "Crossplane", session.title()).await
        }
    }
}

impl SwitchArgs {
    async fn run(&self, switch: &Switch, successor: &str, cluster: &str) -> Result<ExitCode> {
        output::show(&switch.findings.text(false))?;
        let actions = switch.actions();
        if actions.is_empty() {
            output::print_line(format!("Nothing is left to change in {cluster}."));
        } else {
            output::print_line(format!("To give {cluster} to {successor}:"));
            for (number, action) in (1..).zip(&actions) {
                output::print_line(format!("  {number}. {action}"));
            }
        }
        if switch.findings.count(Level::Blocker) > 0 && !self.force {
            output::print_line(format!(
                "Nothing was changed: {}. --force goes on in spite of them.",
                switch.findings.summary()
            ));
            return Ok(BLOCKED.into());
        }
        if self.dry_run {
            return Ok(ExitCode::SUCCESS);
        }
        if !self.yes {
            confirm()?;
        }
        let options =
            SwitchOptions { concurrency: self.concurrency.into(), timeout: self.timeout, awaits_start: !self.no_wait };
        switch
            .perform(options, &print_progress)
            .await
            .context("the switch is not complete, and running it again does the rest")?;
        output::print_line(format!("The cluster is ready for {successor}."));
        Ok(ExitCode::SUCCESS)
    }
}

fn confirm() -> Result<()> {
    if !stdin().is_terminal() {
        bail!("nothing was changed: there is no terminal to ask on, so pass --yes");
    }
    eprint!("Go on? Only 'yes' does: ");
    let mut answer = String::new();
    stdin().read_line(&mut answer).context("cannot read the answer")?;
    if answer.trim() != "yes" {
        bail!("nothing was changed");
    }
    Ok(())
}

fn print_progress(progress: Progress<'_>) {
    match progress {
        Progress::Doing(action) => output::print_line(format!("- {action}")),
        Progress::Waiting(what) => output::print_line(format!("- Waiting for {what}")),
        Progress::Refused(why) => eprintln!("warning: {}", printable(why)),
        Progress::Done => {}
    }
}
