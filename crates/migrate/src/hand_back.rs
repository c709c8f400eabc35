//! Finds all that Plumbline has left in a cluster and that Crossplane would trip over, or never update.

mod incompatibilities;
mod provider;
mod restarts;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use futures::future::try_join_all;
use plumb_api::managed::Mrd;
use plumb_api::names::{annotation, finalizer, label};
use plumb_api::package::ProviderRevision;
use plumb_api::xrd::{CrdStyle, Xrd, claim_crd, composite_crd};
use plumb_client::{Cluster, Key};
use plumb_engine::{Composite, Rules};
use plumb_object::json::text;
use plumb_object::{Kind, Metadata, ObjectExt, ObjectRef, TypeRef};
use plumb_status::types::{READY, SYNCED};
use serde_json::Value;

pub(crate) use self::incompatibilities::{UNTRANSLATED, incompatibilities};
use crate::edit::{Edit, StatusRules, has_default};
use crate::read::{self, Stored};
use crate::step::Stage;

/// Plumbline's CRDs of the kinds that it reconciles.
static CORE: LazyLock<Vec<Value>> = LazyLock::new(|| plumb_api::crds().into_iter().filter(has_default).collect());
static BUILT_IN: LazyLock<Vec<Value>> =
    LazyLock::new(|| plumb_provider_kubernetes::crds().into_iter().filter(has_default).collect());

/// A kind that Plumbline reconciles, as the cluster has it.
struct ReconciledKind {
    crd: Stored,
    /// What makes the CRD fit for the next controller.
    edit: Edit,
    status_rules: StatusRules,
    objects: Vec<Stored>,
}

/// Everything in a cluster that a hand-back may have to edit or warn about.
#[derive(Default)]
pub(crate) struct Inventory {
    core: Vec<ReconciledKind>,
    composites: Vec<ReconciledKind>,
    claims: Vec<ReconciledKind>,
    /// The kinds of provider-kubernetes, unless a package controls them.
    built_in: Vec<ReconciledKind>,
    /// The ManagedResourceDefinitions of `built_in`, which the built-in has paused.
    definitions: Vec<Stored>,
    secrets: provider::Secrets,
    /// The composed resources that have an annotation of Plumbline's which decides something.
    annotated: Vec<(ObjectRef, Metadata)>,
    depended_on: Vec<Stored>,
}

/// The annotations on a composed resource that only Plumbline obeys, and what Crossplane does instead.
const OWN_ANNOTATIONS: [(&str, &str); 3] = [
    (annotation::DEPENDS_ON, "creates and deletes these at the same time as what they depend on"),
    (annotation::PRUNE, "deletes these without asking when the pipeline drops them"),
    (annotation::READY_WHEN, "asks only the functions whether these are ready"),
];

impl Inventory {
    pub(crate) async fn read(cluster: &Cluster) -> Result<Self> {
        let core = try_join_all(CORE.iter().map(|crd| own_kind(cluster, crd))).await?;
        let mut inventory = Self { core: core.into_iter().flatten().collect(), ..Self::of_built_in(cluster).await? };
        let mut composed = BTreeMap::new();
        for stored in read::all::<Xrd>(cluster).await? {
            let xrd = stored.object.view::<Xrd>()?;
            for r#type in inventory.add_defined(cluster, &xrd).await? {
                composed.insert((r#type.group().to_owned(), r#type.kind.clone()), r#type);
            }
        }
        for r#type in composed.values() {
            inventory.add_children(cluster, r#type).await?;
        }
        Ok(inventory)
    }

    /// Only what the built-in provider-kubernetes has left.
    pub(crate) async fn of_built_in(cluster: &Cluster) -> Result<Self> {
        let mut inventory = Self::default();
        for crd in BUILT_IN.iter() {
            inventory.add_built_in(cluster, crd).await?;
        }
        inventory.secrets = provider::Secrets::read(cluster, &inventory).await?;
        Ok(inventory)
    }

    async fn add_built_in(&mut self, cluster: &Cluster, ours: &Value) -> Result<()> {
        let name = ours.name();
        if read::crd(cluster, name).await?.is_some_and(|crd| !is_packaged(&crd.object.metadata(), &crd.json())) {
            let kind = own_kind(cluster, ours).await?;
            self.built_in.extend(kind.map(|kind| ReconciledKind { edit: Edit::RetireBuiltIn, ..kind }));
            self.definitions.extend(read::get(cluster, &TypeRef::of::<Mrd>(), &Key::named(name)).await?);
        }
        Ok(())
    }

    /// Adds an XRD's composites and claims, and returns the kinds that its composites have composed.
    async fn add_defined(&mut self, cluster: &Cluster, xrd: &Xrd) -> Result<Vec<TypeRef>> {
        let has_own_generation = xrd.declares_observed_generation();
        let status_rules =
            StatusRules { kept_conditions: &[SYNCED, READY], updates_generation_of: None, has_own_generation };
        if let Some(claims) = &xrd.spec.claim_names {
            let name = format!("{}.{}", claims.plural, xrd.spec.group);
            self.claims
                .extend(defined_kind(cluster, xrd, &name, claim_crd(xrd, CrdStyle::Exact).ok(), status_rules).await?);
        }
        let status_rules = StatusRules { updates_generation_of: Some(&[SYNCED, READY, "Responsive"]), ..status_rules };
        let exact = composite_crd(xrd, CrdStyle::Exact).ok();
        let Some(kind) = defined_kind(cluster, xrd, &xrd.metadata.name, exact, status_rules).await? else {
            return Ok(Vec::new());
        };
        let rules = Rules::from(xrd);
        let mut composed = Vec::new();
        for child in kind.objects.iter().flat_map(|stored| Composite::new(stored.json(), &rules).references()) {
            if !composed.contains(&child.r#type) {
                composed.push(child.r#type);
            }
        }
        self.composites.push(kind);
        Ok(composed)
    }

    async fn add_children(&mut self, cluster: &Cluster, r#type: &TypeRef) -> Result<()> {
        let Some(api) = cluster.api_in_any_version(r#type).await? else { return Ok(()) };
        for child in read::metadata_with_label(&api, label::COMPOSITE).await? {
            let key = api.key(child.namespace.as_deref(), &child.name);
            if child.finalizers.iter().any(|name| name == finalizer::DEPENDED_ON) {
                self.depended_on.extend(read::get(cluster, api.r#type(), &key).await?);
            }
            if OWN_ANNOTATIONS.iter().any(|(name, _)| child.annotations.contains_key(*name)) {
                self.annotated.push((ObjectRef::new(api.r#type().clone(), key.namespace(), key.name()), child));
            }
        }
        Ok(())
    }

    /// CRDs come first, or the server would put back a generation of -1 for each that is removed. Translations come
    /// next, since the CRD then refuses even the status of an Object that has one of the older fields.
    pub(crate) fn stages(&self) -> Vec<Stage> {
        let mut statuses = Stage::new("Remove what nobody would update from the status of {}", "object");
        for kind in self.kinds() {
            for object in &kind.objects {
                statuses.add(object, Edit::Strip(kind.status_rules));
            }
        }
        let mut owners = Stage::new("Give Crossplane the conditions of {}", "composite");
        let mut finalizers = Stage::new("Remove the finalizers that order deletion from {}", "object");
        for composite in objects(&self.composites) {
            owners.add(composite, Edit::TransferStatusOwnership);
            finalizers.add(composite, Edit::RemoveFinalizer(finalizer::ORDERED_TEARDOWN));
        }
        for child in &self.depended_on {
            finalizers.add(child, Edit::RemoveFinalizer(finalizer::DEPENDED_ON));
        }
        let mut definitions = Stage::new("Unpause {}", "ManagedResourceDefinition");
        for definition in &self.definitions {
            definitions.add(definition, Edit::Unpause);
        }
        let [revealed, secrets] = self.secrets.stages(self);
        vec![self.crds(), self.translations(), statuses, owners, finalizers, revealed, secrets, definitions]
    }

    pub(crate) fn crds(&self) -> Stage {
        let mut crds = Stage::new("Take Plumbline's additions out of {}", "CRD");
        for kind in self.kinds() {
            crds.add(&kind.crd, kind.edit.clone());
        }
        crds
    }

    pub(crate) fn translations(&self) -> Stage {
        let mut translations = Stage::new("Put {} into the terms of the real provider-kubernetes", "Object");
        for object in self.objects() {
            translations.add(object, Edit::Translate);
        }
        translations
    }

    fn kinds(&self) -> impl Iterator<Item = &ReconciledKind> {
        [&self.core, &self.composites, &self.claims, &self.built_in].into_iter().flatten()
    }

    /// The Objects that the built-in has served.
    fn objects(&self) -> impl Iterator<Item = &Stored> {
        objects(&self.built_in).filter(|stored| plumb_provider_kubernetes::is_object(stored.api.r#type()))
    }
}

/// Whether a CRD of provider-kubernetes is the package's. Between two revisions it has no controller, and its webhook
/// is down. A revision that was never active may also be an owner of the built-in's.
fn is_packaged(metadata: &Metadata, crd: &Value) -> bool {
    let has_revision = metadata.owner_references.iter().any(|owner| owner.kind == ProviderRevision::KIND);
    metadata.controller().is_some()
        || crd["spec"]["conversion"]["strategy"] == "Webhook"
        || has_revision && !has_default(crd)
}

fn objects(kinds: &[ReconciledKind]) -> impl Iterator<Item = &Stored> {
    kinds.iter().flat_map(|kind| &kind.objects)
}

/// A kind whose CRD Plumbline ships. Crossplane and the provider replace these CRDs as they start.
async fn own_kind(cluster: &Cluster, ours: &Value) -> Result<Option<ReconciledKind>> {
    let Some(crd) = read::crd(cluster, ours.name()).await? else { return Ok(None) };
    let objects = read::objects_of(cluster, &crd.json()).await?;
    Ok(Some(ReconciledKind {
        crd,
        edit: Edit::DropDefault,
        status_rules: status_rules(text(&ours["spec"]["names"]["kind"])),
        objects,
    }))
}

/// A kind that an XRD defines. An XRD whose last edit is invalid gives no `exact` CRD, and keeps its old one.
async fn defined_kind(
    cluster: &Cluster,
    xrd: &Xrd,
    name: &str,
    exact: Option<Value>,
    status_rules: StatusRules,
) -> Result<Option<ReconciledKind>> {
    let is_owned = |crd: &Stored| crd.object.metadata().controller().is_some_and(|owner| owner.uid == xrd.metadata.uid);
    let Some(crd) = read::crd(cluster, name).await?.filter(is_owned) else { return Ok(None) };
    let regenerate = |mut exact: Value| Edit::Regenerate(Arc::new(exact["spec"]["versions"].take()));
    let objects = read::objects_of(cluster, &crd.json()).await?;
    Ok(Some(ReconciledKind { crd, edit: exact.map_or(Edit::DropDefault, regenerate), status_rules, objects }))
}

fn status_rules(kind: &str) -> StatusRules {
    let (kept_conditions, updates_generation_of): (&[&str], Option<&[&str]>) = match kind {
        "CompositionRevision" | "Operation" | "CronOperation" | "WatchOperation" => (&[SYNCED], None),
        "Usage" | "ClusterUsage" => (&[READY], None),
        "Object" => (&[SYNCED, READY], Some(&[SYNCED])),
        "ObservedObjectCollection" => (&[SYNCED, READY], Some(&[])),
        _ => (&[], None),
    };
    StatusRules { kept_conditions, updates_generation_of, has_own_generation: false }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_crd_stays_the_packages_between_two_revisions() {
        let owner = json!({"apiVersion": "pkg.crossplane.io/v1", "kind": "ProviderRevision", "name": "r", "uid": "u"});
        let released: Metadata = plumb_api::decode(&json!({"ownerReferences": [owner]})).unwrap();
        let (plain, converting) = (json!({}), json!({"spec": {"conversion": {"strategy": "Webhook"}}}));
        assert!(is_packaged(&released, &plain) && is_packaged(&Metadata::default(), &converting));
        assert!(!is_packaged(&released, &BUILT_IN[0]), "it has the built-in's schema");
        assert!(!is_packaged(&Metadata::default(), &plain), "a hand-over has begun on it");
    }
}
