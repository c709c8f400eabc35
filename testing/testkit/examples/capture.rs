//! Prints what a released program stores, as a file for the upgrade tests.

use std::path::PathBuf;

use clap::Parser;
use plumb_testkit::stored::{capture, capture_aws};

/// Runs a released program on a local cluster, and prints the objects that it stores.
#[derive(Parser)]
struct Args {
    /// The released `plumb`
    program: PathBuf,

    /// The program is `plumb-aws`
    #[arg(long)]
    aws: bool,
}

fn main() {
    let args = Args::parse();
    print!("{}", if args.aws { capture_aws(&args.program) } else { capture(&args.program) });
}
