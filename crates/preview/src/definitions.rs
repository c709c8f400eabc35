//! The XRDs, Compositions and revisions that would be in force.

use anyhow::Result;
use plumb_api::composition::{Composition, CompositionRevision};
use plumb_api::decode;
use plumb_api::names::label;
use plumb_api::xrd::{Scope, Xrd};
use plumb_client::Selector;
use plumb_engine::backend::{Snapshot, StoredObject};
use plumb_function::Document;
use plumb_object::{Kind, ObjectExt, ObjectRef, OwnerReference, TypeRef};
use serde_json::{Value, json};

use crate::view::ClusterView;

/// The XRDs, Compositions and revisions of a view.
///
/// They are read once for all composites, so that each revision is decoded and its templates are parsed once.
pub(crate) struct Definitions {
    pub(crate) xrds: Vec<Xrd>,
    /// In order of their names.
    pub(crate) compositions: Vec<Snapshot>,
    pub(crate) revisions: Vec<Snapshot>,
}

/// What an XRD makes of a kind.
#[derive(Clone, Copy)]
pub(crate) enum Role<'a> {
    Composite(&'a Xrd),
    Claim(&'a Xrd),
}

impl<'a> Role<'a> {
    pub(crate) fn xrd(self) -> &'a Xrd {
        let (Self::Composite(xrd) | Self::Claim(xrd)) = self;
        xrd
    }
}

impl Definitions {
    pub(crate) async fn read(view: &ClusterView<'_>) -> Result<Self> {
        let (xrds, compositions, revisions) =
            tokio::try_join!(all::<Xrd>(view), all::<Composition>(view), all::<CompositionRevision>(view))?;
        let compositions: Vec<Snapshot> = compositions.into_iter().map(Snapshot::new).collect();
        Ok(Self {
            // One that cannot be read is in nobody's way until it is needed.
            xrds: xrds.iter().filter_map(|xrd| decode(xrd).ok()).collect(),
            revisions: revisions.into_iter().map(|revision| adopted(revision, &compositions)).collect(),
            compositions,
        })
    }

    pub(crate) fn role_of(&self, r#type: &TypeRef) -> Option<Role<'_>> {
        for xrd in self.xrds.iter().filter(|xrd| xrd.spec.group == r#type.group()) {
            if xrd.spec.names.kind == r#type.kind {
                return Some(Role::Composite(xrd));
            }
            if claim_type_of(xrd).is_some_and(|claims| claims.kind == r#type.kind) {
                return Some(Role::Claim(xrd));
            }
        }
        None
    }

    /// The composite or claim that made an object.
    pub(crate) fn parent_of(&self, object: &Value) -> Option<ObjectRef> {
        let claim = &object["spec"]["claimRef"];
        let entry = object.controller().map_or(claim, |owner| owner.entry);
        let r#type = entry.type_ref();
        let namespace = match self.role_of(&r#type)? {
            Role::Composite(xrd) if xrd.scope() != Scope::Namespaced => None,
            Role::Composite(_) => object.namespace(),
            Role::Claim(_) => claim["namespace"].as_str(),
        };
        Some(ObjectRef::new(r#type, namespace, entry["name"].as_str()?))
    }
}

/// The claims that an XRD offers or once offered. Removing `claimNames` leaves them, and their CRD, in place.
pub(crate) fn claim_type_of(xrd: &Xrd) -> Option<TypeRef> {
    let offered = || xrd.status.controllers.as_ref()?.composite_resource_claim_type.clone();
    xrd.claim_type().or_else(offered).filter(|r#type| !r#type.kind.is_empty())
}

/// A revision as its Composition's controller would leave it: that takes back one which has lost its owner.
fn adopted(mut revision: Document, compositions: &[Snapshot]) -> Snapshot {
    let name = revision.label(label::COMPOSITION_NAME).filter(|_| revision.controller().is_none());
    if let Some(composition) = compositions.iter().find(|composition| Some(composition.name()) == name) {
        let owner = OwnerReference::controlled_by(TypeRef::of::<Composition>(), &composition.metadata());
        revision.make_mut().set_metadata("ownerReferences", json!([owner]));
    }
    Snapshot::new(revision)
}

async fn all<K: Kind>(view: &ClusterView<'_>) -> Result<Vec<Document>> {
    view.list(&TypeRef::of::<K>(), &Selector::default()).await
}
