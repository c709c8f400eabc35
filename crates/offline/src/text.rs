//! Indentation, and suggestions for mistyped names.

pub(crate) use plumb_schema::{nearest, suggest};

/// Each line with spaces before it.
pub fn indented(text: &str, spaces: usize) -> String {
    text.lines().map(|line| format!("{:spaces$}{line}", "")).collect::<Vec<_>>().join("\n")
}
