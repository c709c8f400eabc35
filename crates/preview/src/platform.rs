//! The XRDs, Compositions and revisions that would be in force.

use anyhow::{Context, Result};
use plumb_api::composition::{Composition, CompositionRevision};
use plumb_api::decode;
use plumb_api::names::label;
use plumb_api::xrd::Xrd;
use plumb_client::Selector;
use plumb_compose::Composite;
use plumb_compose::selection::{self, Choice, Labels, Selection};
use plumb_object::ObjectRef;
use plumb_object::{Kind, Metadata, TypeRef};
use serde::de::DeserializeOwned;

use crate::world::World;

pub(crate) struct Platform {
    pub(crate) xrds: Vec<Xrd>,
    /// In order of their names.
    compositions: Vec<Composition>,
    revisions: Vec<CompositionRevision>,
}

/// What an XRD makes of a kind.
#[derive(Clone, Copy)]
pub(crate) enum Role<'a> {
    Composite(&'a Xrd),
    Claim(&'a Xrd),
}

impl Platform {
    pub(crate) async fn read(world: &World<'_>) -> Result<Self> {
        let (xrds, compositions, revisions) = tokio::try_join!(all(world), all(world), all(world))?;
        Ok(Self { xrds, compositions, revisions })
    }

    pub(crate) fn role_of(&self, r#type: &TypeRef) -> Option<Role<'_>> {
        self.xrds.iter().filter(|xrd| xrd.spec.group == r#type.group()).find_map(|xrd| {
            let offers = xrd.spec.claim_names.as_ref().is_some_and(|names| names.kind == r#type.kind);
            (xrd.spec.names.kind == r#type.kind).then_some(Role::Composite(xrd)).or(offers.then_some(Role::Claim(xrd)))
        })
    }

    /// The revision that the controller would choose.
    pub(crate) fn select(&self, composite: &Composite<'_>, xrd: &Xrd) -> Result<(Selection, &CompositionRevision)> {
        let own_type = ObjectRef::to(&composite.object).r#type;
        let choice = selection::composition(composite, &xrd.spec);
        let (composition, revision) = match (choice, selection::revision(composite, &xrd.spec)) {
            (Choice::Named(composition), Choice::Named(revision)) => (Some(composition), self.pinned(&revision)?),
            (Choice::Labelled(_), Choice::Named(revision)) => (None, self.pinned(&revision)?),
            (choice, Choice::Labelled(labels)) => {
                let name = &self.composition(choice, &own_type)?.metadata.name;
                (Some(name.clone()), self.newest(name, labels)?)
            }
        };
        selection::check_type(revision, &own_type).map_err(anyhow::Error::msg)?;
        Ok((Selection::new(composite, &xrd.spec, composition, revision), revision))
    }

    pub(crate) fn newest(&self, composition: &str, mut labels: Labels) -> Result<&CompositionRevision> {
        labels.insert(label::COMPOSITION_NAME.into(), composition.into());
        // Those of an earlier Composition of this name may have yet to be collected.
        let is_here = |uid: &String| self.compositions.iter().any(|it| it.metadata.uid == *uid);
        let own = self.revisions.iter().filter(|it| it.metadata.controller().is_none_or(|owner| is_here(&owner.uid)));
        let matching = own.filter(|revision| has_labels(&revision.metadata, &labels));
        let newest = matching.max_by_key(|revision| revision.spec.revision);
        newest.with_context(|| format!("Composition {composition:?} has no revision that it selects"))
    }

    fn composition(&self, choice: Choice, own_type: &TypeRef) -> Result<&Composition> {
        let mut all = self.compositions.iter();
        let fits =
            |it: &Composition| it.spec.composite_type_ref == *own_type && it.metadata.deletion_timestamp.is_none();
        match choice {
            Choice::Named(name) => {
                all.find(|it| it.metadata.name == name).with_context(|| format!("Composition {name:?} does not exist"))
            }
            Choice::Labelled(labels) => all
                .find(|it| fits(it) && has_labels(&it.metadata, &labels))
                .with_context(|| format!("there is no Composition for {own_type} that it selects")),
        }
    }

    pub(crate) fn pinned(&self, name: &str) -> Result<&CompositionRevision> {
        let found = self.revisions.iter().find(|revision| revision.metadata.name == name);
        found.with_context(|| format!("CompositionRevision {name:?} does not exist"))
    }
}

fn has_labels(metadata: &Metadata, labels: &Labels) -> bool {
    labels.iter().all(|(name, value)| metadata.labels.get(name) == Some(value))
}

/// One that cannot be read, such as a Composition of Crossplane 1's other mode, is in nobody's way until it is needed.
async fn all<K: Kind + DeserializeOwned>(world: &World<'_>) -> Result<Vec<K>> {
    let objects = world.list(&TypeRef::of::<K>(), &Selector::default()).await?;
    Ok(objects.iter().filter_map(|object| decode(object).ok()).collect())
}
