//! Whether a resource is an object's own. No I/O.
//!
//! A name proves nothing: somebody else may have made a resource of that name, even between our look and our create. So
//! a create gives the resource a tag with the object's token, and once the resource is known to be its own, the object
//! records which it is. That record outlasts the loss of the status in a restore from backup. It outlasts the loss of
//! the tag where something else tells the resource from a later one of the same name, and for a Bucket.

use std::collections::BTreeMap;

use plumb_managed::LastCreate;
use plumb_object::Metadata;
use plumb_object::json::items;
use serde_json::Value;

use super::conditions::TERMINAL;
use crate::model::{Identity, Kind, Live, RECOVERY, State};
use crate::patterns::tags::TagsAt;
use crate::patterns::{set, tags};

pub(super) const ADOPTED: &str = "services.k8s.aws/adopted";
/// `namespace/name/token`. With the name in it, a copy of an object does not inherit the resource.
pub(super) const OWNER: &str = "plumbline.dev/aws-owner";
/// The identifier of the resource.
const RESOURCE: &str = "plumbline.dev/aws-resource";
/// `account/region`, known before the status can say so.
const LOCATION: &str = "plumbline.dev/aws-place";
/// Until the resource is known, the fields of the spec that the create named it by, as JSON.
const ATTEMPT: &str = "plumbline.dev/aws-attempt";
/// The default tag by which ACK says which namespace a resource is managed from.
const NAMESPACE_TAG: &str = "services.k8s.aws/namespace";

/// What an object's annotations, finalizer and status say about which resource is its own.
#[derive(Debug)]
pub(super) struct Ownership {
    /// The value of the owner tag: the UID that the object first had.
    pub(super) token: String,
    pub(super) is_adopted: bool,
    basis: Basis,
    last_create: LastCreate,
    /// `namespace/name/`
    prefix: String,
    /// What the status says of the resource that was last seen.
    status_id: Option<String>,
    status_serial: Option<String>,
    location: Option<String>,
    attempted: Option<Value>,
    /// Whether the ownership annotations are there, and are this object's own.
    is_recorded: bool,
    /// Whether the object came with signs of ownership but without a status, as from a backup.
    pub(super) is_restored: bool,
    /// Whether only the status shows ownership: the object was replaced before `status.recovery` was first written.
    has_only_status: bool,
}

/// The grounds on which an object may own a resource.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Basis {
    None,
    /// A create has been tried, and what came of it is not known.
    Attempted,
    /// ACK has managed the object, and left its finalizer.
    Inherited,
    /// It made, adopted or inherited this resource.
    Confirmed(String),
}

/// Whose a resource is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    Us,
    Other,
    /// Its tags cannot be read, or may not all be visible yet.
    Unknown,
}

pub(super) fn is_adopted(metadata: &Metadata) -> bool {
    metadata.annotations.get(ADOPTED).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// Whether an object has the ownership annotations, and they are not copied from another.
pub(super) fn is_recorded(metadata: &Metadata) -> bool {
    metadata.annotations.get(OWNER).is_some_and(|owner| owner.starts_with(&prefix(metadata)))
}

/// Whether an object's annotations show that it holds some other resource.
pub(super) fn names_another_resource(metadata: &Metadata, id: &str) -> bool {
    metadata.annotations.get(RESOURCE).is_some_and(|held| !has_same_name(held, id))
}

/// Whether two identifiers agree but for a URL's host. SQS gives a queue another URL at each of its endpoints.
fn has_same_name(one: &str, other: &str) -> bool {
    one.rsplit('/').next() == other.rsplit('/').next()
}

fn prefix(metadata: &Metadata) -> String {
    format!("{}/{}/", metadata.namespace.as_deref().unwrap_or_default(), metadata.name)
}

impl Ownership {
    pub(super) fn read(kind: &Kind, metadata: &Metadata, status: &Value) -> Self {
        let prefix = prefix(metadata);
        let owner = metadata.annotations.get(OWNER);
        let token = owner.and_then(|owner| owner.strip_prefix(&prefix));
        let basis = match (token, metadata.annotations.get(RESOURCE)) {
            (Some(_), Some(id)) => Basis::Confirmed(id.clone()),
            (Some(_), None) => Basis::Attempted,
            _ if owner.is_none() && metadata.finalizers.contains(&kind.finalizer()) => Basis::Inherited,
            _ => Basis::None,
        };
        let last_create = LastCreate::of(&metadata.annotations, kind.identity.lag());
        // A create that made nothing binds the object to nothing.
        let own_annotation =
            |key| metadata.annotations.get(key).filter(|_| token.is_some() && last_create != LastCreate::Refused);
        let status_id = kind.identity.of(status).map(str::to_owned);
        // ACK also writes the ARN of a resource that it refuses as somebody else's.
        let is_terminal = |condition: &Value| condition["type"] == TERMINAL && condition["status"] == "True";
        let was_refused = items(&status["conditions"]).iter().any(is_terminal);
        Self {
            is_recorded: token.is_some(),
            is_restored: status_id.is_none()
                && (basis == Basis::Inherited || token.is_some_and(|token| token != metadata.uid)),
            has_only_status: basis == Basis::None && owner.is_none() && status.get(RECOVERY).is_none() && !was_refused,
            token: token.unwrap_or(&metadata.uid).into(),
            is_adopted: is_adopted(metadata),
            last_create,
            location: own_annotation(LOCATION).cloned(),
            attempted: own_annotation(ATTEMPT).and_then(|fields| serde_json::from_str(fields).ok()),
            status_id,
            status_serial: kind.identity.serial(status).map(Into::into),
            basis,
            prefix,
        }
    }

    /// Whether the object has a resource, or had one, and knows which.
    pub(super) fn has_resource(&self) -> bool {
        matches!(self.basis, Basis::Inherited | Basis::Confirmed(_)) && !self.has_lost_its_id()
    }

    /// Whether ACK may have made a resource for the object, and the status that said which is gone.
    pub(super) fn has_lost_its_id(&self) -> bool {
        self.basis == Basis::Inherited && self.status_id.is_none()
    }

    pub(super) fn is_recorded(&self) -> bool {
        self.is_recorded
    }

    /// Whether this very resource is known to be the object's, and is not merely one that it could take for its own.
    pub(super) fn owns(&self, kind: &Kind, live: &Live) -> bool {
        if self.has_tagged(live) {
            return true;
        }
        let id = self.ids(kind).into_iter().find(|id| self.has_resource() && has_same_name(id, &live.id));
        let with_id =
            |id: &str| Live { id: id.into(), status: live.status.clone(), tags: live.tags.clone(), ..Live::default() };
        id.is_some_and(|id| self.owner_of(kind, &with_id(id)) == Owner::Us)
    }

    /// Whether a resource has the owner tag that this object gives.
    pub(super) fn has_tagged(&self, live: &Live) -> bool {
        live.tags.as_ref().and_then(|tags| tags.get(tags::OWNER)) == Some(&self.token)
    }

    /// Whether a resource that the object created lacks its owner tag, and counts as its own by its serial alone.
    pub(super) fn rests_on_serial(&self, kind: &Kind, live: &Live) -> bool {
        let has_lost_tag = self.is_creator() && live.tags.is_some() && !self.has_tagged(live);
        has_lost_tag && self.status_serial.is_some() && self.owner_of(kind, live) == Owner::Us
    }

    pub(super) fn is_attempted(&self) -> bool {
        self.basis == Basis::Attempted
    }

    /// Whether the last create ended in doubt, and whatever it made would be visible by now.
    pub(super) fn create_has_settled(&self) -> bool {
        self.is_attempted() && self.last_create == LastCreate::Past
    }

    /// Whether the object created its resource, and so gave it the owner tag.
    pub(super) fn is_creator(&self) -> bool {
        !self.is_adopted && matches!(self.last_create, LastCreate::Recent | LastCreate::Past)
    }

    /// The account and the region that the resource is in, or may be in.
    pub(super) fn location(&self) -> Option<(&str, &str)> {
        self.location.as_ref()?.split_once('/')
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
        let seen = self.status_id.as_deref();
        match &self.basis {
            Basis::Attempted => Vec::new(),
            Basis::Inherited => seen.into_iter().collect(),
            Basis::None => seen.filter(|_| is_generated).into_iter().collect(),
            Basis::Confirmed(id) => {
                [id.as_str()].into_iter().chain(seen.filter(|seen| is_generated && seen != id)).collect()
            }
        }
    }

    /// Decides whose a resource is.
    pub(super) fn owner_of(&self, kind: &Kind, live: &Live) -> Owner {
        let tag = live.tags.as_ref().and_then(|tags| tags.get(tags::OWNER));
        let is_from_here = tag.is_none() && self.is_in_our_namespace(live) == Some(true);
        let is_ours = match self.basis {
            _ if tag == Some(&self.token) => true,
            Basis::None if self.has_only_status && is_from_here && self.status_id.as_ref() == Some(&live.id) => {
                !self.is_replaced(kind, live, false)
            }
            Basis::None => return Owner::Other,
            // Without tags, all that can be known is that it was absent just before the create.
            Basis::Attempted => kind.tags.is_none() && self.last_create != LastCreate::Refused,
            // ACK sets its finalizer before it creates, and a manifest may be copied with it. Without tags there is
            // only the spec to go by, and ACK would subscribe again and be given the same subscription.
            Basis::Inherited if self.status_id.is_none() => is_from_here || kind.tags.is_none(),
            Basis::Inherited | Basis::Confirmed(_) => {
                self.ids(kind).contains(&live.id.as_str()) && !self.is_replaced(kind, live, tag.is_some())
            }
        };
        if is_ours {
            return Owner::Us;
        }
        let tags_may_lag = kind.tags.is_some() && (live.tags.is_none() || self.last_create == LastCreate::Recent);
        // DynamoDB may show no tags on a table that it is still making.
        let may_be_creating =
            self.basis == Basis::Attempted && tag.is_none() && matches!(live.state, State::Pending(_));
        if tags_may_lag || may_be_creating { Owner::Unknown } else { Owner::Other }
    }

    /// Whether ACK's namespace tag names the object's namespace, if the resource has that tag.
    fn is_in_our_namespace(&self, live: &Live) -> Option<bool> {
        let namespace = live.tags.as_ref()?.get(NAMESPACE_TAG)?;
        Some(self.prefix.split('/').next() == Some(namespace.as_str()))
    }

    /// Whether a resource with the right identifier, but without this object's tag, has taken the place of its own.
    fn is_replaced(&self, kind: &Kind, live: &Live, has_other_owner: bool) -> bool {
        match self.status_serial.as_deref() {
            _ if has_other_owner && !self.is_adopted => true,
            Some(seen) => kind.identity.serial(&live.status) != Some(seen),
            None if matches!(kind.identity, Identity::Generated { .. }) => false,
            // S3 can only replace a bucket's tags as a whole, so anybody who sets one drops the owner tag.
            None if kind.tags == Some(TagsAt::TagSet) => {
                self.is_creator() && self.is_in_our_namespace(live) == Some(false)
            }
            None => self.is_creator() && self.last_create == LastCreate::Past && live.tags.is_some(),
        }
    }

    /// A create is about to be tried, so whatever was held before has gone.
    pub(super) fn begin_create(&mut self) {
        self.basis = Basis::Attempted;
        self.last_create = LastCreate::Recent;
        self.status_id = None;
        self.status_serial = None;
    }

    /// Notes that a resource is the object's own, unless it has no identifier yet.
    pub(super) fn confirm(&mut self, id: &str) {
        if !id.is_empty() {
            self.basis = Basis::Confirmed(id.into());
        }
    }

    pub(super) fn adopt(&mut self, id: &str) {
        self.basis = Basis::Confirmed(id.into());
        self.is_adopted = true;
        self.status_serial = None;
    }

    /// The annotations that record ownership. Before a create, `creating` has the fields that name the new resource,
    /// and the annotations record the attempt in place of an identifier.
    pub(super) fn annotations(
        &self,
        (account, region): (&str, &str),
        creating: Option<Value>,
    ) -> BTreeMap<String, Option<String>> {
        let resource = match &self.basis {
            _ if creating.is_some() => None,
            Basis::Confirmed(id) => Some(id.clone()),
            Basis::None | Basis::Attempted | Basis::Inherited => return BTreeMap::new(),
        };
        let mut annotations = BTreeMap::from([
            (OWNER.into(), Some(format!("{}{}", self.prefix, self.token))),
            (RESOURCE.into(), resource),
            (LOCATION.into(), Some(format!("{account}/{region}"))),
            (ATTEMPT.into(), creating.map(|fields| fields.to_string())),
        ]);
        if self.is_adopted {
            annotations.insert(ADOPTED.into(), Some("true".into()));
        }
        annotations
    }
}

#[cfg(test)]
mod tests;
