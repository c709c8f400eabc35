//! What goes with a deleted Namespace, definition or Composition.

use anyhow::Result;
use futures::StreamExt;
use plumb_api::composition::{Composition, CompositionRevision};
use plumb_api::decode;
use plumb_api::managed::Mrd;
use plumb_api::names::{finalizer, label};
use plumb_api::package::PackageKind;
use plumb_api::xrd::Xrd;
use plumb_client::{ApiError, Selector};
use plumb_engine::is_managed;
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use serde_json::Value;

use super::Simulation;
use super::planned_removal::PlannedRemoval;
use crate::definitions::claim_type_of;
use crate::view::{crd_ref, is_crd, is_namespace, type_defined_by};
use crate::{Action, PARALLEL};

impl Simulation<'_> {
    /// What becomes of the objects that a deleted one contains, defines or has installed.
    pub(super) async fn contents_of(&self, deleted: &Value) -> Result<Vec<PlannedRemoval>> {
        let r#type = deleted.type_ref();
        if is_namespace(deleted) {
            self.contents_of_namespace(deleted).await
        } else if is_crd(deleted) {
            let mut objects =
                self.delete_all(&type_defined_by(deleted), &Selector::default(), "its CRD is deleted").await?;
            for object in &mut objects {
                object.skips_webhooks = true;
            }
            Ok(objects)
        } else if deleted.is::<Xrd>() {
            self.contents_of_xrd(&decode(deleted)?).await
        } else if deleted.has_finalizer(finalizer::CASCADE_ORPHAN) {
            // The contents of the remaining kinds go by their owner references, which orphaning removes.
            Ok(Vec::new())
        } else if deleted.is::<Mrd>() {
            Ok(Vec::from_iter(self.delete_crd(deleted.name(), deleted.uid()).await?))
        } else if deleted.is::<Composition>() {
            let own = Selector::label(label::COMPOSITION_NAME, deleted.name());
            let mut revisions =
                self.delete_all(&TypeRef::of::<CompositionRevision>(), &own, "its Composition is deleted").await?;
            revisions.retain(|revision| revision.object.owners().any(|owner| owner.uid == deleted.uid()));
            Ok(revisions)
        } else if let Some(kind) = PackageKind::ALL.into_iter().find(|kind| kind.package().is_same_kind(&r#type)) {
            self.contents_of_package(deleted, kind).await
        } else {
            Ok(Vec::new())
        }
    }

    /// The deletion of every object that matches. `why` is the note on each.
    pub(super) async fn delete_all(
        &self,
        r#type: &TypeRef,
        selector: &Selector,
        why: &str,
    ) -> Result<Vec<PlannedRemoval>> {
        let objects = self.view.list(r#type, selector).await?;
        Ok(objects.into_iter().map(|object| PlannedRemoval::new(Action::Delete, object).noting(why)).collect())
    }

    async fn contents_of_xrd(&self, xrd: &Xrd) -> Result<Vec<PlannedRemoval>> {
        let mut removals = Vec::new();
        for r#type in [claim_type_of(xrd), xrd.composite_type()].into_iter().flatten() {
            removals.extend(self.delete_all(&r#type, &Selector::default(), "its XRD is deleted").await?);
        }
        if let Some(claims) = claim_type_of(xrd)
            && let Some(api) = self.view.live.api_in_any_version(&claims).await?
        {
            removals.extend(self.delete_crd(&format!("{}.{}", api.plural(), xrd.spec.group), &xrd.metadata.uid).await?);
        }
        removals.extend(self.delete_crd(&xrd.metadata.name, &xrd.metadata.uid).await?);
        Ok(removals)
    }

    /// The deletion of a CRD, if the definition with this UID owns it.
    async fn delete_crd(&self, name: &str, definition_uid: &str) -> Result<Option<PlannedRemoval>> {
        let Some(crd) = self.view.get(&crd_ref(name)).await? else { return Ok(None) };
        if !crd.owners().any(|owner| owner.uid == definition_uid) {
            return Ok(None);
        }
        Ok(Some(PlannedRemoval::new(Action::Delete, crd).noting("its definition is deleted")))
    }

    async fn contents_of_namespace(&self, namespace: &Value) -> Result<Vec<PlannedRemoval>> {
        let catalog = self.view.live.cluster.discover().await?;
        let selector = Selector { namespace: Some(namespace.name().to_owned()), ..Selector::default() };
        let mut lists = Vec::new();
        // Events expire anyway, and metrics are not stored.
        for kind in catalog.kinds().filter(|kind| kind.is_namespaced) {
            if kind.r#type.kind != "Event" && kind.r#type.group() != "metrics.k8s.io" {
                lists.push(self.delete_all(&kind.r#type, &selector, "its namespace is deleted"));
            }
        }
        let lists: Vec<_> = futures::stream::iter(lists).buffered(PARALLEL).collect().await;
        let mut removals = Vec::new();
        for list in lists {
            match list {
                Ok(objects) => removals.extend(objects),
                Err(error) if is_never_listed(&error) => {}
                Err(error) => removals.push(PlannedRemoval::unlisted(&ObjectRef::to(namespace), &error)),
            }
        }
        // The roots come first, so that what they have made is shown as theirs.
        removals.sort_by_key(|removal| {
            let composes = self.context.definitions.role_of(&removal.reference.r#type).is_some();
            (removal.object.controller().is_some(), !composes, !is_managed(&removal.object))
        });
        Ok(removals)
    }
}

/// Whether a list has failed because its kind stores nothing, or has just gone.
fn is_never_listed(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(ApiError::Refused { code: 404 | 405, .. }))
}
