//! The files: what each would do to its own object, and the cluster once all are applied.

use std::collections::HashSet;

use anyhow::{Result, bail};
use plumb_api::composition::{Composition, CompositionRevision};
use plumb_api::decode;
use plumb_api::manifest::Manifest;
use plumb_api::names::label;
use plumb_api::xrd::{CrdStyle, Xrd, claim_crd, composite_crd};
use plumb_client::Selector;
use plumb_engine::normalise;
use plumb_function::Document;
use plumb_object::ObjectExt;
use plumb_object::ObjectRef;
use plumb_object::TypeRef;
use plumb_schema::Schemas;
use serde_json::Value;

use crate::Action;
use crate::applier::{doubt_about_dropped, last_applied, last_applier, withdraw_dropped};
use crate::effect::Effect;
use crate::live::Live;
use crate::trial::Write;
use crate::world::{Overlay, World};

pub(crate) struct Proposal {
    /// The objects that the files change, as they would be.
    pub(crate) edited: Vec<Document>,
    /// Every object in the files that the server would take, changed or not.
    pub(crate) named: Vec<ObjectRef>,
    pub(crate) effects: Vec<Effect>,
    redefined: Schemas,
    overlay: Overlay,
}

impl Proposal {
    /// `namespace` is for the objects that need one and name none.
    pub(crate) async fn of(
        mut manifests: Vec<Manifest>,
        namespace: &str,
        manager: Option<&str>,
        live: &Live,
    ) -> Result<Self> {
        let (edited, named, effects, redefined, overlay) = Default::default();
        let mut proposal = Self { edited, named, effects, redefined, overlay };
        // Kinds and namespaces come before what needs them.
        manifests.sort_by_key(|it| !(defines_kinds(&it.object) || it.object["kind"] == "Namespace"));
        let mut seen = HashSet::new();
        for mut manifest in manifests {
            place(&mut manifest, namespace, &proposal.world(live)).await?;
            let reference = ObjectRef::to(&manifest.object);
            if !seen.insert(reference.unversioned()) {
                bail!(manifest.error("metadata.name", format!("{reference} is in the files twice")));
            }
            match proposal.add(&manifest, manager, live).await {
                Ok(()) => proposal.named.push(reference),
                Err(why) => proposal
                    .effects
                    .push(Effect::new(Action::Refuse, &reference).noting(format!("{}: {why:#}", manifest.origin))),
            }
        }
        Ok(proposal)
    }

    pub(crate) fn world<'a>(&'a self, live: &'a Live) -> World<'a> {
        World::new(live, &self.redefined, self.overlay.clone())
    }

    async fn add(&mut self, manifest: &Manifest, manager: Option<&str>, live: &Live) -> Result<()> {
        let world = self.world(live);
        let mut body = manifest.object.clone();
        normalise(&mut body);
        live.secrets.learn_from(&body);
        let stored = world.stored(&ObjectRef::to(&body)).await?;
        let manager = manager.or_else(|| stored.as_ref().map_or(Some("kubectl"), |stored| last_applier(stored)));
        let mut warning = None;
        let write = match manager {
            Some(manager) => Write::Apply { manager, manifest: &body },
            None => {
                let earlier = stored.as_deref().map(last_applied).unwrap_or_default();
                warning = stored.as_deref().filter(|_| earlier.is_null()).and_then(|it| doubt_about_dropped(&body, it));
                withdraw_dropped(&mut body, &earlier);
                Write::Merge(&body)
            }
        };
        let trial = write.try_on(stored.as_ref(), &world).await?;
        let Some(effect) = Effect::of_write(&body, stored.as_deref(), &trial) else {
            self.effects.extend(warning);
            return Ok(());
        };
        let former_target = crate::objects::former_target(stored.as_deref(), &trial.object);

        let crds = crds_of(&trial.object)?;
        if trial.object.is::<Composition>() {
            world.put(revision_of(&decode(&trial.object)?, &world).await?);
        }
        world.put(trial.object.clone());
        self.overlay = world.into_overlay();
        crds.iter().for_each(|crd| self.redefined.add_crd(crd));
        self.edited.push(trial.object);
        self.effects.extend([effect].into_iter().chain(warning));
        self.effects.extend(former_target);
        Ok(())
    }
}

fn defines_kinds(object: &Value) -> bool {
    object.is::<Xrd>() || object["kind"] == plumb_api::crd::KIND
}

/// Gives a manifest the namespace that kubectl would.
async fn place(manifest: &mut Manifest, namespace: &str, world: &World<'_>) -> Result<()> {
    let facts = world.facts(&manifest.type_ref()).await.map_err(|error| manifest.error("kind", error))?;
    let reference = ObjectRef::to(&manifest.object);
    if reference.name.is_empty() {
        bail!(manifest.error("metadata", "metadata.name is required"));
    }
    if let Some(Value::Object(metadata)) = manifest.object.get_mut("metadata") {
        metadata.remove("namespace");
        let namespace = reference.namespace.as_deref().unwrap_or(namespace);
        metadata.extend((facts.namespaced == Some(true)).then(|| ("namespace".into(), namespace.into())));
    }
    Ok(())
}

fn crds_of(object: &Value) -> Result<Vec<Value>> {
    if !object.is::<Xrd>() {
        return Ok(Vec::from_iter(defines_kinds(object).then(|| object.clone())));
    }
    let xrd: Xrd = decode(object)?;
    let claims = xrd.spec.claim_names.as_ref().map(|_| claim_crd(&xrd, CrdStyle::Contract)).transpose()?;
    Ok([composite_crd(&xrd, CrdStyle::Contract)?].into_iter().chain(claims).collect())
}

/// The revision that the controller would make the newest.
async fn revision_of(composition: &Composition, world: &World<'_>) -> Result<Document> {
    let own = Selector::label(label::COMPOSITION_NAME, &composition.metadata.name);
    let revisions = world.list(&TypeRef::of::<CompositionRevision>(), &own).await?;
    let highest = revisions.iter().filter_map(|revision| revision["spec"]["revision"].as_i64()).max();
    Ok(composition.revision(highest.unwrap_or_default().saturating_add(1)).into())
}
