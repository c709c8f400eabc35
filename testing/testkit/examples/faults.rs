//! The command behind `make faults` and `make soak`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use plumb_testkit::faults::{Campaign, DayTwo, Harness, Programs, soak};

/// Runs the programs under faults, and checks the invariants.
#[derive(Parser)]
struct Args {
    /// The `plumb` to test
    #[arg(long, value_name = "FILE")]
    plumb: PathBuf,

    /// The `plumb-aws` to test; without it, its workloads are left out
    #[arg(long, value_name = "FILE")]
    aws: Option<PathBuf>,

    /// An older `plumb` to upgrade from [default: the same]
    #[arg(long, value_name = "FILE")]
    previous: Option<PathBuf>,

    /// The folder for the journal and the timelines of failures
    #[arg(long, value_name = "DIR")]
    reports: PathBuf,

    /// Run only these workloads
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    workloads: Vec<String>,

    /// Leave out the crash points
    #[arg(long)]
    no_crashes: bool,

    /// The seed of the first round of mixed faults, or of the first day-two platform
    #[arg(long, default_value_t = 0)]
    seed: u32,

    /// How many such rounds to run
    #[arg(long, default_value_t = 16)]
    rounds: u32,

    /// Instead, run the day-two schedules of so many seeds. Each seed has 20
    #[arg(long, value_name = "SEEDS", conflicts_with_all = ["replay", "soak"])]
    day_two: Option<u32>,

    /// How many day-two seeds run side by side
    #[arg(long, value_name = "SEEDS", default_value = "10")]
    side_by_side: NonZeroUsize,

    /// Run only this schedule, this round of mixed faults, or this day-two seed
    #[arg(long, value_name = "NAME")]
    replay: Option<String>,

    /// Instead, churn for so long in one life of the programs
    #[arg(long, value_name = "MINUTES", conflicts_with = "replay")]
    soak: Option<u32>,
}

fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok((report, has_passed)) => {
            println!("{report}");
            if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: Args) -> Result<(String, bool), String> {
    let harness = Harness::start(Programs { plumb: args.plumb, previous: args.previous, aws: args.aws }, &args.reports);
    let seed = u64::from(args.seed);
    if let Some(minutes) = args.soak {
        let soaked = soak(&harness, seed, Duration::from_mins(minutes.into()))?;
        return Ok((soaked.to_string(), soaked.has_passed()));
    }
    if let Some(count) = args.day_two {
        let summary =
            harness.day_two(&DayTwo { seeds: seed..seed + u64::from(count), side_by_side: args.side_by_side })?;
        return Ok((summary.to_string(), summary.failures() == 0));
    }
    if let Some(name) = args.replay.as_deref().filter(|name| name.starts_with("day-two/")) {
        let summary = harness.replay_day_two(name)?;
        return Ok((summary.to_string(), summary.failures() == 0));
    }
    let seeds = seed..seed + u64::from(args.rounds);
    let summary = match &args.replay {
        Some(name) => harness.replay(name)?,
        None => harness.campaign(&Campaign { workloads: args.workloads, crashes: !args.no_crashes, seeds })?,
    };
    Ok((summary.to_string(), summary.failures() == 0))
}
