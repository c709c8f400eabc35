//! The cluster as it would be: the live objects, with those that have been changed laid over them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use parking_lot::Mutex;
use plumb_api::crd;
use plumb_api::xrd::is_composing_category;
use plumb_client::Selector;
use plumb_engine::KindFacts;
use plumb_function::Document;
use plumb_managed::hidden::Hidden;
use plumb_object::json::text;
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use plumb_schema::{Schemas, apply_defaults, prune};
use serde_json::Value;

use crate::live::LiveCluster;

/// Changed objects, and nothing for those that are deleted, by [`ObjectRef::unversioned`].
pub(crate) type Overlay = BTreeMap<ObjectRef, Option<Document>>;

/// What has gone before a simulation starts, although the server still has it.
#[derive(Default)]
pub(crate) struct Deleted {
    /// By [`ObjectRef::unversioned`].
    pub(crate) objects: HashSet<ObjectRef>,
    /// The kinds whose CRD has gone for good.
    pub(crate) kinds: Vec<TypeRef>,
}

/// The live cluster with an overlay of changes. Changes to a clone do not reach the original.
pub(crate) struct ClusterView<'a> {
    pub(crate) live: &'a LiveCluster,
    /// The kinds that the files define or redefine, about which the server cannot be asked.
    pub(crate) redefined: &'a Schemas,
    deleted: Arc<Deleted>,
    /// Shared until written, since most clones see only the files.
    changed: Mutex<Arc<Overlay>>,
}

impl Clone for ClusterView<'_> {
    fn clone(&self) -> Self {
        Self { changed: Mutex::new(self.changed.lock().clone()), deleted: self.deleted.clone(), ..*self }
    }
}

impl<'a> ClusterView<'a> {
    pub(crate) fn new(live: &'a LiveCluster, redefined: &'a Schemas, changed: Arc<Overlay>) -> Self {
        Self { live, redefined, deleted: Arc::default(), changed: Mutex::new(changed) }
    }

    /// The cluster as it is, but for the kinds that are `redefined`.
    pub(crate) fn unchanged(live: &'a LiveCluster, redefined: &'a Schemas) -> Self {
        Self::new(live, redefined, Arc::default())
    }

    /// The view in which some objects are not even stored, so that applying one is a creation.
    pub(crate) fn without(self, deleted: Deleted) -> Self {
        for reference in &deleted.objects {
            self.remove(reference);
        }
        Self { deleted: Arc::new(deleted), ..self }
    }

    /// Whether the server has an object that this view takes to have gone.
    pub(crate) fn is_deleted(&self, reference: &ObjectRef) -> bool {
        !self.deleted.objects.is_empty() && self.deleted.objects.contains(&reference.unversioned())
    }

    pub(crate) fn into_overlay(self) -> Overlay {
        Arc::unwrap_or_clone(self.changed.into_inner())
    }

    pub(crate) fn put(&self, object: Document) {
        self.live.secrets.learn_from(&object);
        Arc::make_mut(&mut self.changed.lock()).insert(ObjectRef::to(&object).unversioned(), Some(object));
    }

    pub(crate) fn remove(&self, reference: &ObjectRef) {
        Arc::make_mut(&mut self.changed.lock()).insert(reference.unversioned(), None);
    }

    pub(crate) fn extend_overlay(&self, changes: Overlay) {
        Arc::make_mut(&mut self.changed.lock()).extend(changes);
    }

    pub(crate) async fn get(&self, reference: &ObjectRef) -> Result<Option<Document>> {
        let changed = self.changed.lock().get(&reference.unversioned()).cloned();
        match changed {
            Some(changed) => Ok(changed),
            None => self.stored(reference).await,
        }
    }

    /// The object without any change to it, as the server would read it out under the files' schemas.
    pub(crate) async fn stored(&self, reference: &ObjectRef) -> Result<Option<Document>> {
        if self.is_deleted(reference) {
            return Ok(None);
        }
        let found = self.live.get(reference).await.with_context(|| format!("cannot read {reference}"))?;
        Ok(found.map(|object| self.with_new_schema(object)))
    }

    /// The objects that match, ordered by namespace and name.
    pub(crate) async fn list(&self, r#type: &TypeRef, selector: &Selector) -> Result<Vec<Document>> {
        let live = self.live.list(r#type, selector).await.with_context(|| format!("cannot list {type}"))?;
        let mut found = Overlay::new();
        for object in live {
            found.insert(ObjectRef::to(&object).unversioned(), Some(self.with_new_schema(object)));
        }
        for (reference, object) in self.changed.lock().iter() {
            if reference.r#type.is_same_kind(r#type) {
                found.insert(reference.clone(), object.clone().filter(|object| selects(selector, object)));
            }
        }
        Ok(found.into_values().flatten().collect())
    }

    pub(crate) async fn facts(&self, r#type: &TypeRef) -> Result<KindFacts> {
        if let Some(kind) = self.redefined.get(r#type) {
            return Ok(kind.facts);
        }
        if self.deleted.kinds.iter().any(|deleted| deleted.is_same_kind(r#type)) {
            bail!("the kind {} is deleted", r#type.kind);
        }
        let api = self.live.api(r#type).await?;
        Ok(KindFacts {
            namespaced: Some(api.is_namespaced()),
            has_status: api.has_status(),
            composes: api.categories().iter().any(|category| is_composing_category(category)),
        })
    }

    pub(crate) async fn schema(&self, r#type: &TypeRef) -> Result<Option<Document>> {
        match self.redefined.get(r#type) {
            Some(kind) => Ok(Some(kind.schema)),
            None => Ok(self.live.schema(r#type).await?),
        }
    }

    /// An object as a function sees it: an Object gets back the Secret values that its status hides.
    pub(crate) async fn reveal(&self, object: Document) -> Result<Document> {
        let Some(hidden) = Hidden::of(&object) else { return Ok(object) };
        let secret = self.stored(&ObjectRef::from(&hidden.secret_ref)).await?;
        let restored = hidden.restore(&object, secret.as_deref());
        Ok(restored.map_err(|why| anyhow!("{}: {why}", ObjectRef::to(&object)))?.into())
    }

    /// Prunes and defaults a stored object, as the server would on reading it once the files have redefined its kind.
    fn with_new_schema(&self, mut object: Document) -> Document {
        if let Some(kind) = self.redefined.get(&object.type_ref()) {
            for field in ["spec", "status"] {
                if let Some(value) = object.make_mut().get_mut(field) {
                    prune(value, &kind.schema["properties"][field]);
                }
            }
            apply_defaults(object.make_mut(), &kind.schema);
        }
        object
    }
}

pub(crate) fn namespace_ref(name: &str) -> ObjectRef {
    ObjectRef::new(TypeRef::new("v1", "Namespace"), None, name)
}

pub(crate) fn is_namespace(object: &Value) -> bool {
    object.api_version() == "v1" && object.kind() == "Namespace"
}

pub(crate) fn crd_ref(name: &str) -> ObjectRef {
    ObjectRef::new(TypeRef::new(crd::API_VERSION, crd::KIND), None, name)
}

pub(crate) fn is_crd(object: &Value) -> bool {
    object.api_version() == crd::API_VERSION && object.kind() == crd::KIND
}

/// The kind that a CRD defines, in its storage version.
pub(crate) fn type_defined_by(crd: &Value) -> TypeRef {
    let version = text(&crd::storage_version(crd)["name"]);
    TypeRef::new(format!("{}/{version}", text(&crd["spec"]["group"])), text(&crd["spec"]["names"]["kind"]))
}

fn selects(selector: &Selector, object: &Value) -> bool {
    let namespaces = selector.namespace.as_deref().zip(object.namespace());
    namespaces.is_none_or(|(wanted, own)| wanted.is_empty() || wanted == own)
        && selector.labels.iter().all(|(name, value)| object.label(name) == Some(value))
}
