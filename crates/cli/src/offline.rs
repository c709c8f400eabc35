//! The commands that work on files, and what they share.

pub(crate) mod render;
pub(crate) mod test;
pub(crate) mod validate;
mod watch;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use plumb_offline::{Diagnostic, Functions};
use plumb_schema::Schemas;
use tokio::signal::unix::{SignalKind, signal};

/// What a shell reports for a command that Ctrl-C has ended.
const INTERRUPTED: u8 = 130;

/// How functions that are not built in are called.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Functions")]
struct FunctionArgs {
    /// How long to wait for functions
    #[arg(long, default_value = "1m", value_parser = plumb_api::parse_duration)]
    timeout: Duration,

    /// A folder with tls.crt, tls.key and ca.crt, for Functions with the annotation plumbline.dev/endpoint
    #[arg(long, value_name = "DIR")]
    tls_client_certs_dir: Option<PathBuf>,
}

impl FunctionArgs {
    fn functions(&self) -> Functions {
        Functions::new(self.timeout, self.tls_client_certs_dir.clone())
    }
}

/// The schemas of the kinds that `plumb run` installs.
fn installed_schemas() -> Schemas {
    Schemas::installed(&plumb_provider_kubernetes::crds())
}

/// `-` stands for standard input.
fn input_path(text: &str) -> Result<PathBuf, std::convert::Infallible> {
    Ok(if text == "-" { "/dev/stdin" } else { text }.into())
}

/// Does some work unless a signal comes first. Either way the work is dropped, and so stops its containers.
async fn interruptible(work: impl Future<Output = ExitCode>) -> ExitCode {
    let signalled = |kind| async move {
        match signal(kind) {
            Ok(mut signals) => {
                signals.recv().await;
            }
            Err(_) => std::future::pending().await,
        }
    };
    // The work is polled first, so the handlers are installed only once it waits. Until then a signal ends the process.
    tokio::select! {
        biased;
        code = work => code,
        () = signalled(SignalKind::interrupt()) => INTERRUPTED.into(),
        () = signalled(SignalKind::terminate()) => INTERRUPTED.into(),
    }
}

fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Writes to standard output, and returns whether that worked. A reader that has seen enough, like `head`, is no fault.
fn print(text: &str) -> bool {
    let written = std::io::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush());
    match written {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            print_stderr(&format!("error: cannot write the output: {error}\n"));
            false
        }
        _ => true,
    }
}

/// Writes to standard error.
fn print_stderr(text: &str) {
    drop(std::io::stderr().write_all(text.as_bytes()));
}

/// The diagnostics as they should be written to a stream, each followed by an empty line.
fn format_diagnostics<'a>(diagnostics: impl IntoIterator<Item = &'a Diagnostic>, stream: &impl IsTerminal) -> String {
    let colour = stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    diagnostics.into_iter().map(|diagnostic| diagnostic.render(colour) + "\n\n").collect()
}
