//! Programs from the system's packages that some tests run.

use std::process::Command;

use parking_lot::Mutex;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/tools");
/// Allows a test to install a package, which may take `sudo`. The Makefile sets it, and a plain `cargo test` does not.
const MAY_INSTALL: &str = "PLUMB_INSTALL_TOOLS";

/// A command for a program that `scripts/tools` knows, which is installed on first use if that is allowed.
#[track_caller]
pub fn tool(program: &str) -> Command {
    require(program);
    Command::new(program)
}

#[track_caller]
pub(crate) fn require(program: &str) {
    /// apt cannot run twice at once, and puts a program into `PATH` before all that it needs is there.
    static INSTALLING: Mutex<()> = Mutex::new(());

    let _turn = INSTALLING.lock();
    if is_in_path(program) {
        return;
    }
    let missing = format!("this test needs {program}, which `scripts/tools {program}` installs");
    assert!(std::env::var_os(MAY_INSTALL).is_some_and(|value| value == "1"), "{missing}");
    let output = Command::new(SCRIPT).arg(program).output().unwrap_or_else(|error| panic!("{missing}: {error}"));
    assert!(output.status.success(), "{missing}. That has failed: {}", String::from_utf8_lossy(&output.stderr));
}

fn is_in_path(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
}
