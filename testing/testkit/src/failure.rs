//! Says why a test fails at once. Cargo shows captured output only after the last test, where a CI log may be cut.

use std::any::Any;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

const MAX_LINES: usize = 12;
const MAX_LINE_CHARS: usize = 500;

/// Runs a test. If it panics, the start of the message goes to the real standard error, which Cargo does not capture.
pub fn explain_failure(test: impl FnOnce()) {
    let Err(panic) = catch_unwind(AssertUnwindSafe(test)) else { return };
    let mut brief = format!("{} fails:\n", std::thread::current().name().unwrap_or("a test"));
    for line in message(&*panic).lines().take(MAX_LINES) {
        let start: String = line.chars().take(MAX_LINE_CHARS).collect();
        brief.push_str(&format!("  {start}\n"));
    }
    let _ = std::io::stderr().write_all(brief.as_bytes());
    resume_unwind(panic);
}

fn message(panic: &(dyn Any + Send)) -> &str {
    match panic.downcast_ref::<String>() {
        Some(formatted) => formatted,
        None => panic.downcast_ref::<&str>().copied().unwrap_or("it has panicked"),
    }
}
