//! Builds the paths of requests from names that users and functions have chosen.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

use crate::ApiError;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Escapes a value in a query string.
pub(crate) fn escape(value: &str) -> PercentEncode<'_> {
    utf8_percent_encode(value, ESCAPED)
}

/// Escapes one segment of a path, and refuses a name that would lead to another path.
pub(crate) fn segment(name: &str) -> Result<PercentEncode<'_>, ApiError> {
    if matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
        return Err(ApiError::Malformed(format!("{name:?} is not a valid name")));
    }
    Ok(escape(name))
}

/// The path under which an `apiVersion` is served, such as `/apis/apps/v1`.
pub(crate) fn group_version(api_version: &str) -> Result<String, ApiError> {
    Ok(match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group)?, segment(version)?),
        None => format!("/api/{}", segment(api_version)?),
    })
}
