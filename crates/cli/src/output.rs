//! Standard output, which may be a terminal, a file, or a pipe whose reader has left.

use std::io::{ErrorKind, IsTerminal, Write, stdout};
use std::ops::ControlFlow;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use plumb_api::wording::printable;
use plumb_terminal::Look;
use terminal_size::terminal_size_of;

/// Prints text that is already safe to show. Breaks once nobody reads, which is no error.
pub(crate) fn try_print(text: &str) -> Result<ControlFlow<()>> {
    let mut out = stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
        written => written.map(ControlFlow::Continue).context("cannot write to standard output"),
    }
}

/// Prints a command's output, which is already safe to show.
pub(crate) fn show(text: &str) -> Result<()> {
    try_print(text).map(drop)
}

/// Prints one line of any text. For commands that go on whether or not anyone reads.
pub(crate) fn print_line(line: impl AsRef<str>) {
    drop(try_print(&(printable(line.as_ref()) + "\n")));
}

/// Escapes the control characters in an error, which may quote the cluster.
pub(crate) fn sanitize_error(error: anyhow::Error) -> anyhow::Error {
    anyhow!(printable(&format!("{error:#}")))
}

/// How text should look on standard output, as of now.
pub(crate) fn look(wide: bool) -> Look {
    let colour = can_redraw() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    Look { colour, width: terminal_size_of(stdout()).map(|(width, _)| width.0.into()), wide, now: Timestamp::now() }
}

/// What puts a frame in place of the last. Where that cannot be done, or it would not fit, it follows the last.
pub(crate) fn in_place(frame: &str) -> String {
    const HOME_AND_CLEAR: &str = "\x1b[H\x1b[J";
    let fits = terminal_size_of(stdout()).is_some_and(|(_, height)| frame.lines().count() < height.0.into());
    if fits && can_redraw() { format!("{HOME_AND_CLEAR}{frame}") } else { format!("{frame}\n") }
}

fn can_redraw() -> bool {
    stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}
