//! Runs a pinned program for the Makefile: `pinned helm lint charts/plumbline`.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let program = arguments.next().unwrap_or_default();
    let error = Command::new(plumb_testkit::pinned(&program)).args(arguments).exec();
    eprintln!("cannot run {program:?}: {error}");
    ExitCode::FAILURE
}
