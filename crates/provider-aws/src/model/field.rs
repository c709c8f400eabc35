//! One field of a spec or a status, and references that stand in for one.

use plumb_managed::Difference;
use serde_json::{Value, json};

use super::Members;
use super::shape::{Invalid, Shape, field};
use crate::aws::{Error, Result};
use crate::compare::{Comparison, Rules, is_zero};

/// A top-level field. Unless told otherwise, it is optional, can be edited, and is not compared when omitted.
pub(crate) struct Field {
    pub(crate) name: String,
    pub(super) schema: Value,
    pub(super) required: bool,
    /// Its name in the service's map of attributes, if it is one of those.
    pub(crate) attribute: Option<String>,
    /// Whether its first value is kept in `status.createdWith`.
    pub(crate) remembered: bool,
    /// Whether AWS never reports it, so that it can be compared only with `status.createdWith`.
    pub(crate) unreported: bool,
    pub(crate) create_only: bool,
    comparison: Comparison,
    /// What it is on a resource that does not have it, if it can be removed.
    omitted: Option<Value>,
    /// What it returns to, if it cannot be removed but has a default.
    pub(crate) default: Option<Value>,
    /// Whether a value that no spec asked for is drift.
    pub(crate) enforced: bool,
    pub(crate) members: Option<Members>,
    parse: fn(&Value, &str) -> Result<(), Invalid>,
}

impl Field {
    pub(crate) fn of<T: Shape>(name: impl Into<String>, description: impl Into<String>) -> Self {
        let mut schema = T::schema();
        schema["description"] = description.into().into();
        Self {
            name: name.into(),
            schema,
            required: false,
            attribute: None,
            remembered: false,
            unreported: false,
            create_only: false,
            comparison: Comparison::Data(Rules::NONE),
            omitted: None,
            default: None,
            enforced: false,
            members: None,
            parse: |spec, name| field::<Option<T>>(spec, name).map(drop),
        }
    }

    pub(crate) fn text(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self::of::<String>(name, description)
    }

    pub(crate) fn required(self) -> Self {
        Self { required: true, ..self }
    }

    pub(crate) fn compared_as(self, comparison: Comparison) -> Self {
        Self { comparison, ..self }
    }

    pub(crate) fn with(self, rules: Rules) -> Self {
        self.compared_as(Comparison::Data(rules))
    }

    /// Dropping it from the spec removes it from the resource. A value that the spec never stated stays, and is
    /// reported.
    pub(crate) fn removable(self) -> Self {
        self.or(Value::Null)
    }

    /// Like [`Field::removable`], where removing means setting this value, which AWS also means by reporting none.
    pub(crate) fn or(self, default: impl Into<Value>) -> Self {
        Self { omitted: Some(default.into()), ..self }
    }

    /// Dropping it from the spec sets this value, which every new resource has.
    pub(crate) fn resets_to(self, default: impl Into<Value>) -> Self {
        Self { default: Some(default.into()), ..self }
    }

    /// A value that turns up while the object manages the resource is removed, even if the spec never had the field.
    /// This is only for what ACK removes too.
    pub(crate) fn enforced(self) -> Self {
        Self { enforced: true, ..self }
    }

    /// Each of its members is stated, kept or removed on its own.
    pub(crate) fn members(self, members: Members) -> Self {
        Self { members: Some(members), ..self }
    }

    /// Whether taking it, or a member of it, out of the spec changes the resource.
    pub(crate) fn can_be_dropped(&self) -> bool {
        self.omitted.is_some() || self.default.is_some() || self.members.is_some()
    }

    /// An edit is reported, and never applied.
    pub(crate) fn create_only(self) -> Self {
        Self { create_only: true, ..self }
    }

    /// Create-only, and the API server refuses an edit.
    pub(crate) fn immutable(mut self) -> Self {
        self.schema["x-kubernetes-validations"] = json!([plumb_api::crd::immutable()]);
        self.create_only()
    }

    pub(crate) fn remembered(self) -> Self {
        Self { remembered: true, ..self }
    }

    /// Create-only, and AWS never says what it was.
    pub(crate) fn unreported(self) -> Self {
        Self { unreported: true, ..self.create_only().remembered() }
    }

    /// Whether it may be part of a resource's name, and yet the API server lets it be edited.
    pub(super) fn may_rename(&self) -> bool {
        self.create_only && self.schema["type"] == "string" && self.schema["x-kubernetes-validations"].is_null()
    }

    /// Whether there is any point in reading it from AWS.
    pub(crate) fn is_compared(&self, spec: &Value) -> bool {
        self.omitted.is_some() || !spec[&self.name].is_null()
    }

    /// Whether an adopted spec needs this value, or says the same without it.
    pub(crate) fn is_worth_stating(&self, value: &Value) -> bool {
        match &self.omitted {
            Some(default) => !value.is_null() && !self.comparison.same(&self.name, default, value),
            None => value.is_boolean() || !is_zero(value),
        }
    }

    /// The value that a spec asks for.
    pub(crate) fn wanted<'a>(&'a self, stated: &'a Value) -> &'a Value {
        self.omitted.as_ref().filter(|_| stated.is_null()).unwrap_or(stated)
    }

    pub(crate) fn check(&self, spec: &Value) -> Result<()> {
        let name = &self.name;
        let value = &spec[name];
        if self.required && value.is_null() {
            return Err(Error::terminal(format!("spec.{name} is required")));
        }
        (self.parse)(spec, name)?;
        self.comparison.check(value).map_err(|why| Error::terminal(format!("spec.{name}{why}")))
    }

    pub(crate) fn difference(&self, want: &Value, have: &Value) -> Option<Difference> {
        let is_asked = self.omitted.is_some() || !want.is_null();
        let differs = is_asked && !self.comparison.same(&self.name, self.wanted(want), self.wanted(have));
        differs.then(|| Difference { field: format!("spec.{}", self.name), create_only: self.create_only })
    }
}

/// A field that names another object, from which a sibling field gets its value. Paths are dotted, below `spec`.
pub(crate) struct Reference {
    pub(crate) at: String,
    pub(crate) fills: String,
    pub(crate) referent: Referent,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Referent {
    /// The value at a JSON pointer, in an object of one of ACK's kinds.
    Resource { service: &'static str, kind: &'static str, value: &'static str },
    /// A key of a Secret.
    Secret,
}

impl Referent {
    pub(crate) const KEY_ID: Self = Self::Resource { service: "kms", kind: "Key", value: "/status/keyID" };
    pub(crate) const POLICY_DOCUMENT: Self =
        Self::Resource { service: "iam", kind: "Policy", value: "/spec/policyDocument" };

    pub(crate) const fn arn(service: &'static str, kind: &'static str) -> Self {
        Self::Resource { service, kind, value: "/status/ackResourceMetadata/arn" }
    }
}

impl Reference {
    pub(crate) fn new(at: impl Into<String>, fills: impl Into<String>, referent: Referent) -> Self {
        Self { at: at.into(), fills: fills.into(), referent }
    }

    /// Whether it is a list of references, which ACK's name for the field tells.
    pub(crate) fn is_list(&self) -> bool {
        self.at.ends_with("Refs")
    }
}
