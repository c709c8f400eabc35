//! Keeps the values of Secrets out of what is shown or stored.
//!
//! | What has the values | Use |
//! |---|---|
//! | A Secret, or an object that wraps one | [`hide_secrets`], or [`masked`] to keep changes visible |
//! | A message that may quote known values | [`KnownValues`] |
//! | The API server's refusal of a write | [`refusal`] |
//! | An object that is copied into a status | [`SecretFields`] |
//! | A diff, into which a function may have copied any Secret | [`Redactor`] |

mod fields;
mod known;
mod manifest;
mod redactor;
pub mod refusal;
mod sensitivity;

pub use fields::{SecretFields, redact_fields, redacted_fields};
pub use known::KnownValues;
pub use manifest::{hide_secrets, masked};
pub use redactor::Redactor;

/// What stands for a value in the output of commands.
pub const HIDDEN: &str = "(hidden)";
/// What stands for a value in the status of an Object.
pub const REDACTED: &str = "redacted";

/// The fields in which a Secret has its values.
const VALUE_FIELDS: [&str; 2] = ["data", "stringData"];
/// The shortest value that texts are searched for. A shorter one turns up in harmless text by chance.
const MIN_SEARCHED_BYTES: usize = 4;
