//! Runs a pinned program for the Makefile: `pinned helm lint charts/plumbline`.
//!
//! `pinned --node` only downloads what the end-to-end tests run, since they reach no network themselves.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let program = arguments.next().unwrap_or_default();
    if program == "--node" {
        plumb_testkit::node::download_tools();
        return ExitCode::SUCCESS;
    }
    let error = Command::new(plumb_testkit::pinned(&program)).args(arguments).exec();
    eprintln!("cannot run {program:?}: {error}");
    ExitCode::FAILURE
}
