//! How a kind is described. The lifecycle, the comparison and the CRD are all derived from a [`Kind`].

mod crd;
mod field;
mod members;
mod resource;
pub(crate) mod shape;
mod unknown;

use std::collections::BTreeMap;
use std::time::Duration;

use plumb_api::crd::Column;
use plumb_managed::Difference;
use plumb_object::TypeRef;
use serde_json::Value;

pub(crate) use self::crd::{CORE_GROUP, Definition};
pub(crate) use self::field::{Field, Reference, Referent};
pub(crate) use self::members::Members;
pub(crate) use self::resource::{Change, Creation, Deletion, Live, Purpose, Request, Resource, State};
use crate::aws::{Error, Result};
use crate::patterns::tags::TagsAt;

pub(crate) const VERSION: &str = "v1alpha1";
/// The field of a status that holds a copy of what `kubectl replace` wipes.
pub(crate) const RECOVERY: &str = "recovery";

/// IAM, SQS and SNS give the code for a bad request also when it names a principal, a queue or a role that is still on
/// its way. Only these words tell.
const DEPENDENCY_NOT_READY: [&str; 4] = ["Invalid principal", "Dead letter target", "not a valid role", "RoleArn"];

/// One of ACK's kinds.
pub(crate) struct Kind {
    /// The first label of its API group.
    pub(crate) service: &'static str,
    pub(crate) name: &'static str,
    pub(crate) plural: &'static str,
    pub(crate) description: &'static str,
    pub(crate) identity: Identity,
    /// The fields of the spec. The first is the resource's name, if it has one.
    pub(crate) spec: Vec<Field>,
    pub(crate) tags: Option<TagsAt>,
    pub(crate) references: Vec<Reference>,
    pub(crate) status: Vec<Field>,
    /// The printer columns, beside those that every kind has.
    pub(crate) columns: Vec<Column>,
    /// AWS's codes for requests that will never succeed as they are.
    pub(crate) terminal_codes: &'static [&'static str],
    pub(crate) resource: &'static dyn Resource,
}

/// How one resource of a kind is told from all others.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Identity {
    /// By the name in this field of the spec, which also ends its ARN. `serial` is a field of the status that differs
    /// between successive resources of one name, if AWS has such a thing.
    Name { field: &'static str, serial: Option<&'static str> },
    /// By a URL or ARN that follows from its name, under this key.
    Address { key: &'static str, serial: Option<&'static str> },
    /// By an ID that AWS makes up, under this key. Nothing stops a second create from making a second resource.
    Generated { key: &'static str },
}

impl Identity {
    /// Its key in the annotation `adoption-fields`.
    pub(crate) fn key(self) -> &'static str {
        let (Self::Name { field: key, .. } | Self::Address { key, .. } | Self::Generated { key }) = self;
        key
    }

    /// The identifier in a status.
    pub(crate) fn of(self, status: &Value) -> Option<&str> {
        let arn = status["ackResourceMetadata"]["arn"].as_str();
        match self {
            Self::Name { .. } => arn?.rsplit([':', '/']).next(),
            _ if self.key() == "arn" => arn,
            _ => status[self.key()].as_str(),
        }
    }

    /// What in a status tells a resource from an earlier one with the same identifier.
    pub(crate) fn serial(self, status: &Value) -> Option<&str> {
        match self {
            Self::Name { serial, .. } | Self::Address { serial, .. } => status[serial?].as_str(),
            Self::Generated { .. } => None,
        }
    }

    /// How long AWS may take to show a new resource. Where guessing too short would make a second one, it is generous.
    pub(crate) fn lag(self) -> Duration {
        Duration::from_secs(if matches!(self, Self::Generated { .. }) { 60 } else { 10 })
    }
}

impl Kind {
    pub(crate) fn group(&self) -> String {
        format!("{}.{CORE_GROUP}", self.service)
    }

    pub(crate) fn r#type(&self) -> TypeRef {
        TypeRef::new(format!("{}/{VERSION}", self.group()), self.name)
    }

    pub(crate) fn finalizer(&self) -> String {
        format!("finalizers.{}/{}", self.group(), self.name)
    }

    /// Whether nothing in a spec can find a resource: only its ID can, or the owner tag.
    pub(crate) fn is_nameless(&self) -> bool {
        matches!(self.identity, Identity::Generated { .. }) && self.tags.is_some()
    }

    /// Whether an identifier names the same resource in every region.
    pub(crate) fn is_global(&self) -> bool {
        matches!(self.service, "iam" | "s3")
    }

    /// Refuses a spec that AWS could not take, and puts the rest into the form that the kind compares and sends.
    pub(crate) fn prepare(&self, spec: &mut Value) -> Result<()> {
        self.resource.normalize(spec)?;
        self.spec.iter().try_for_each(|field| field.check(spec))
    }

    /// Takes out the nested fields that this release lacks. For each field of the spec that had any, names the first.
    pub(crate) fn prune_unknown(&self, spec: &mut Value) -> BTreeMap<String, String> {
        let mut found = BTreeMap::new();
        for field in &self.spec {
            if let Some(rest) = spec.get_mut(&field.name).and_then(|value| unknown::prune(&field.schema, value)) {
                found.insert(format!("spec.{}", field.name), format!("spec.{}{rest}", field.name));
            }
        }
        found
    }

    /// Where a resource is not as its spec says. With `stated_only`, what the spec omits is not compared at all.
    pub(crate) fn differences(&self, spec: &Value, live: &Value, stated_only: bool) -> Vec<Difference> {
        let compared = self.spec.iter().filter(|field| !(stated_only && spec[&field.name].is_null()));
        compared.filter_map(|field| field.difference(&spec[&field.name], &live[&field.name])).collect()
    }

    /// The part of a spec that is kept in `status.createdWith`.
    pub(crate) fn remembered(&self, spec: &Value) -> Value {
        let fields = self.spec.iter().filter(|field| field.remembered);
        shape::object(fields.map(|field| (field.name.as_str(), spec[&field.name].clone())))
    }

    /// The part of a spec whose edit could lose track of a resource. What it omits is null.
    pub(crate) fn naming(&self, spec: &Value) -> Value {
        let fields = self.spec.iter().filter(|field| field.may_rename());
        fields.map(|field| (field.name.clone(), spec[&field.name].clone())).collect()
    }

    /// Marks an error that no retry can cure.
    pub(crate) fn classify(&self, error: Error) -> Error {
        let is_early = DEPENDENCY_NOT_READY.iter().any(|words| error.message.contains(words));
        let is_terminal = error.is(self.terminal_codes) && !is_early;
        if is_terminal { error.into_terminal() } else { error }
    }
}
