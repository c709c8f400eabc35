//! The command line of a container engine.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{Command, Output, Stdio};

/// Docker's client, or a program that takes its arguments. It is shown as that program.
#[derive(Clone, Debug)]
pub struct ContainerEngine(String);

impl ContainerEngine {
    /// A program's name or path.
    pub fn new(program: &str) -> Self {
        Self(program.to_owned())
    }

    /// Docker and Podman, in the order of preference.
    pub fn usual() -> [Self; 2] {
        ["docker", "podman"].map(Self::new)
    }

    /// Whether the client is there. The engine behind it may not be.
    pub async fn is_installed(&self) -> bool {
        !self.output(&["--version"], &[]).await.is_err_and(|error| error.kind() == ErrorKind::NotFound)
    }

    /// The client, with the user's environment, which tells it where its engine is.
    pub fn command(&self) -> Command {
        Command::new(&self.0)
    }

    /// Runs the client to its end, and returns the first line that it prints.
    pub async fn run(&self, arguments: &[impl AsRef<str>]) -> Result<String, String> {
        self.run_with(arguments, &[]).await
    }

    /// Like [`Self::run`], with further environment variables.
    pub async fn run_with(&self, arguments: &[impl AsRef<str>], variables: &[(&str, &Path)]) -> Result<String, String> {
        let command = format!("`{self} {}`", arguments.first().map_or("", AsRef::as_ref));
        let output = self.output(arguments, variables).await;
        let output = output.map_err(|error| format!("{command} cannot be started: {error}"))?;
        if !output.status.success() {
            return Err(format!("{command} failed: {}", String::from_utf8_lossy(&output.stderr).trim()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default().trim().to_owned())
    }

    async fn output(&self, arguments: &[impl AsRef<str>], variables: &[(&str, &Path)]) -> io::Result<Output> {
        let mut command = tokio::process::Command::from(self.command());
        command.args(arguments.iter().map(AsRef::as_ref)).envs(variables.iter().copied());
        command.stdin(Stdio::null()).kill_on_drop(true).output().await
    }
}

impl fmt::Display for ContainerEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
