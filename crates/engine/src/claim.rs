//! A claim: the namespaced stand-in for a legacy composite.
//!
//! One pass is: find the composite, save [`Claim::patch`], apply [`Claim::composite`], copy the connection Secret, and
//! [`Claim::judge`]. The claim names its composite before that exists, so no crash can leave it with two.

mod audience;
mod judge;
mod secret;
mod sync;
#[cfg(test)]
mod tests;

use plumb_api::names::{RECORD, annotation, finalizer};
use plumb_api::xrd::{Scope, XrdSpec};
use plumb_object::TypeRef;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub(crate) use self::audience::{events, with_audience};
pub(crate) use self::secret::Secrets;
use crate::manifest::{annotation_of, finalizers};
use crate::reference::controller_of;
use crate::{Cascade, Composite};
use plumb_object::ObjectRef;

const MAX_NAME: usize = 63;
const SUFFIX_LENGTH: usize = 5;
/// What Kubernetes makes the suffixes of generated names from. It cannot spell a word.
const SUFFIX_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const NAME_ATTEMPTS: u8 = 16;

/// One version of a claim.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim<'a> {
    /// The object.
    pub(crate) object: &'a Value,
    /// The XRD that offers it.
    pub(crate) xrd: &'a XrdSpec,
    /// The kind of its composite, in the version that is being served.
    pub(crate) composite_type: &'a TypeRef,
}

/// Whose a composite is, going by its `claimRef` and its controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binding {
    /// This claim's.
    Ours,
    /// Nobody's, so a claim that names it gets it.
    Free,
    /// Another claim's, or a part of something else.
    Taken,
}

impl Composite<'_> {
    /// The claim that it is bound to. Only legacy composites have one.
    pub fn claim(&self) -> Option<ObjectRef> {
        claim_of(&self.object).filter(|_| self.rules.scope == Scope::LegacyCluster)
    }
}

fn claim_of(composite: &Value) -> Option<ObjectRef> {
    let mut entry = &composite["spec"]["claimRef"];
    // One that has just been replaced is still bound.
    if entry.is_null() && finalizers(composite).all(|name| name != finalizer::COMPOSITE) {
        entry = &composite["status"][RECORD]["claimRef"];
    }
    entry.is_object().then(|| ObjectRef::from_entry(entry))
}

fn is_composed(composite: &Value) -> bool {
    controller_of(composite).is_some() || annotation_of(composite, annotation::COMPOSED_BY).is_some()
}

impl<'a> Claim<'a> {
    /// The name of the composite that it has recorded, or asks for.
    pub(crate) fn composite_name(&self) -> Option<&'a str> {
        self.object["spec"]["resourceRef"]["name"].as_str().filter(|name| !name.is_empty())
    }

    /// The reference to a composite of its kind.
    pub(crate) fn composite_ref(&self, name: &str) -> ObjectRef {
        ObjectRef::new(self.composite_type.clone(), None, name)
    }

    /// The name of the composite that it was bound to when its status was last written.
    pub(crate) fn recorded_composite(&self) -> Option<&'a str> {
        self.object["status"][RECORD]["resourceRef"]["name"].as_str()
    }

    /// What its status records of its binding to a composite.
    pub(crate) fn record(&self, composite: &str) -> Value {
        json!({"uid": self.object["metadata"]["uid"], "resourceRef": {"name": composite}})
    }

    /// Whether it may have had a composite, though it names none: `kubectl replace` drops the reference.
    pub(crate) fn may_have_been_bound(&self) -> bool {
        self.object["status"]["conditions"].is_array() || self.generation() > 1
    }

    /// Names for a new composite, to be tried in order. They have the shape that Crossplane's have.
    pub(crate) fn names(&self) -> impl Iterator<Item = String> + use<'a> {
        let text = |field: &str| self.object["metadata"][field].as_str().unwrap_or_default();
        let (name, uid) = (text("name"), text("uid"));
        let longest = self.xrd.max_name_length().unwrap_or(MAX_NAME).clamp(SUFFIX_LENGTH + 2, MAX_NAME);
        let stem = name[..name.floor_char_boundary(longest - SUFFIX_LENGTH - 1)].trim_end_matches(['.', '-']);
        (0..NAME_ATTEMPTS).map(move |attempt| {
            let hash = Sha256::digest([uid.as_bytes(), &[attempt]].concat());
            let letter = |byte: &u8| char::from(SUFFIX_ALPHABET[usize::from(*byte) % SUFFIX_ALPHABET.len()]);
            format!("{stem}-{}", String::from_iter(hash.iter().take(SUFFIX_LENGTH).map(letter)))
        })
    }

    /// Whose a composite is. The API version does not count, so a binding outlives a change of the referenceable one.
    pub(crate) fn binding(&self, composite: &Value) -> Binding {
        match claim_of(composite) {
            None if is_composed(composite) => Binding::Taken,
            None => Binding::Free,
            Some(bound) if bound.identity() == ObjectRef::to(self.object).identity() => Binding::Ours,
            Some(_) => Binding::Taken,
        }
    }

    /// Whether, once deleted, it stays until its composite has gone.
    pub(crate) fn outlasts_composite(&self) -> bool {
        self.object["spec"]["compositeDeletePolicy"] == "Foreground"
    }

    /// How to delete its composite.
    pub(crate) fn cascade(&self, composite: &Value) -> Cascade {
        if self.outlasts_composite() { Cascade::outlasting(composite) } else { Cascade::Background }
    }

    fn generation(&self) -> i64 {
        self.object["metadata"]["generation"].as_i64().unwrap_or_default()
    }
}
