//! How a package records that it does work which its built-in cannot.
//!
//! `kubectl replace` wipes an annotation and a restore wipes the status, so each fact is in both, and either counts.

use plumb_object::Metadata;
use plumb_status::Condition;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::PackageStatus;
use crate::names::annotation::{PACKAGE_ON_DEMAND, REPLACES_BUILT_IN};

/// The condition that is True while a Provider's built-in serves it, and False where a package has had to step in.
pub const BUILT_IN: &str = "BuiltIn";

/// The condition of a package that has had to step in for its built-in.
pub fn package_needed(why: &str) -> Condition {
    Condition::new(BUILT_IN, false, "PackageNeeded").because(why)
}

/// Whether a Function's revisions are there only for the steps that its built-in cannot serve.
pub fn runs_on_demand(metadata: &Metadata, status: &PackageStatus) -> bool {
    metadata.annotations.get(PACKAGE_ON_DEMAND).is_some_and(|value| value == "true") || why_needed(status).is_some()
}

/// How the annotations on a Function begin that each say what a run has needed and its built-in has lacked.
pub const LACK_PREFIX: &str = "plumbline.dev/lack-";

/// The annotation for the runs of the steps that have this input.
pub fn lack_annotation(input: &Value) -> String {
    format!("{LACK_PREFIX}{}", &hex::encode(Sha256::digest(input.to_string()))[..16])
}

/// Why a Provider's package has taken over from its built-in, if it has.
pub fn replaces_built_in<'a>(metadata: &'a Metadata, status: &'a PackageStatus) -> Option<&'a str> {
    metadata.annotations.get(REPLACES_BUILT_IN).map(String::as_str).or_else(|| why_needed(status))
}

fn why_needed(status: &PackageStatus) -> Option<&str> {
    let stated = status.conditions.iter().find(|condition| condition.r#type == BUILT_IN)?;
    stated.is_false().then_some(&stated.message)
}
