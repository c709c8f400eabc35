//! The four things that a kind can do in AWS.

use async_trait::async_trait;
use plumb_managed::Difference;
use serde_json::Value;

use super::Kind;
use super::shape::{Shape, field};
use crate::aws::{Aws, Result};
use crate::patterns::tags::{TagChange, Tags};

/// A kind's calls. None of them decides whether it should be made: the lifecycle does.
#[async_trait]
pub(crate) trait Resource: Sync {
    /// Settles alternative spellings of a spec, and refuses what the kind cannot do.
    fn normalize(&self, _spec: &mut Value) -> Result<()> {
        Ok(())
    }

    /// Looks up [`Request::id`] or, without one, whatever the spec describes. `None` only if AWS says it is absent.
    async fn read(&self, request: &Request<'_>) -> Result<Option<Live>>;

    /// Makes the resource with these tags, in one call. Whatever that call cannot set is left to an update.
    async fn create(&self, request: &Request<'_>, tags: &Tags) -> Result<Creation>;

    /// Removes differences: all of them, or as many as AWS takes at once.
    async fn update(&self, request: &Request<'_>, change: &Change<'_>) -> Result<()>;

    async fn delete(&self, request: &Request<'_>, live: &Live) -> Result<Deletion>;
}

/// What one object asks of AWS.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) aws: &'a Aws,
    pub(crate) kind: &'a Kind,
    /// The spec, with references resolved.
    pub(crate) spec: &'a Value,
    /// The values that remembered fields first had.
    pub(crate) created_with: &'a Value,
    /// The resource's identifier, once it is known.
    pub(crate) id: Option<&'a str>,
    /// The value of the owner tag on a resource that this object made.
    #[cfg_attr(not(feature = "ec2"), allow(dead_code, reason = "only EC2 finds resources by it"))]
    pub(crate) token: &'a str,
    pub(crate) purpose: Purpose,
}

/// How much of a resource is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Compare,
    /// The whole resource, to fill a spec.
    Adopt,
    /// Only whose it is, and what must go first.
    Delete,
}

impl Request<'_> {
    /// A field of the spec, as one of the SDK's types.
    pub(crate) fn get<T: Shape>(&self, name: &str) -> Result<T> {
        Ok(field(self.spec, name)?)
    }

    /// A string in the spec, unless it is empty.
    pub(crate) fn text(&self, name: &str) -> Option<String> {
        self.spec[name].as_str().filter(|text| !text.is_empty()).map(Into::into)
    }

    /// The identifier, or else the name in a field of the spec.
    pub(crate) fn id_or(&self, name: &str) -> Result<String> {
        self.id.map_or_else(|| self.get(name), |id| Ok(id.into()))
    }

    /// Whether the spec states a field that is worth a call of its own only then.
    pub(crate) fn states(&self, name: &str) -> bool {
        self.purpose == Purpose::Compare && !self.spec[name].is_null()
    }

    pub(crate) fn is_for_deletion(&self) -> bool {
        self.purpose == Purpose::Delete
    }
}

/// A resource, as AWS reports it.
#[derive(Debug, Default)]
pub(crate) struct Live {
    /// Its identifier, which is empty while AWS withholds it.
    pub(crate) id: String,
    pub(crate) arn: Option<String>,
    /// Its settings, in the spec's own fields.
    pub(crate) spec: Value,
    pub(crate) status: Value,
    /// Its tags, or `None` if they cannot be read yet, or the kind has none.
    pub(crate) tags: Option<Tags>,
    pub(crate) state: State,
}

/// Whether a resource is usable. The words complete a message, as in `Table orders: it is being created`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum State {
    #[default]
    Available,
    /// Not usable, and takes no change.
    Pending(String),
    /// Usable, but takes no further change.
    Busy(String),
    /// Not usable until somebody outside acts. It can be deleted.
    Blocked(String),
    Deleting,
}

/// What an update has to do.
pub(crate) struct Change<'a> {
    pub(crate) live: &'a Live,
    pub(crate) differences: &'a [Difference],
    pub(crate) tags: TagChange,
    /// Whether the object created the resource, and neither adopted it nor took it over from ACK.
    pub(crate) is_creator: bool,
}

impl Change<'_> {
    /// Whether a field of the spec differs.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.differences.iter().any(|difference| difference.field.strip_prefix("spec.") == Some(name))
    }
}

/// What a successful create call proves. Either way it gives the identifier.
pub(crate) enum Creation {
    /// It would have failed had the resource existed.
    New(String),
    /// It also succeeds on a resource that exists, which may be somebody else's.
    NewOrExisting(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deletion {
    /// It has gone, even if reads go on showing it for a while.
    Done,
    UnderWay,
}
