//! A claim: the namespaced stand-in for a legacy composite.
//!
//! A reconcile is: find the composite, save [`Claim::patch`], apply [`Claim::composite`], copy the connection Secret,
//! and [`Claim::judge`]. The claim names its composite before that exists, so no crash can leave it with two.

mod audience;
mod judge;
mod secret;
mod sync;
#[cfg(test)]
mod tests;

use plumb_api::names::{RECORD, annotation};
use plumb_api::xrd::XrdSpec;
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub(crate) use self::audience::{events, with_audience};
pub(crate) use self::secret::Secrets;
use crate::Cascade;
use crate::composite::claim_of;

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

fn is_composed(composite: &Value) -> bool {
    composite.controller().is_some() || composite.annotation(annotation::COMPOSED_BY).is_some()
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
        let name = self.object.name();
        let uid = self.object.uid();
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
            Some(bound) if bound.is_same_as(&ObjectRef::to(self.object)) => Binding::Ours,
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
        self.object.generation().unwrap_or_default()
    }
}
