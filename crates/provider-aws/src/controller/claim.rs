//! Whether a resource is an object's own. No I/O.
//!
//! A name proves nothing: somebody else may have made a resource of that name, even between our look and our create. So
//! a create gives the resource a tag with the object's token, and once the resource is known to be its own, the object
//! records which it is. That record outlasts the loss of the tag, and the loss of the status in a restore from backup.

use std::collections::BTreeMap;

use plumb_api::Metadata;
use plumb_managed::LastCreate;
use serde_json::Value;

use crate::model::{Identity, Kind, Live};
use crate::patterns::tags;

const ADOPTED: &str = "services.k8s.aws/adopted";
/// `namespace/name/token`. With the name in it, a copy of an object does not inherit the claim.
const OWNER: &str = "plumbline.dev/aws-owner";
/// The identifier of the resource.
const RESOURCE: &str = "plumbline.dev/aws-resource";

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
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Title {
    None,
    /// A create has been tried, and what came of it is not known.
    Attempted,
    /// ACK has managed the object, and left its finalizer.
    Inherited,
    /// It made or adopted this resource.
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
        Self {
            token: token.unwrap_or(&metadata.uid).into(),
            is_adopted: is_adopted(metadata),
            last_create: LastCreate::of(&metadata.annotations, kind.identity.lag()),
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
            Title::Inherited | Title::Proven(_) => {
                let (ids, serial) = (self.ids(kind), kind.identity.serial(&live.status));
                let is_replaced = tag.is_some() || self.seen_serial.as_deref().is_some_and(|seen| Some(seen) != serial);
                (ids.is_empty() || ids.contains(&live.id.as_str())) && (self.is_adopted || !is_replaced)
            }
        };
        match is_ours {
            true => Owner::Us,
            false if kind.tags.is_some() && (live.tags.is_none() || self.last_create == LastCreate::Recent) => {
                Owner::Unclear
            }
            false => Owner::Another,
        }
    }

    /// A create is about to be tried, so whatever was held before has gone.
    pub(super) fn attempt(&mut self) {
        (self.title, self.last_create, self.seen_id, self.seen_serial) =
            (Title::Attempted, LastCreate::Recent, None, None);
    }

    /// ACK's objects stay as they are, and so does one whose resource has no identifier yet.
    pub(super) fn prove(&mut self, id: &str) {
        if self.title != Title::Inherited && !id.is_empty() {
            self.title = Title::Proven(id.into());
        }
    }

    pub(super) fn adopt(&mut self, id: &str) {
        (self.title, self.is_adopted) = (Title::Proven(id.into()), true);
    }

    /// The annotations that record it. With `for_create`, as it will be during one.
    pub(super) fn annotations(&self, for_create: bool) -> BTreeMap<String, Option<String>> {
        let resource = match &self.title {
            _ if for_create => None,
            Title::Proven(id) => Some(id.clone()),
            Title::None | Title::Attempted | Title::Inherited => return BTreeMap::new(),
        };
        let adopted = self.is_adopted.then(|| (ADOPTED, Some("true".into())));
        let all =
            [(OWNER, Some(format!("{}{}", self.prefix, self.token))), (RESOURCE, resource)].into_iter().chain(adopted);
        all.map(|(key, value)| (key.into(), value)).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds;

    const ATTEMPTED: (&str, &str) = (OWNER, "ns/it/first-uid");
    const PROVEN: (&str, &str) = (RESOURCE, "web");

    fn owner(annotations: &[(&str, &str)], has_finalizer: bool, tag: Option<&str>, serial: &str) -> Owner {
        let kind = kinds::ALL.iter().find(|kind| kind.name == "Role").unwrap();
        let metadata = Metadata {
            namespace: Some("ns".into()),
            name: "it".into(),
            uid: "uid".into(),
            annotations: annotations.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect(),
            finalizers: has_finalizer.then(|| kind.finalizer()).into_iter().collect(),
            ..Metadata::default()
        };
        let status = json!({"roleID": "A", "ackResourceMetadata": {"arn": "arn:aws:iam::1:role/web"}});
        let tags = Some(tag.map(|tag| (tags::OWNER.into(), tag.into())).into_iter().collect());
        let live = Live { id: "web".into(), status: json!({"roleID": serial}), tags, ..Live::default() };
        Claim::read(kind, &metadata, &status).judge(kind, &live)
    }

    #[test]
    fn after_an_attempt_only_the_tag_tells() {
        assert_eq!(owner(&[ATTEMPTED], true, Some("first-uid"), "B"), Owner::Us);
        assert_eq!(owner(&[ATTEMPTED], true, None, "A"), Owner::Another);
        let now = jiff::Timestamp::now().to_string();
        assert_eq!(
            owner(&[ATTEMPTED, ("crossplane.io/external-create-pending", &now)], true, None, "A"),
            Owner::Unclear
        );
    }

    #[test]
    fn a_proven_resource_stays_ours_without_its_tag_but_not_once_it_is_replaced() {
        assert_eq!(owner(&[ATTEMPTED, PROVEN], true, None, "A"), Owner::Us);
        assert_eq!(owner(&[ATTEMPTED, PROVEN], true, None, "B"), Owner::Another);
        assert_eq!(owner(&[ATTEMPTED, PROVEN], true, Some("rival"), "A"), Owner::Another);
        assert_eq!(owner(&[ATTEMPTED, PROVEN, (ADOPTED, "true")], true, Some("former owner"), "A"), Owner::Us);
    }

    #[test]
    fn acks_finalizer_is_a_title_and_a_status_or_a_copied_claim_is_none() {
        assert_eq!(owner(&[], true, None, "A"), Owner::Us);
        assert_eq!(owner(&[], false, None, "A"), Owner::Another);
        assert_eq!(owner(&[(OWNER, "ns/original/first-uid"), PROVEN], true, Some("first-uid"), "A"), Owner::Another);
    }
}
