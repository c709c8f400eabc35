//! The kinds of Amazon SNS.

pub(super) mod subscription;
pub(super) mod topic;

use aws_sdk_sns::types::Tag;

use super::prelude::*;

const NOT_FOUND: &[&str] = &["NotFound"];
const TERMINAL: &[&str] = &["InvalidParameter"];
const ROLE: Referent = Referent::arn("iam", "Role");
/// SNS fills in the parts of a delivery policy that were left out.
const DELIVERY: Comparison = Comparison::Settings(Rules::defaulted(&[
    "backoffFunction",
    "defaultRequestPolicy",
    "headerContentType",
    "maxDelayTarget",
    "minDelayTarget",
    "numRetries",
    "requestPolicy",
]));

shapes! {
    Tag { key, value }
}
