//! Finds all that Plumbline has left in a cluster and that Crossplane would trip over, or never update.

mod losses;
mod provider;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use futures::future::try_join_all;
use plumb_api::managed::Mrd;
use plumb_api::names::{annotation, finalizer, label};
use plumb_api::xrd::{CrdStyle, Xrd, claim_crd, composite_crd};
use plumb_compose::{Composite, Rules};
use plumb_object::json::text;
use plumb_object::{Metadata, ObjectRef, TypeRef};
use plumb_runtime::{Cluster, Key};
use plumb_status::types::{READY, SYNCED};
use serde_json::Value;

pub(crate) use self::losses::losses;
use crate::edit::{Edit, Habits, has_default};
use crate::read::{self, Stored};
use crate::step::Stage;

/// Plumbline's CRDs of the kinds that it reconciles.
static CORE: LazyLock<Vec<Value>> = LazyLock::new(|| plumb_api::crds().into_iter().filter(has_default).collect());
static BUILT_IN: LazyLock<Vec<Value>> =
    LazyLock::new(|| plumb_provider_kubernetes::crds().into_iter().filter(has_default).collect());

/// One such kind, as the cluster has it.
struct Reconciled {
    crd: Stored,
    /// What makes the CRD fit for the next controller.
    edit: Edit,
    habits: Habits,
    objects: Vec<Stored>,
}

#[derive(Default)]
pub(crate) struct Survey {
    core: Vec<Reconciled>,
    composites: Vec<Reconciled>,
    claims: Vec<Reconciled>,
    /// Those of provider-kubernetes, unless a package controls them.
    built_in: Vec<Reconciled>,
    /// Their ManagedResourceDefinitions, which the built-in has paused.
    definitions: Vec<Stored>,
    secrets: provider::Secrets,
    /// The composed resources that have an annotation of Plumbline's which decides something.
    directed: Vec<(ObjectRef, Metadata)>,
    depended_on: Vec<Stored>,
}

/// The annotations on a composed resource that only Plumbline obeys, and what Crossplane does instead.
const DIRECTIVES: [(&str, &str); 3] = [
    (annotation::DEPENDS_ON, "creates and deletes these at the same time as what they depend on"),
    (annotation::PRUNE, "deletes these without asking when the pipeline drops them"),
    (annotation::READY_WHEN, "asks only the functions whether these are ready"),
];

impl Survey {
    pub(crate) async fn read(cluster: &Cluster) -> Result<Self> {
        let core = try_join_all(CORE.iter().map(|crd| own_kind(cluster, crd))).await?;
        let mut survey = Self { core: core.into_iter().flatten().collect(), ..Self::default() };
        for crd in BUILT_IN.iter() {
            survey.add_built_in(cluster, crd).await?;
        }
        survey.secrets = provider::Secrets::read(cluster, &survey).await?;
        let mut composed = BTreeMap::new();
        for stored in read::all::<Xrd>(cluster).await? {
            let xrd = stored.object.view::<Xrd>()?;
            let kinds = survey.add_defined(cluster, &xrd).await?;
            composed.extend(kinds.into_iter().map(|it| ((it.group().to_owned(), it.kind.clone()), it)));
        }
        for r#type in composed.values() {
            survey.add_children(cluster, r#type).await?;
        }
        Ok(survey)
    }

    async fn add_built_in(&mut self, cluster: &Cluster, ours: &Value) -> Result<()> {
        let name = text(&ours["metadata"]["name"]);
        if read::crd(cluster, name).await?.is_some_and(|crd| crd.object.metadata().controller().is_none()) {
            self.built_in.extend(own_kind(cluster, ours).await?);
            self.definitions.extend(read::get(cluster, &TypeRef::of::<Mrd>(), &Key::named(name)).await?);
        }
        Ok(())
    }

    /// Returns the kinds that its composites have composed.
    async fn add_defined(&mut self, cluster: &Cluster, xrd: &Xrd) -> Result<Vec<TypeRef>> {
        let has_own_generation = xrd.declares_observed_generation();
        let habits = Habits { keeps: &[SYNCED, READY], stamps: None, has_own_generation };
        if let Some(claims) = &xrd.spec.claim_names {
            let name = format!("{}.{}", claims.plural, xrd.spec.group);
            self.claims.extend(defined_kind(cluster, xrd, &name, claim_crd(xrd, CrdStyle::Exact).ok(), habits).await?);
        }
        let habits = Habits { stamps: Some(&[SYNCED, READY, "Responsive"]), ..habits };
        let exact = composite_crd(xrd, CrdStyle::Exact).ok();
        let Some(kind) = defined_kind(cluster, xrd, &xrd.metadata.name, exact, habits).await? else {
            return Ok(Vec::new());
        };
        let (rules, mut composed) = (Rules::from(xrd), Vec::new());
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
        for child in read::headers(cluster, &api, label::COMPOSITE).await? {
            let key = api.key(child.namespace.as_deref(), &child.name);
            if child.finalizers.iter().any(|name| name == finalizer::DEPENDED_ON) {
                self.depended_on.extend(read::get(cluster, api.r#type(), &key).await?);
            }
            if DIRECTIVES.iter().any(|(name, _)| child.annotations.contains_key(*name)) {
                self.directed.push((ObjectRef::new(api.r#type().clone(), key.namespace(), key.name()), child));
            }
        }
        Ok(())
    }

    /// CRDs come first, or the server would put back a generation of -1 for each that is removed.
    pub(crate) fn stages(&self) -> Vec<Stage> {
        let mut crds = Stage::new("Take Plumbline's additions out of {}", "CRD");
        let mut statuses = Stage::new("Remove what nobody would update from the status of {}", "object");
        for kind in [&self.core, &self.composites, &self.claims, &self.built_in].into_iter().flatten() {
            crds.add(&kind.crd, kind.edit.clone());
            kind.objects.iter().for_each(|object| statuses.add(object, Edit::Strip(kind.habits)));
        }
        let mut owners = Stage::new("Give Crossplane the conditions of {}", "composite");
        let mut finalizers = Stage::new("Remove the finalizers that order deletion from {}", "object");
        for composite in objects(&self.composites) {
            owners.add(composite, Edit::Bequeath);
            finalizers.add(composite, Edit::RemoveFinalizer(finalizer::ORDERED_TEARDOWN));
        }
        self.depended_on.iter().for_each(|child| finalizers.add(child, Edit::RemoveFinalizer(finalizer::DEPENDED_ON)));
        let mut translations = Stage::new("Put {} into the terms of the real provider-kubernetes", "Object");
        self.objects().for_each(|object| translations.add(object, Edit::Translate));
        let mut definitions = Stage::new("Unpause {}", "ManagedResourceDefinition");
        self.definitions.iter().for_each(|definition| definitions.add(definition, Edit::Unpause));
        let [revealed, secrets] = self.secrets.stages(self);
        vec![crds, statuses, owners, finalizers, translations, revealed, secrets, definitions]
    }

    /// The Objects that the built-in has served.
    fn objects(&self) -> impl Iterator<Item = &Stored> {
        objects(&self.built_in).filter(|stored| plumb_provider_kubernetes::is_object(stored.api.r#type()))
    }
}

fn objects(kinds: &[Reconciled]) -> impl Iterator<Item = &Stored> {
    kinds.iter().flat_map(|kind| &kind.objects)
}

/// Crossplane and the provider replace these CRDs as they start.
async fn own_kind(cluster: &Cluster, ours: &Value) -> Result<Option<Reconciled>> {
    let Some(crd) = read::crd(cluster, text(&ours["metadata"]["name"])).await? else { return Ok(None) };
    let objects = read::objects_of(cluster, &crd.json()).await?;
    Ok(Some(Reconciled { crd, edit: Edit::DropDefault, habits: habits(text(&ours["spec"]["names"]["kind"])), objects }))
}

/// An XRD whose last edit is invalid gives no CRD to go by, and still has the one from before.
async fn defined_kind(
    cluster: &Cluster,
    xrd: &Xrd,
    name: &str,
    exact: Option<Value>,
    habits: Habits,
) -> Result<Option<Reconciled>> {
    let is_its = |crd: &Stored| crd.object.metadata().controller().is_some_and(|it| it.uid == xrd.metadata.uid);
    let Some(crd) = read::crd(cluster, name).await?.filter(is_its) else { return Ok(None) };
    let regenerate = |mut exact: Value| Edit::Regenerate(Arc::new(exact["spec"]["versions"].take()));
    let objects = read::objects_of(cluster, &crd.json()).await?;
    Ok(Some(Reconciled { crd, edit: exact.map_or(Edit::DropDefault, regenerate), habits, objects }))
}

fn habits(kind: &str) -> Habits {
    let (keeps, stamps): (&[&str], Option<&[&str]>) = match kind {
        "CompositionRevision" | "Operation" | "CronOperation" | "WatchOperation" => (&[SYNCED], None),
        "Usage" | "ClusterUsage" => (&[READY], None),
        "Object" => (&[SYNCED, READY], Some(&[SYNCED])),
        "ObservedObjectCollection" => (&[SYNCED, READY], Some(&[])),
        _ => (&[], None),
    };
    Habits { keeps, stamps, has_own_generation: false }
}
