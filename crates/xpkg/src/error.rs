//! What can go wrong, in one line that stays the same for the same cause.

use std::fmt::Display;
use std::io;
use std::path::Path;

/// Text from a registry or an image is cut after this many characters.
const MAX_QUOTED: usize = 200;

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// A failure. Its message holds no secret and no control character.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The sort of a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The registry gave no answer, or reported trouble of its own.
    Unreachable,
    /// The registry wants credentials, or refused them.
    Denied,
    /// There is no such repository, tag, blob, platform or file.
    NotFound,
    /// Some content is not what its digest says.
    DigestMismatch,
    /// One of the [`Limits`](crate::Limits) was passed.
    TooLarge,
    /// A name, an image or a package is malformed.
    Invalid,
    /// No authority has signed the image.
    Unverified,
    /// A local file could not be read or written.
    Io,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = message.to_string();
        let shown = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
        Self { kind, message: message.chars().map(shown).collect() }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn too_large(what: impl Display, limit: u64) -> Self {
        let limit = match limit {
            _ if limit.is_multiple_of(1 << 30) => format!("{} GiB", limit >> 30),
            _ if limit.is_multiple_of(1 << 20) => format!("{} MiB", limit >> 20),
            _ => format!("{limit} bytes"),
        };
        Self::new(ErrorKind::TooLarge, format!("{what} is larger than the limit of {limit}"))
    }

    pub(crate) fn too_many(whole: &str, limit: usize, things: &str) -> Self {
        Self::new(ErrorKind::TooLarge, format!("{whole} has more than {limit} {things}"))
    }

    /// Puts what was being done, or what it is about, before the message.
    pub(crate) fn within(self, context: impl Display) -> Self {
        Self::new(self.kind, format!("{context}: {}", self.message))
    }

    /// The sort of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl From<plumb_api::manifest::Error> for Error {
    fn from(error: plumb_api::manifest::Error) -> Self {
        Self::invalid(error)
    }
}

/// Says what a local operation was for.
pub(crate) trait IoContext<T> {
    fn io_context(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn io_context(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|error| {
            // The text of a failure to make a temporary file has its random name in it.
            let is_wrapped = error.raw_os_error().is_none() && error.kind() != io::ErrorKind::Other;
            let cause = if is_wrapped { error.kind().to_string() } else { error.to_string() };
            Error::new(ErrorKind::Io, format!("cannot {action} {}: {cause}", path.display()))
        })
    }
}

/// Someone else's text, in quotes and of bounded length.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Runs work that blocks, away from the threads that serve tasks.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let ended = tokio::task::spawn_blocking(work).await;
    ended.unwrap_or_else(|_| Err(Error::new(ErrorKind::Io, "the work was interrupted")))
}
