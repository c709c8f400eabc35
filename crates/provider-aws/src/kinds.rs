//! The kinds. Each is a description, and the calls that read, create, update and delete it.

mod bucket;
#[cfg(feature = "ec2")]
mod ec2;
mod iam;
mod queue;
mod sns;
mod table;

use std::sync::LazyLock;

use crate::model::Kind;

pub(crate) static ALL: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    vec![
        bucket::kind(),
        queue::kind(),
        sns::topic::kind(),
        sns::subscription::kind(),
        table::kind(),
        iam::role::kind(),
        iam::policy::kind(),
        #[cfg(feature = "ec2")]
        ec2::vpc::kind(),
        #[cfg(feature = "ec2")]
        ec2::subnet::kind(),
    ]
});

#[cfg(test)]
pub(crate) fn named(name: &str) -> &'static Kind {
    ALL.iter().find(|kind| kind.name == name).unwrap()
}

/// What nearly every kind uses.
mod prelude {
    pub(super) use async_trait::async_trait;
    pub(super) use plumb_api::crd::Column;
    pub(super) use plumb_object::json::items;
    pub(super) use serde_json::{Value, json};

    pub(super) use crate::aws::{Error, OrAbsent, Result};
    pub(super) use crate::compare::{Comparison, Rules};
    pub(super) use crate::model::shape::{Shape, object, shapes, string_enums};
    pub(super) use crate::model::*;
    pub(super) use crate::patterns::attributes::{self, attribute, attribute_as};
    pub(super) use crate::patterns::tags::{self, Tags, TagsAt};
    pub(super) use crate::patterns::{attachments, find_by_key, set};

    /// The settings for a create. If its answer were lost, the SDK's own retry could make a second resource, or be
    /// refused and so pass the first attempt off as one that did nothing.
    macro_rules! without_retries {
        ($sdk:ident) => {
            $sdk::Config::builder().retry_config($sdk::config::retry::RetryConfig::disabled())
        };
    }
    pub(super) use without_retries;

    /// The comparison for a string whose every character counts.
    pub(super) const EXACT: Comparison = Comparison::Data(Rules::NONE);

    pub(super) fn arn_column() -> Column {
        Column::text("ARN", ".status.ackResourceMetadata.arn").wide()
    }

    /// Unwraps a part of a response that AWS always gives.
    pub(super) fn from_response<T>(part: Option<T>, what: &str) -> Result<T> {
        part.ok_or_else(|| Error::in_doubt(format!("AWS's answer lacks {what}")))
    }
}
