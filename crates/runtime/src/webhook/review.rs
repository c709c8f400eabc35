//! The AdmissionReview that the API server sends, and the one that it gets back.

use http::StatusCode;
use plumb_client::Propagation;
use plumb_object::{Metadata, TypeRef};
use serde::Deserialize;
use serde_json::{Value, json};

/// A request that awaits admission.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Admission {
    uid: String,
    kind: GroupVersionKind,
    old_object: Option<Envelope>,
    options: Option<Options>,
    /// Whether the request will change nothing, so that admitting it must not either.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Deserialize)]
struct GroupVersionKind {
    group: String,
    version: String,
    kind: String,
}

#[derive(Debug, Deserialize)]
struct Envelope {
    metadata: Metadata,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    propagation_policy: Option<Propagation>,
    orphan_dependents: Option<bool>,
}

/// Why a request is not admitted.
#[derive(Debug)]
pub struct Denial {
    /// The status that the client gets.
    pub code: StatusCode,
    /// What it is told.
    pub message: String,
}

impl Admission {
    pub(super) fn read(review: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Review {
            request: Admission,
        }
        serde_json::from_slice::<Review>(review).map(|review| review.request)
    }

    /// The kind of the object.
    pub fn r#type(&self) -> TypeRef {
        let GroupVersionKind { group, version, kind } = &self.kind;
        TypeRef::new(if group.is_empty() { version.clone() } else { format!("{group}/{version}") }, kind)
    }

    /// The metadata of the object as it is stored, unless it is being created.
    pub fn stored(&self) -> Option<&Metadata> {
        self.old_object.as_ref().map(|object| &object.metadata)
    }

    /// What a deletion asks for the objects that this one owns.
    pub fn propagation(&self) -> Propagation {
        match &self.options {
            Some(Options { propagation_policy: Some(policy), .. }) => *policy,
            Some(Options { orphan_dependents: Some(true), .. }) => Propagation::Orphan,
            _ => Propagation::Background,
        }
    }

    pub(super) fn answer(&self, verdict: Result<(), Denial>) -> Value {
        let mut response = json!({"uid": self.uid, "allowed": verdict.is_ok()});
        if let Err(Denial { code, message }) = verdict {
            response["status"] = json!({"code": code.as_u16(), "message": message});
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}
