//! The cluster as it would be: the live objects, with those that have been changed laid over them.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use plumb_api::xrd::is_composing_category;
use plumb_client::Selector;
use plumb_engine::KindFacts;
use plumb_function::Document;
use plumb_object::ObjectRef;
use plumb_object::TypeRef;
use plumb_schema::{Schemas, apply_defaults, prune};
use serde_json::Value;

use crate::live::Live;

/// Changed objects, and nothing for those that are deleted, by [`ObjectRef::unversioned`].
pub(crate) type Overlay = BTreeMap<ObjectRef, Option<Document>>;

/// A clone is another future from here on.
pub(crate) struct World<'a> {
    pub(crate) live: &'a Live,
    /// The kinds that the files define or redefine, about which the server cannot be asked.
    pub(crate) redefined: &'a Schemas,
    /// Shared until written, since most clones see only the files.
    changed: Mutex<Arc<Overlay>>,
}

impl Clone for World<'_> {
    fn clone(&self) -> Self {
        Self { changed: Mutex::new(self.changed.lock().clone()), ..*self }
    }
}

impl<'a> World<'a> {
    pub(crate) fn new(live: &'a Live, redefined: &'a Schemas, changed: Overlay) -> Self {
        Self { live, redefined, changed: Mutex::new(Arc::new(changed)) }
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

    pub(crate) fn lay_over(&self, changes: Overlay) {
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
        let found = self.live.get(reference).await.with_context(|| format!("cannot read {reference}"))?;
        Ok(found.map(|object| self.reread(object)))
    }

    /// The objects that match, ordered by namespace and name.
    pub(crate) async fn list(&self, r#type: &TypeRef, selector: &Selector) -> Result<Vec<Document>> {
        let live = self.live.list(r#type, selector).await.with_context(|| format!("cannot list {type}"))?;
        let mut found: Overlay =
            live.into_iter().map(|it| (ObjectRef::to(&it).unversioned(), Some(self.reread(it)))).collect();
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
        let api = self.live.api(r#type).await?;
        Ok(KindFacts {
            namespaced: Some(api.is_namespaced()),
            has_status: api.has_status(),
            composes: api.categories().iter().any(|it| is_composing_category(it)),
        })
    }

    pub(crate) async fn schema(&self, r#type: &TypeRef) -> Result<Option<Document>> {
        match self.redefined.get(r#type) {
            Some(kind) => Ok(Some(kind.schema)),
            None => Ok(self.live.schema(r#type).await?),
        }
    }

    fn reread(&self, mut object: Document) -> Document {
        if let Some(kind) = self.redefined.get(&ObjectRef::to(&object).r#type) {
            ["spec", "status"].iter().for_each(|field| {
                object
                    .make_mut()
                    .get_mut(field)
                    .into_iter()
                    .for_each(|it| prune(it, &kind.schema["properties"][field]));
            });
            apply_defaults(object.make_mut(), &kind.schema);
        }
        object
    }
}

fn selects(selector: &Selector, object: &Value) -> bool {
    let metadata = &object["metadata"];
    let namespaces = selector.namespace.as_deref().zip(metadata["namespace"].as_str());
    namespaces.is_none_or(|(wanted, own)| wanted.is_empty() || wanted == own)
        && selector.labels.iter().all(|(name, value)| metadata["labels"][name] == *value)
}
