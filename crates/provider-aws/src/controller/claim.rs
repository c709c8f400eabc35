//! Whether a resource is an object's own. No I/O.
//!
//! A name proves nothing: somebody else may have made a resource of that name, even between our look and our create. So
//! a create gives the resource a tag with the object's token, and once the resource is known to be its own, the object
//! records which it is. That record outlasts the loss of the status in a restore from backup. It outlasts the loss of the
//! tag only where something else tells the resource from a later one of the same name.

use std::collections::BTreeMap;

use plumb_api::Metadata;
use plumb_managed::LastCreate;
use serde_json::Value;

use crate::model::{Identity, Kind, Live, State};
use crate::patterns::{set, tags};

const ADOPTED: &str = "services.k8s.aws/adopted";
/// `namespace/name/token`. With the name in it, a copy of an object does not inherit the claim.
const OWNER: &str = "plumbline.dev/aws-owner";
/// The identifier of the resource.
const RESOURCE: &str = "plumbline.dev/aws-resource";
/// `account/region`, known before the status can say so.
const PLACE: &str = "plumbline.dev/aws-place";
/// Until the resource is known, the fields of the spec that the create named it by, as JSON.
const ATTEMPT: &str = "plumbline.dev/aws-attempt";
/// The default tag by which ACK says which namespace a resource is managed from.
const NAMESPACE_TAG: &str = "services.k8s.aws/namespace";

/// An object's claim to a resource.
#[derive(Debug)]
pub(super) struct Claim {
    /// The value of the owner tag: the UID that the object first had.
    pub(super) token: String,
    pub(super) is_adopted: bool,
    title: Title,
    last_create: LastCreate,
    /// `namespace/name/`
    prefix: String,
    /// What the status says of the resource that was last seen.
    seen_id: Option<String>,
    seen_serial: Option<String>,
    place: Option<String>,
    attempted: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Title {
    None,
    /// A create has been tried, and what came of it is not known.
    Attempted,
    /// ACK has managed the object, and left its finalizer.
    Inherited,
    /// It made, adopted or inherited this resource.
    Proven(String),
}

/// Whose a resource is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    Us,
    Another,
    /// Its tags cannot be read, or may not all be visible yet.
    Unclear,
}

pub(super) fn is_adopted(metadata: &Metadata) -> bool {
    metadata.annotations.get(ADOPTED).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

impl Claim {
    pub(super) fn read(kind: &Kind, metadata: &Metadata, status: &Value) -> Self {
        let prefix = format!("{}/{}/", metadata.namespace.as_deref().unwrap_or_default(), metadata.name);
        let owner = metadata.annotations.get(OWNER);
        let token = owner.and_then(|owner| owner.strip_prefix(&prefix));
        let title = match (token, metadata.annotations.get(RESOURCE)) {
            (Some(_), Some(id)) => Title::Proven(id.clone()),
            (Some(_), None) => Title::Attempted,
            _ if owner.is_none() && metadata.finalizers.contains(&kind.finalizer()) => Title::Inherited,
            _ => Title::None,
        };
        let last_create = LastCreate::of(&metadata.annotations, kind.identity.lag());
        // A create that made nothing binds the object to nothing.
        let noted =
            |key| metadata.annotations.get(key).filter(|_| token.is_some() && last_create != LastCreate::Refused);
        Self {
            token: token.unwrap_or(&metadata.uid).into(),
            is_adopted: is_adopted(metadata),
            last_create,
            place: noted(PLACE).cloned(),
            attempted: noted(ATTEMPT).and_then(|fields| serde_json::from_str(fields).ok()),
            seen_id: kind.identity.of(status).map(Into::into),
            seen_serial: kind.identity.serial(status).map(Into::into),
            title,
            prefix,
        }
    }

    /// Whether the object has a resource, or had one.
    pub(super) fn is_held(&self) -> bool {
        matches!(self.title, Title::Inherited | Title::Proven(_))
    }

    pub(super) fn is_attempted(&self) -> bool {
        self.title == Title::Attempted
    }

    /// Whether the last create ended in doubt, and whatever it made would be visible by now.
    pub(super) fn has_waited(&self) -> bool {
        self.is_attempted() && self.last_create == LastCreate::Past
    }

    /// Whether the object created its resource, and so gave it the owner tag.
    pub(super) fn is_maker(&self) -> bool {
        !self.is_adopted && matches!(self.last_create, LastCreate::Recent | LastCreate::Past)
    }

    /// The account and the region that the resource is in, or may be in.
    pub(super) fn place(&self) -> Option<(&str, &str)> {
        self.place.as_ref()?.split_once('/')
    }

    /// The spec as it was for a create whose outcome is not known, if it has named something else since.
    pub(super) fn attempted_spec(&self, spec: &Value) -> Option<Value> {
        let mut earlier = spec.clone();
        for (name, value) in self.attempted.as_ref().filter(|_| self.is_attempted())?.as_object()? {
            set(&mut earlier, name, value.clone());
        }
        (earlier != *spec).then_some(earlier)
    }

    /// The identifiers to look under. One that AWS generated cannot be derived from the spec, so the status counts too.
    pub(super) fn ids(&self, kind: &Kind) -> Vec<&str> {
        let is_generated = matches!(kind.identity, Identity::Generated { .. });
        let seen = self.seen_id.as_deref();
        match &self.title {
            Title::Attempted => Vec::new(),
            Title::Inherited => seen.into_iter().collect(),
            Title::None => seen.filter(|_| is_generated).into_iter().collect(),
            Title::Proven(id) => {
                [id.as_str()].into_iter().chain(seen.filter(|seen| is_generated && seen != id)).collect()
            }
        }
    }

    pub(super) fn judge(&self, kind: &Kind, live: &Live) -> Owner {
        let tag = live.tags.as_ref().and_then(|tags| tags.get(tags::OWNER));
        let is_ours = match self.title {
            _ if tag == Some(&self.token) => true,
            Title::None => return Owner::Another,
            // Without tags, all that can be known is that it was absent just before the create.
            Title::Attempted => kind.tags.is_none() && self.last_create != LastCreate::Refused,
            // ACK sets its finalizer before it creates, and a manifest may be copied with it.
            Title::Inherited if self.seen_id.is_none() => {
                let home = live.tags.as_ref().and_then(|tags| tags.get(NAMESPACE_TAG));
                tag.is_none() && home.is_some_and(|home| self.prefix.split('/').next() == Some(home.as_str()))
            }
            Title::Inherited | Title::Proven(_) => {
                self.ids(kind).contains(&live.id.as_str()) && !self.is_replaced(kind, live, tag.is_some())
            }
        };
        match is_ours {
            true => Owner::Us,
            false if kind.tags.is_some() && (live.tags.is_none() || self.last_create == LastCreate::Recent) => {
                Owner::Unclear
            }
            // DynamoDB may show no tags on a table that it is still making.
            false if self.title == Title::Attempted && tag.is_none() && matches!(live.state, State::Pending(_)) => {
                Owner::Unclear
            }
            false => Owner::Another,
        }
    }

    /// Whether a resource with the right identifier, but without this object's tag, has taken the place of its own.
    fn is_replaced(&self, kind: &Kind, live: &Live, has_other_owner: bool) -> bool {
        match self.seen_serial.as_deref() {
            _ if has_other_owner && !self.is_adopted => true,
            Some(seen) => kind.identity.serial(&live.status) != Some(seen),
            None if matches!(kind.identity, Identity::Generated { .. }) => false,
            None => self.is_maker() && self.last_create == LastCreate::Past && live.tags.is_some(),
        }
    }

    /// A create is about to be tried, so whatever was held before has gone.
    pub(super) fn attempt(&mut self) {
        (self.title, self.last_create, self.seen_id, self.seen_serial) =
            (Title::Attempted, LastCreate::Recent, None, None);
    }

    /// A resource that has no identifier yet cannot be recorded.
    pub(super) fn prove(&mut self, id: &str) {
        if !id.is_empty() {
            self.title = Title::Proven(id.into());
        }
    }

    pub(super) fn adopt(&mut self, id: &str) {
        (self.title, self.is_adopted, self.seen_serial) = (Title::Proven(id.into()), true, None);
    }

    /// The annotations that record it. Given the fields that name what is about to be created, as it will be meanwhile.
    pub(super) fn annotations(
        &self,
        (account, region): (&str, &str),
        creating: Option<Value>,
    ) -> BTreeMap<String, Option<String>> {
        let resource = match &self.title {
            _ if creating.is_some() => None,
            Title::Proven(id) => Some(id.clone()),
            Title::None | Title::Attempted | Title::Inherited => return BTreeMap::new(),
        };
        let adopted = self.is_adopted.then(|| (ADOPTED, Some("true".into())));
        let all = [
            (OWNER, Some(format!("{}{}", self.prefix, self.token))),
            (RESOURCE, resource),
            (PLACE, Some(format!("{account}/{region}"))),
            (ATTEMPT, creating.map(|fields| fields.to_string())),
        ];
        all.into_iter().chain(adopted).map(|(key, value)| (key.into(), value)).collect()
    }
}

#[cfg(test)]
mod tests;
