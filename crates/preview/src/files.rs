//! The files: what each would do to its own object, and the cluster once all are applied.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use plumb_api::composition::{Composition, CompositionRevision};
use plumb_api::crd::unaccepted;
use plumb_api::decode;
use plumb_api::manifest::Manifest;
use plumb_api::names::label;
use plumb_api::xrd::{CrdStyle, Xrd, claim_crd, composite_crd};
use plumb_client::{Selector, loss_of};
use plumb_engine::normalise;
use plumb_function::Document;
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use plumb_schema::Schemas;
use serde_json::Value;

use crate::Action;
use crate::applier::{last_applied, last_applier, warn_of_dropped, withdraw_dropped, without_lacking};
use crate::dry_run::Write;
use crate::effect::Effect;
use crate::live::LiveCluster;
use crate::view::{ClusterView, Overlay, crd_ref, is_crd, is_namespace};

/// What dry runs of the files themselves have shown.
#[derive(Default)]
pub(crate) struct AppliedFiles {
    /// The objects that the files change, as they would be.
    pub(crate) edited: Vec<Document>,
    /// Every object in the files that the server would take, changed or not.
    pub(crate) named: Vec<ObjectRef>,
    pub(crate) effects: Vec<Effect>,
    redefined: Schemas,
    overlay: Arc<Overlay>,
}

impl AppliedFiles {
    /// `namespace` is for the objects that need one and name none.
    pub(crate) async fn of(
        mut manifests: Vec<Manifest>,
        namespace: &str,
        manager: Option<&str>,
        live: &LiveCluster,
    ) -> Result<Self> {
        let mut files = Self::default();
        // Kinds and namespaces come before what needs them.
        manifests.sort_by_key(|manifest| !(defines_kinds(&manifest.object) || is_namespace(&manifest.object)));
        let mut seen = HashSet::new();
        for mut manifest in manifests {
            default_namespace(&mut manifest, namespace, &files.view(live)).await?;
            let reference = ObjectRef::to(&manifest.object);
            if !seen.insert(reference.unversioned()) {
                bail!(manifest.error("metadata.name", format!("{reference} is in the files twice")));
            }
            match files.add(&manifest, manager, live).await {
                Ok(()) => files.named.push(reference),
                Err(why) => files
                    .effects
                    .push(Effect::new(Action::Refuse, &reference).noting(format!("{}: {why:#}", manifest.origin))),
            }
        }
        Ok(files)
    }

    pub(crate) fn view<'a>(&'a self, live: &'a LiveCluster) -> ClusterView<'a> {
        ClusterView::new(live, &self.redefined, self.overlay.clone())
    }

    async fn add(&mut self, manifest: &Manifest, manager: Option<&str>, live: &LiveCluster) -> Result<()> {
        let view = self.view(live);
        let mut body = manifest.object.clone();
        normalise(&mut body);
        live.secrets.learn_from(&body);
        let stored = view.stored(&ObjectRef::to(&body)).await?;
        let manager = manager.or_else(|| stored.as_ref().map_or(Some("kubectl"), |stored| last_applier(stored)));
        let mut warning = None;
        let write = match manager {
            Some(manager) => Write::Apply { manager, manifest: &body },
            None => {
                let earlier = stored.as_deref().map(last_applied).unwrap_or_default();
                if earlier.is_null()
                    && let Some(stored) = &stored
                {
                    warning = warn_of_lacking(&body, stored, &view).await;
                }
                withdraw_dropped(&mut body, &earlier);
                Write::Merge(&body)
            }
        };
        let dry_run = write.try_on(stored.as_ref(), &view).await?;
        let Some(effect) = Effect::of_write(&body, stored.as_deref(), &dry_run) else {
            self.effects.extend(warning);
            return Ok(());
        };

        let crds = crds_of(&dry_run.object)?;
        let mut written = vec![dry_run.object.clone()];
        if dry_run.object.is::<Composition>() {
            written.push(revision_of(&decode(&dry_run.object)?, &view).await?);
        }
        // While the view shares the overlay, a write would copy it.
        drop(view);
        for object in written {
            live.secrets.learn_from(&object);
            Arc::make_mut(&mut self.overlay).insert(ObjectRef::to(&object).unversioned(), Some(object));
        }
        for crd in &crds {
            self.redefined.add_crd(crd);
        }
        if dry_run.object.is::<Xrd>() {
            self.effects.extend(warn_of_held_edit(&dry_run.object, &crds, live).await);
        }
        self.edited.push(dry_run.object);
        self.effects.push(effect);
        self.effects.extend(warning);
        Ok(())
    }
}

/// Names the fields that a file lacks and its tool may remove. That leaves the plan incomplete, unless the server would
/// put them back as defaults.
async fn warn_of_lacking(manifest: &Value, stored: &Document, view: &ClusterView<'_>) -> Option<Effect> {
    let warning = warn_of_dropped(manifest, stored)?;
    let patch = without_lacking(manifest, stored);
    let is_incomplete = match Write::Merge(&patch).try_on(Some(stored), view).await {
        Ok(dry_run) => Effect::of_write(&patch, Some(stored), &dry_run).is_some(),
        Err(_) => true,
    };
    Some(Effect { is_incomplete, ..warning })
}

fn defines_kinds(object: &Value) -> bool {
    object.is::<Xrd>() || is_crd(object)
}

/// Says so if the controller would hold an edit of an XRD, because its new CRDs would drop values that objects have.
async fn warn_of_held_edit(xrd: &Value, crds: &[Value], live: &LiveCluster) -> Option<Effect> {
    let metadata = decode::<Xrd>(xrd).ok()?.metadata;
    let mut approvals = Vec::new();
    for crd in crds {
        // Whoever plans need not have the right to read CRDs.
        if let Ok(Some(stored)) = live.get(&crd_ref(crd.name())).await
            && let Ok(Some(loss)) = loss_of(&live.cluster, &stored, crd).await
        {
            approvals.push(loss.approval_on("xrd", &metadata));
        }
    }
    let why = unaccepted(&approvals)?;
    let warning = Effect::new(Action::Warn, &ObjectRef::to(xrd)).noting(format!("it would be held: {why}"));
    Some(warning.noting("this plan shows what follows once the loss is accepted"))
}

/// Gives a manifest the namespace that kubectl would.
pub(crate) async fn default_namespace(manifest: &mut Manifest, namespace: &str, view: &ClusterView<'_>) -> Result<()> {
    let facts = view.facts(&manifest.type_ref()).await.map_err(|error| manifest.error("kind", error))?;
    let reference = ObjectRef::to(&manifest.object);
    if reference.name.is_empty() {
        bail!(manifest.error("metadata", "metadata.name is required"));
    }
    if facts.namespaced == Some(true) {
        manifest.object.set_metadata("namespace", reference.namespace.as_deref().unwrap_or(namespace));
    } else {
        manifest.object.remove_metadata("namespace");
    }
    Ok(())
}

/// The CRDs that an object is or, as an XRD, leads to.
pub(crate) fn crds_of(object: &Value) -> Result<Vec<Value>> {
    if is_crd(object) {
        return Ok(vec![object.clone()]);
    }
    if !object.is::<Xrd>() {
        return Ok(Vec::new());
    }
    let xrd: Xrd = decode(object)?;
    let mut crds = vec![composite_crd(&xrd, CrdStyle::Contract)?];
    if xrd.spec.claim_names.is_some() {
        crds.push(claim_crd(&xrd, CrdStyle::Contract)?);
    }
    Ok(crds)
}

/// The revision that the controller would make the newest.
async fn revision_of(composition: &Composition, view: &ClusterView<'_>) -> Result<Document> {
    let own = Selector::label(label::COMPOSITION_NAME, &composition.metadata.name);
    let revisions = view.list(&TypeRef::of::<CompositionRevision>(), &own).await?;
    let highest = revisions.iter().filter_map(|revision| revision["spec"]["revision"].as_i64()).max();
    Ok(composition.revision(highest.unwrap_or_default().saturating_add(1)).into())
}
