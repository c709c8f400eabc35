//! Why a request failed.

use std::error::Error;

use http::StatusCode;
use plumb_object::TypeRef;
use serde::Deserialize;

const TOO_LARGE_FOR_ETCD: &str = "the object would be too large for etcd, whose limit is 1.5 MiB by default";

/// Why a request failed. Equal causes give equal messages, because they end up in conditions.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    /// The API server said no.
    #[error("{message}")]
    Refused {
        /// The HTTP status code.
        code: u16,
        /// The server's explanation.
        message: String,
        /// The fields that it blames, if it names any.
        causes: Vec<FieldError>,
    },
    /// No answer came, so a write may or may not have happened.
    #[error("no answer from the API server: {0}")]
    Unanswered(String),
    /// The API server has no such kind.
    #[error("the API server has no kind {} in {}{}", .r#type.kind, .r#type.api_version, hint(.nearest.as_deref()))]
    UnknownKind {
        /// What was asked for.
        r#type: TypeRef,
        /// A kind that it has, with a similar name.
        nearest: Option<String>,
    },
    /// The kind is defined, so objects of it may exist, but they cannot be reached.
    #[error("the API server does not serve {type} at present")]
    Unserved {
        /// What was asked for.
        r#type: TypeRef,
    },
    /// The request could not be made, or its answer not be understood.
    #[error("{0}")]
    Malformed(String),
}

fn hint(nearest: Option<&str>) -> String {
    nearest.map(|kind| format!("; did you mean {kind}?")).unwrap_or_default()
}

/// What the API server has against one field of an object.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct FieldError {
    /// The field's path.
    pub field: String,
    /// What is wrong with it. It is empty if it might have quoted a Secret's value.
    pub message: String,
}

impl ApiError {
    /// A refusal that names no field.
    pub fn refused(code: u16, message: impl Into<String>) -> Self {
        Self::Refused { code, message: message.into(), causes: Vec::new() }
    }

    /// The refusal of an object for its size or its depth.
    pub(crate) fn past_limit(message: impl Into<String>) -> Self {
        Self::refused(StatusCode::PAYLOAD_TOO_LARGE.as_u16(), message)
    }

    /// Whether an object was refused for its size or its depth, and not for what it says.
    pub fn is_past_limit(&self) -> bool {
        self.has_code(StatusCode::PAYLOAD_TOO_LARGE)
    }

    /// The object, or its whole kind, does not exist.
    pub fn is_not_found(&self) -> bool {
        self.has_code(StatusCode::NOT_FOUND)
    }

    /// Whether no API serves the path. A 404 for a missing object differs in that it names the object.
    pub(crate) fn is_unknown_path(&self) -> bool {
        let message = self.to_string();
        self.is_not_found() && (message.contains("page not found") || message.ends_with("the requested resource"))
    }

    /// A precondition failed, or the object already exists.
    pub fn is_conflict(&self) -> bool {
        self.has_code(StatusCode::CONFLICT)
    }

    /// The content was refused. Server-side apply reports a schema mismatch as a server error.
    pub fn is_invalid(&self) -> bool {
        let Self::Refused { code, message, .. } = self else { return false };
        matches!(code, 400 | 413 | 422) || message.contains("failed to create typed patch object")
    }

    /// Whether the server refused with this HTTP status.
    pub fn has_code(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted.as_u16())
    }

    /// Reads a `Status` object, or makes do with whatever a proxy sent.
    pub(crate) fn from_body(code: u16, body: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Status {
            code: Option<u16>,
            message: String,
            #[serde(default)]
            details: Option<Details>,
        }
        #[derive(Deserialize)]
        struct Details {
            #[serde(default)]
            causes: Vec<FieldError>,
        }
        match serde_json::from_slice::<Status>(body) {
            Ok(status) if is_too_large_for_etcd(&status.message) => Self::past_limit(TOO_LARGE_FOR_ETCD),
            Ok(status) => Self::Refused {
                code: status.code.unwrap_or(code),
                message: with_sorted_faults(&status.message),
                causes: status.details.map(|details| details.causes).unwrap_or_default(),
            },
            Err(_) => Self::refused(code, format!("HTTP {code}: {}", String::from_utf8_lossy(body).trim())),
        }
    }

    pub(crate) fn unanswered(error: &(dyn Error + 'static)) -> Self {
        Self::Unanswered(root_cause(error))
    }
}

/// The innermost cause of a connection error, whose outer layers say nothing.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(format!("cannot understand the API server's answer: {error}"))
    }
}

/// The API server passes this on as an internal error: in etcd's words or, past 2 MiB, in gRPC's, with a size that varies.
fn is_too_large_for_etcd(message: &str) -> bool {
    message == "etcdserver: request is too large"
        || (message.starts_with("rpc error: code = ResourceExhausted") && message.contains("message larger than max"))
}

/// The server lists several faults of one object in random order, which would make each retry look like a new error.
fn with_sorted_faults(message: &str) -> String {
    fn sorted(mut faults: Vec<&str>) -> String {
        faults.sort_unstable();
        faults.join("; ")
    }
    if let Some((head, faults)) = message.split_once("errors:\n") {
        return format!("{head}{}", sorted(faults.lines().map(str::trim).collect()));
    }
    let listed = message.split_once(" is invalid: [").and_then(|(head, rest)| Some((head, rest.strip_suffix(']')?)));
    let Some((head, list)) = listed else { return message.to_owned() };
    let starts_fault = |rest: &str| rest.split_once(": ").is_some_and(|(field, _)| !field.contains([' ', '"']));
    let (mut faults, mut start) = (Vec::new(), 0);
    for (comma, separator) in list.match_indices(", ") {
        if starts_fault(&list[comma + separator.len()..]) {
            faults.push(&list[start..comma]);
            start = comma + separator.len();
        }
    }
    faults.push(&list[start..]);
    format!("{head} is invalid: {}", sorted(faults))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_that_etcd_cannot_take_is_told_from_one_that_a_webhook_finds_too_large() {
        let refusal = |message: &str| {
            ApiError::from_body(500, serde_json::json!({"message": message, "code": 500}).to_string().as_bytes())
        };
        let grpc = "rpc error: code = ResourceExhausted desc = trying to send message larger than max (2099 vs. 2097)";
        for refusal in ["etcdserver: request is too large", grpc].map(refusal) {
            assert!(refusal.is_past_limit() && refusal.is_invalid() && refusal.to_string() == TOO_LARGE_FOR_ETCD);
        }
        assert!(!refusal("admission webhook denied the request: the disk is too large").is_past_limit());
    }

    #[test]
    fn faults_are_put_in_order() {
        assert_eq!(
            with_sorted_faults(
                r#"W "a" is invalid: [spec.z: Unsupported value: "c": supported values: "a", "b", spec.a: Required value]"#
            ),
            r#"W "a" is invalid: spec.a: Required value; spec.z: Unsupported value: "c": supported values: "a", "b""#,
        );
        assert_eq!(with_sorted_faults("patch: errors:\n  .b: no\n  .a: no"), "patch: .a: no; .b: no");
        assert_eq!(with_sorted_faults("plain, simple: words"), "plain, simple: words");
    }
}
