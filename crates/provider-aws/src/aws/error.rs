//! Why work on a resource failed, and whether trying again could help.

use aws_sdk_sts::config::http::HttpResponse;
use aws_sdk_sts::error::{BuildError, ProvideErrorMetadata, SdkError};

use plumb_managed::Failure;

use super::{Action, OperationError};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// What follows these words differs from call to call, and would make each retry look like news.
const VARYING: [&str; 4] =
    [" Encoded authorization failure message", " is now earlier than", "\n\nThe Canonical String", " (Service: "];

/// These come with the status of a server error, yet nothing was done.
const THROTTLED: [&str; 2] = ["RequestLimitExceeded", "SlowDown"];

/// A failed call, or a spec that AWS could not take. Equal causes give equal messages, because they end up in
/// conditions.
#[derive(Clone, Debug)]
pub(crate) struct Error {
    pub(crate) class: Class,
    pub(crate) message: String,
    /// AWS's code, if it gave one.
    pub(crate) code: String,
    /// The HTTP status, if an answer came.
    pub(crate) status: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// Nothing was done, and nothing will be until a person acts.
    Terminal,
    /// Nothing was done, and a later try may succeed.
    Retryable,
    /// The call may or may not have had its effect.
    InDoubt,
}

impl Error {
    pub(crate) fn terminal(message: impl Into<String>) -> Self {
        Self { class: Class::Terminal, message: message.into(), code: String::new(), status: None }
    }

    pub(crate) fn retryable(message: impl Into<String>) -> Self {
        Self { class: Class::Retryable, ..Self::terminal(message) }
    }

    pub(crate) fn in_doubt(message: impl Into<String>) -> Self {
        Self { class: Class::InDoubt, ..Self::terminal(message) }
    }

    pub(super) fn of_call<E: OperationError>(action: Action, error: &SdkError<E, HttpResponse>) -> Self {
        let status = error.raw_response().map(|response| response.status().as_u16());
        let code = error.code().unwrap_or_default().to_owned();
        let credentials = causes(error).any(|cause| cause.to_string().contains("credential"));
        let (class, detail) = match status {
            Some(status) => {
                let is_refusal = (300..500).contains(&status) || THROTTLED.contains(&code.as_str());
                let class = if is_refusal { Class::Retryable } else { Class::InDoubt };
                let reported = [error.code(), error.message()].into_iter().flatten().collect::<Vec<_>>().join(": ");
                (
                    class,
                    if reported.is_empty() { format!("HTTP {status}, with an unreadable answer") } else { reported },
                )
            }
            None if credentials => (Class::Retryable, format!("no usable AWS credentials: {}", root_cause(error))),
            None if matches!(error, SdkError::ConstructionFailure(_)) => (Class::Terminal, root_cause(error)),
            None => (Class::InDoubt, format!("no answer: {}", root_cause(error))),
        };
        Self { class, message: format!("{action} failed: {}", strip_varying(&detail)), code, status }
    }

    pub(crate) fn into_terminal(self) -> Self {
        Self { class: Class::Terminal, ..self }
    }

    /// Whether AWS gave one of these codes.
    pub(crate) fn is(&self, codes: &[&str]) -> bool {
        codes.contains(&self.code.as_str())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.class {
            Class::Terminal if error.code.is_empty() => Self::terminal("InvalidSpec", error.message),
            Class::Terminal => Self::terminal("RefusedByAWS", error.message),
            Class::Retryable => Self::retryable(error.message),
            Class::InDoubt => Self::in_doubt(error.message),
        }
    }
}

impl From<BuildError> for Error {
    fn from(error: BuildError) -> Self {
        Self::terminal(error.to_string())
    }
}

fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

/// The innermost cause, since the SDK's outer layers say nothing. An error of STS, met while a role is assumed, has its
/// code in the metadata.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let of_sts =
        causes(error).find_map(|cause| cause.downcast_ref::<aws_sdk_sts::operation::assume_role::AssumeRoleError>());
    match of_sts.and_then(|error| Some((error.code()?, error.message().unwrap_or_default()))) {
        Some((code, message)) => format!("sts:AssumeRole failed: {code}: {message}"),
        None => causes(error).last().unwrap_or(error).to_string(),
    }
}

fn strip_varying(message: &str) -> &str {
    if let Some(start) = message.find("Signature expired") {
        return &message[..start + "Signature expired".len()];
    }
    VARYING.iter().fold(message, |message, marker| message.split(marker).next().unwrap_or(message))
}

/// Tells absence from failure. Only AWS's own word for "not found" is absence.
pub(crate) trait OrAbsent<T> {
    fn or_absent(self, codes: &[&str]) -> Result<Option<T>>;
}

impl<T> OrAbsent<T> for Result<T> {
    fn or_absent(self, codes: &[&str]) -> Result<Option<T>> {
        match self {
            Err(error) if error.is(codes) => Ok(None),
            other => other.map(Some),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_varies_between_calls_is_cut_from_messages() {
        assert_eq!(strip_varying("Not authorized. Encoded authorization failure message: x7Tq"), "Not authorized.");
        assert_eq!(
            strip_varying("Bad: Signature expired: 20260101T000000Z is now earlier than 2026"),
            "Bad: Signature expired"
        );
        assert_eq!(strip_varying("AccessDenied: no"), "AccessDenied: no");
    }
}
