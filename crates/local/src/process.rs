//! A child process that cannot outlive this one.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tokio::time::sleep;

use crate::error::{Error, IoContext, Result};

const TAIL_LINES: usize = 12;
const TAIL_BYTES: u64 = 4096;
const START_DEADLINE: Duration = Duration::from_secs(120);
const PROBE_DEADLINE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A running program whose output goes to a log file. Dropping it kills the program.
///
/// The program shares a process group with a guard: a shell that waits for a pipe from us to close, and then kills
/// the group. The kernel closes that pipe however we end, SIGKILL included. Linux's parent-death signal would need
/// `unsafe`, miss grandchildren, and fire when the spawning thread ends. Being in its own group also keeps a
/// terminal's Ctrl-C from the program, so that we can stop things in order.
#[derive(Debug)]
pub struct Process {
    name: &'static str,
    log: PathBuf,
    child: Child,
    _guard: Guard,
}

#[derive(Debug)]
struct Guard(Child);

impl Guard {
    fn spawn(cleanup: &[&str]) -> Result<Self> {
        let shell = Path::new("/bin/sh");
        let mut command = Command::new(shell);
        command.args(["-c", r#"read -r _; "$@"; kill -s KILL 0"#, "plumb-guard"]).args(cleanup).process_group(0);
        if cleanup.is_empty() {
            command.env_clear();
        }
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().map(Self).during("start", shell)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}

impl Process {
    /// Starts a program. The previous log, if there is one, is kept with the suffix `.previous`.
    pub fn spawn(name: &'static str, command: &mut Command, log: PathBuf) -> Result<Self> {
        Self::spawn_with_cleanup(name, command, log, &[])
    }

    /// Like [`Self::spawn`], with a command line that the guard runs at the end, for what killing a process group does
    /// not reach.
    pub fn spawn_with_cleanup(
        name: &'static str,
        command: &mut Command,
        log: PathBuf,
        cleanup: &[&str],
    ) -> Result<Self> {
        if log.exists() {
            fs::rename(&log, log.with_added_extension("previous")).during("rename", &log)?;
        }
        let output = File::create(&log).during("create", &log)?;
        command.stdin(Stdio::null()).stderr(output.try_clone().during("open", &log)?).stdout(output);
        let guard = Guard::spawn(cleanup)?;
        command.process_group(Pid::from_child(&guard.0).as_raw_pid());
        let child = command.spawn().during("start", Path::new(command.get_program()))?;
        Ok(Self { name, log, child, _guard: guard })
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The log file.
    pub fn log(&self) -> &Path {
        &self.log
    }

    /// How the program ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Fails, with the end of the log, if the program has ended.
    pub fn check(&mut self) -> Result<()> {
        match self.exit_status() {
            Some(status) => Err(Error::Died { name: self.name, status, log: self.log.clone(), tail: self.tail() }),
            None => Ok(()),
        }
    }

    /// Sends SIGTERM, and SIGKILL once `grace` has passed. Returns how the program ended, if that was in time.
    pub async fn stop(&mut self, grace: Duration) -> Option<ExitStatus> {
        // Once the program has been reaped, its id may be another's.
        if self.exit_status().is_none() {
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        }
        let started = Instant::now();
        while self.exit_status().is_none() && started.elapsed() < grace {
            sleep(POLL_INTERVAL).await;
        }
        let status = self.exit_status();
        self.kill();
        status
    }

    /// Sends SIGKILL, and waits for the end.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Waits until `url` answers with success. `needs` are the programs without which it never will.
    pub(crate) async fn await_ready(
        &mut self,
        client: &reqwest::Client,
        url: &str,
        needs: &mut [&mut Process],
    ) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < START_DEADLINE {
            needs.iter_mut().try_for_each(|process| process.check())?;
            self.check()?;
            if client.get(url).timeout(PROBE_DEADLINE).send().await.is_ok_and(|reply| reply.status().is_success()) {
                return Ok(());
            }
            sleep(2 * POLL_INTERVAL).await;
        }
        Err(Error::NotReady { name: self.name, waited: START_DEADLINE, log: self.log.clone(), tail: self.tail() })
    }

    /// The last lines of the log.
    pub fn tail(&self) -> String {
        tail(&self.log).unwrap_or_else(|error| format!("(cannot read it: {error})"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The last lines of a log, indented, and without characters that a terminal would obey.
fn tail(log: &Path) -> io::Result<String> {
    let mut file = File::open(log)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    let mut bytes = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.lines().skip(text.lines().count().saturating_sub(TAIL_LINES));
    Ok(lines.map(|line| format!("  {}", line.replace(char::is_control, " "))).collect::<Vec<_>>().join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, folder: &Path) -> Process {
        Process::spawn("script", Command::new("sh").args(["-c", script]), folder.join("script.log")).unwrap()
    }

    #[test]
    fn a_death_is_reported_with_the_end_of_the_log() {
        let temp = tempfile::tempdir().unwrap();
        let mut process = shell(r"seq 100; printf 'disk\033[2J full\n' >&2; exit 3", temp.path());
        process.child.wait().unwrap();

        let message = process.check().unwrap_err().to_string();
        assert!(message.starts_with("script ended (exit status: 3)"), "{message}");
        assert!(message.ends_with("  100\n  disk [2J full"), "{message}");
        assert_eq!(message.lines().count(), 1 + TAIL_LINES);
    }

    #[test]
    fn a_program_outlives_the_thread_that_started_it_but_not_the_guards_pipe() {
        use std::os::unix::process::ExitStatusExt;

        let temp = tempfile::tempdir().unwrap();
        let start = || shell("exec sleep 600", temp.path());
        let mut process = std::thread::scope(|scope| scope.spawn(start).join().unwrap());
        assert!(process.check().is_ok());

        process._guard.0.stdin = None;
        assert_eq!(process.child.wait().unwrap().signal(), Some(9));
    }

    #[tokio::test]
    async fn a_program_that_ignores_sigterm_is_killed() {
        let temp = tempfile::tempdir().unwrap();
        let mut process = shell("trap '' TERM; echo deaf; exec sleep 600", temp.path());
        while process.tail().is_empty() {
            sleep(POLL_INTERVAL).await;
        }
        assert_eq!(process.stop(POLL_INTERVAL).await, None);
        assert!(process.check().is_err());
    }
}
