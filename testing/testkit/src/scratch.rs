//! A temporary folder that goes away even if nothing drops it.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// The programs that write here die with the test process, but not at the same instant: hence the second attempt.
const CLEAN_UP: &str = r#"read -r _; rm -rf -- "$1" || { sleep 2; rm -rf -- "$1"; }"#;

/// A private temporary folder. A shell removes it when this value is dropped or the process ends, however it ends.
/// A cluster that all tests share lives in a static, and statics are never dropped.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    cleaner: Child,
}

impl Default for Scratch {
    fn default() -> Self {
        let path = tempfile::Builder::new().prefix("plumb-test-").tempdir().unwrap().keep();
        let mut command = Command::new("/bin/sh");
        command.args(["-c", CLEAN_UP, "plumb-cleaner"]).arg(&path).process_group(0);
        let cleaner = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        Self { path, cleaner }
    }
}

impl Scratch {
    /// The path of something in the folder.
    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name)
    }

    /// Writes a file, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.join(name), content).unwrap();
        self.join(name)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.cleaner.wait();
    }
}
