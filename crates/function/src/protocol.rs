//! The messages of `RunFunction`, the protocol's one call. Versions v1 and v1beta1 share them.
//!
//! Maps are ordered, so equal requests have equal bytes. Messages for which absent and empty mean the same are
//! declared `required`, which spares every reader an `Option`.

use std::collections::BTreeMap;
use std::time::Duration;

use prost::{Enumeration, Message, Oneof};

use crate::{CallError, Document, footprint};

/// Secret values by key.
pub type SecretData = BTreeMap<String, Vec<u8>>;

/// What a function is asked.
#[derive(Clone, PartialEq, Message)]
pub struct Request {
    /// About the request itself.
    #[prost(message, required, tag = "1")]
    pub meta: RequestMeta,
    /// What exists. Every step of a run sees the same.
    #[prost(message, required, tag = "2")]
    pub observed: State,
    /// What the earlier steps want.
    #[prost(message, required, tag = "3")]
    pub desired: State,
    /// The step's `input`.
    #[prost(message, optional, tag = "4")]
    pub input: Option<Document>,
    /// Scratch data that steps hand on.
    #[prost(message, optional, tag = "5")]
    pub context: Option<Document>,
    /// The answers to [`Requirements::extra_resources`].
    #[prost(btree_map = "string, message", tag = "6")]
    pub extra_resources: BTreeMap<String, Resources>,
    /// The step's credentials, by name.
    #[prost(btree_map = "string, message", tag = "7")]
    pub credentials: BTreeMap<String, Credentials>,
    /// The answers to [`Requirements::resources`].
    #[prost(btree_map = "string, message", tag = "8")]
    pub required_resources: BTreeMap<String, Resources>,
    /// The answers to [`Requirements::schemas`].
    #[prost(btree_map = "string, message", tag = "9")]
    pub required_schemas: BTreeMap<String, Schema>,
}

/// What a function answers.
#[derive(Clone, PartialEq, Message)]
pub struct Response {
    /// About the response itself.
    #[prost(message, required, tag = "1")]
    pub meta: ResponseMeta,
    /// Everything that should exist. It replaces the request's `desired`.
    #[prost(message, required, tag = "2")]
    pub desired: State,
    /// Messages for the user. A fatal one ends the run.
    #[prost(message, repeated, tag = "3")]
    pub results: Vec<FunctionResult>,
    /// The context for the next step.
    #[prost(message, optional, tag = "4")]
    pub context: Option<Document>,
    /// What the function wants to be called again with.
    #[prost(message, required, tag = "5")]
    pub requirements: Requirements,
    /// Conditions for the composite.
    #[prost(message, repeated, tag = "6")]
    pub conditions: Vec<Condition>,
    /// Data that an Operation keeps.
    #[prost(message, optional, tag = "7")]
    pub output: Option<Document>,
}

impl Response {
    /// Decodes what a function sent, unless that would take too much memory.
    pub fn from_wire(bytes: &[u8]) -> Result<Self, CallError> {
        let refused = |message| CallError::Refused { code: tonic::Code::Internal, message };
        match footprint::reason_to_refuse(bytes) {
            Some(why) => Err(refused(why)),
            None => Self::decode(bytes).map_err(|error| refused(error.to_string())),
        }
    }

    /// The answer that changes nothing: the request's desired state and context, handed on.
    pub fn to(request: &Request) -> Self {
        Self {
            meta: ResponseMeta { tag: request.meta.tag.clone(), ttl: None },
            desired: request.desired.clone(),
            context: request.context.clone(),
            ..Self::default()
        }
    }

    /// Adds a result aimed at the composite.
    pub fn add_result(&mut self, severity: Severity, message: impl Into<String>) {
        self.results.push(FunctionResult {
            severity: severity.into(),
            message: message.into(),
            reason: None,
            target: Some(Target::Composite.into()),
        });
    }

    /// The first fatal result.
    pub fn fatal(&self) -> Option<&FunctionResult> {
        self.results.iter().find(|result| result.severity() == Severity::Fatal)
    }

    /// How long the answer holds, if it sets a positive limit.
    pub fn ttl(&self) -> Option<Duration> {
        let ttl = self.meta.ttl?;
        let seconds = Duration::from_secs(u64::try_from(ttl.seconds).ok()?);
        let nanos = Duration::from_nanos(u64::try_from(ttl.nanos).ok()?);
        Some(seconds.saturating_add(nanos)).filter(|ttl| !ttl.is_zero())
    }
}

/// Facts about a request.
#[derive(Clone, PartialEq, Message)]
pub struct RequestMeta {
    /// Equal for equal requests. Empty for built-in functions, which have no use for it.
    #[prost(string, tag = "1")]
    pub tag: String,
    /// What the caller supports.
    #[prost(enumeration = "Capability", repeated, tag = "2")]
    pub capabilities: Vec<i32>,
}

/// Facts about a response.
#[derive(Clone, PartialEq, Message)]
pub struct ResponseMeta {
    /// The request's tag.
    #[prost(string, tag = "1")]
    pub tag: String,
    /// How long the response holds. Read it through [`Response::ttl`].
    #[prost(message, optional, tag = "2")]
    pub ttl: Option<Ttl>,
}

/// A `google.protobuf.Duration`.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Ttl {
    /// Whole seconds.
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    /// The rest.
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

impl From<Duration> for Ttl {
    fn from(duration: Duration) -> Self {
        Self {
            seconds: duration.as_secs().try_into().unwrap_or(i64::MAX),
            nanos: duration.subsec_nanos().try_into().unwrap_or_default(),
        }
    }
}

/// A composite with its children, as they are or as they should be.
#[derive(Clone, PartialEq, Message)]
pub struct State {
    /// The composite. Of a desired one, only the status counts.
    #[prost(message, required, tag = "1")]
    pub composite: Resource,
    /// The children, by pipeline key.
    #[prost(btree_map = "string, message", tag = "2")]
    pub resources: BTreeMap<String, Resource>,
}

/// A Kubernetes object with what the protocol knows about it.
#[derive(Clone, PartialEq, Message)]
pub struct Resource {
    /// The object.
    #[prost(message, required, tag = "1")]
    pub resource: Document,
    /// What its connection Secret holds, or should hold.
    #[prost(btree_map = "string, bytes", tag = "2")]
    pub connection_details: SecretData,
    /// The functions' verdict on a desired resource.
    #[prost(enumeration = "Ready", tag = "3")]
    pub ready: i32,
}

impl<T: Into<Document>> From<T> for Resource {
    fn from(resource: T) -> Self {
        Self { resource: resource.into(), connection_details: SecretData::new(), ready: Ready::Unspecified.into() }
    }
}

/// The objects that matched one requirement.
#[derive(Clone, PartialEq, Message)]
pub struct Resources {
    /// The matches, ordered by namespace and name.
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<Resource>,
}

/// One named credential.
#[derive(Clone, PartialEq, Message)]
pub struct Credentials {
    /// Its content.
    #[prost(message, required, tag = "1")]
    pub credential_data: CredentialData,
}

/// The content of a credential.
#[derive(Clone, PartialEq, Message)]
pub struct CredentialData {
    /// The Secret's data.
    #[prost(btree_map = "string, bytes", tag = "1")]
    pub data: SecretData,
}

/// The answer to one schema requirement.
#[derive(Clone, PartialEq, Message)]
pub struct Schema {
    /// The OpenAPI schema, if the kind is known.
    #[prost(message, optional, tag = "1")]
    pub openapi_v3: Option<Document>,
}

/// What a function needs to see, under names of its choosing.
#[derive(Clone, PartialEq, Message)]
pub struct Requirements {
    /// The older spelling of `resources`.
    #[prost(btree_map = "string, message", tag = "1")]
    pub extra_resources: BTreeMap<String, ResourceSelector>,
    /// Objects.
    #[prost(btree_map = "string, message", tag = "2")]
    pub resources: BTreeMap<String, ResourceSelector>,
    /// Schemas.
    #[prost(btree_map = "string, message", tag = "3")]
    pub schemas: BTreeMap<String, SchemaSelector>,
}

/// Names some objects of one kind.
#[derive(Clone, PartialEq, Message)]
pub struct ResourceSelector {
    /// The group and version.
    #[prost(string, tag = "1")]
    pub api_version: String,
    /// The kind.
    #[prost(string, tag = "2")]
    pub kind: String,
    /// Which ones. Without it, all.
    #[prost(oneof = "Match", tags = "3, 4")]
    pub matching: Option<Match>,
    /// Where to look. Without it, labels match in every namespace.
    #[prost(string, optional, tag = "5")]
    pub namespace: Option<String>,
}

/// How a [`ResourceSelector`] chooses.
#[derive(Clone, PartialEq, Oneof)]
pub enum Match {
    /// The object of this name.
    #[prost(string, tag = "3")]
    Name(String),
    /// The objects with these labels.
    #[prost(message, tag = "4")]
    Labels(MatchLabels),
}

/// Labels that must all be present.
#[derive(Clone, PartialEq, Message)]
pub struct MatchLabels {
    /// The labels.
    #[prost(btree_map = "string, string", tag = "1")]
    pub labels: BTreeMap<String, String>,
}

/// Names the schema of one kind.
#[derive(Clone, PartialEq, Message)]
pub struct SchemaSelector {
    /// The group and version.
    #[prost(string, tag = "1")]
    pub api_version: String,
    /// The kind.
    #[prost(string, tag = "2")]
    pub kind: String,
}

/// A function's message, which becomes an event or, if fatal, an error.
#[derive(Clone, PartialEq, Message)]
pub struct FunctionResult {
    /// How bad it is.
    #[prost(enumeration = "Severity", tag = "1")]
    pub severity: i32,
    /// The text.
    #[prost(string, tag = "2")]
    pub message: String,
    /// The event's reason.
    #[prost(string, optional, tag = "3")]
    pub reason: Option<String>,
    /// Who should see it.
    #[prost(enumeration = "Target", optional, tag = "4")]
    pub target: Option<i32>,
}

/// A condition that a function sets on the composite.
#[derive(Clone, PartialEq, Message)]
pub struct Condition {
    /// Its type.
    #[prost(string, tag = "1")]
    pub r#type: String,
    /// Whether it holds.
    #[prost(enumeration = "ConditionStatus", tag = "2")]
    pub status: i32,
    /// Why, in one word.
    #[prost(string, tag = "3")]
    pub reason: String,
    /// Why, for people.
    #[prost(string, optional, tag = "4")]
    pub message: Option<String>,
    /// Who should carry it.
    #[prost(enumeration = "Target", optional, tag = "5")]
    pub target: Option<i32>,
}

/// A part of the protocol that a caller supports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum Capability {
    /// Nothing.
    Unspecified = 0,
    /// This list is complete.
    Capabilities = 1,
    /// [`Requirements::resources`].
    RequiredResources = 2,
    /// [`Request::credentials`].
    Credentials = 3,
    /// [`Response::conditions`].
    Conditions = 4,
    /// [`Requirements::schemas`].
    RequiredSchemas = 5,
}

/// The functions' verdict on a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum Ready {
    /// No step has judged it, which counts as not ready.
    Unspecified = 0,
    /// Ready.
    True = 1,
    /// Not ready.
    False = 2,
}

/// How bad a result is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Enumeration)]
#[repr(i32)]
pub enum Severity {
    /// Counts as a warning.
    Unspecified = 0,
    /// Ends the run.
    Fatal = 1,
    /// A warning event.
    Warning = 2,
    /// A normal event.
    Normal = 3,
}

/// Whom a result or condition is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum Target {
    /// Counts as the composite.
    Unspecified = 0,
    /// The composite.
    Composite = 1,
    /// The composite and its claim.
    CompositeAndClaim = 2,
}

/// Whether a function's condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum ConditionStatus {
    /// Counts as unknown.
    Unspecified = 0,
    /// Unknown.
    Unknown = 1,
    /// It holds.
    True = 2,
    /// It does not.
    False = 3,
}
