//! Measures `plumb run` against a real API server. docs/performance.md has the method and the figures.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a panic is how a benchmark fails")]

mod fleet;
mod link;
mod platform;
mod plot;
mod provider;
mod report;
mod scenarios;
mod table;
mod templated;
mod testbed;
mod threads;

use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use clap::builder::PossibleValuesParser;

use crate::report::Report;
use crate::scenarios::SCENARIOS;

/// Measures `plumb run` against a real API server. Each scenario has a cluster of its own.
#[derive(Parser)]
#[command(name = "plumb-bench")]
struct Args {
    /// The scenarios to run [default: all]
    #[arg(value_name = "SCENARIO", value_parser = PossibleValuesParser::new(SCENARIOS.map(|(name, _)| name)))]
    scenarios: Vec<String>,

    /// Multiplies every count and wait; 0.05 makes a smoke run
    #[arg(long, default_value_t = 1.0, value_parser = scale, conflicts_with = "publish")]
    scale: f64,

    /// The binary to measure [default: the one beside this program]
    #[arg(long, env = "PLUMB", value_name = "FILE")]
    plumb: Option<PathBuf>,

    /// The folder for results.json and growth.svg [default: `bench` beside this program]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Also put the tables and the plot into this page, such as docs/performance.md
    #[arg(long, value_name = "FILE")]
    publish: Option<PathBuf>,
}

/// What every scenario is given.
struct Setup {
    plumb: PathBuf,
    scale: f64,
}

impl Setup {
    fn scaled(&self, count: usize) -> usize {
        ((count as f64 * self.scale).round() as usize).max(2)
    }
}

fn scale(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|scale| (0.001..=100.0).contains(scale)).ok_or("expected a number from 0.001 to 100")
}

fn main() {
    let args = Args::parse();
    let beside_this = |name| std::env::current_exe().unwrap().with_file_name(name);
    let setup = Setup { plumb: args.plumb.unwrap_or_else(|| beside_this("plumb")), scale: args.scale };
    assert!(setup.plumb.is_file(), "there is no {}: run `make bench`, or pass --plumb", setup.plumb.display());
    let mut report = Report::new(args.out.unwrap_or_else(|| beside_this("bench")), args.publish, args.scale);
    let is_wanted = |name: &str| args.scenarios.is_empty() || args.scenarios.iter().any(|wanted| wanted == name);
    for (name, run) in SCENARIOS.into_iter().filter(|(name, _)| is_wanted(name)) {
        let started = Instant::now();
        let table = run(&setup);
        println!("## {name} (ran for {:.0} s)\n\n{table}", started.elapsed().as_secs_f64());
        report.add(name, &table);
    }
    println!("The results are in {}", report.folder().display());
}
