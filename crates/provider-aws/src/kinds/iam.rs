//! The kinds of AWS IAM.

pub(super) mod policy;
pub(super) mod role;

use aws_sdk_iam::types::{RoleLastUsed, Tag};

use super::prelude::*;

const NOT_FOUND: &[&str] = &["NoSuchEntity"];
const TERMINAL: &[&str] = &["InvalidInput", "MalformedPolicyDocument", "ValidationError"];

shapes! {
    Tag { key, value }
    RoleLastUsed { last_used_date, region }
}

/// IAM's names ignore case.
fn name() -> Field {
    Field::text("name", "Its name.").compared_as(Comparison::Word).required().create_only()
}

fn path() -> Field {
    Field::text("path", "The folder in its ARN, between slashes.").create_only()
}

/// IAM sends documents percent-encoded.
fn decoded(document: Option<&str>) -> Value {
    let decode = |text: &str| {
        let is_plain = text.trim_start().starts_with('{');
        if is_plain { text.to_owned() } else { percent_encoding::percent_decode_str(text).decode_utf8_lossy().into() }
    };
    json!(document.map(decode))
}
