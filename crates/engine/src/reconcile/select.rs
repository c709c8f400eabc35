//! Looks up the revision that a composite's selection leads to.

use std::sync::Arc;

use plumb_api::composition::{Composition, CompositionRevision, RevisionNumber};
use plumb_api::names::label;
use plumb_object::{Kind, ObjectExt, ObjectRef, TypeRef};

use super::Definition;
use crate::backend::{Error, Get, List, Query, Reader, Result, StoredObject, Trace, Watch};
use crate::selection::{self, Choice, Labels, PinMismatch, Selection};
use crate::{Composite, Mode};

/// The revision that a composite runs, and how it records that choice.
pub async fn select_revision(
    reader: &impl Reader,
    composite: &Composite<'_>,
    definition: &Definition<'_>,
) -> Result<(Selection, Arc<CompositionRevision>)> {
    let own_type = composite.object.type_ref();
    let choice = selection::composition(composite, definition.spec);
    let (composition, revision) = match (choice, selection::revision(composite, definition.spec)) {
        (Choice::Named(composition), Choice::Named(revision)) => (Some(composition), pinned(reader, &revision).await?),
        (Choice::Labelled(_), Choice::Named(revision)) => {
            let revision = pinned(reader, &revision).await?;
            // The snapshots that tests have stored of such a composite name its Composition.
            let is_named = composite.rules.mode == Mode::Test;
            (revision.metadata().labels.get(label::COMPOSITION_NAME).filter(|_| is_named).cloned(), revision)
        }
        (choice, Choice::Labelled(labels)) => {
            let composition = composition(reader, &choice, &own_type).await?;
            let newest = newest_revision(reader, &composition, labels).await?;
            let in_use = selection::current_revision(composite);
            let revision = without_falling_back(reader, &composition, newest, in_use, definition).await?;
            (Some(composition.name().to_owned()), revision)
        }
    };
    let revision = revision.view::<CompositionRevision>()?;
    selection::check_type(&revision, &own_type).map_err(Error::Failed)?;
    Ok((Selection::new(composite, definition.spec, composition, &revision), revision))
}

/// Why a `Manual` composite must not run the revision that was selected for it, and how to decide.
pub(super) async fn invalid_pin(
    reader: &impl Reader,
    composite: &Composite<'_>,
    definition: &Definition<'_>,
    selection: &Selection,
    revision: &CompositionRevision,
) -> Result<Option<String>> {
    let Some(mismatch) = PinMismatch::of(selection, revision, definition.spec) else {
        return Ok(selection::lost_pin(composite, definition.spec, selection));
    };
    let choice = Choice::Named(mismatch.composition.clone());
    let required = composition(reader, &choice, &composite.object.type_ref()).await?;
    let newest = newest_revision(reader, &required, Labels::new()).await?;
    Ok(Some(mismatch.message(composite, newest.name())))
}

/// The Composition that a choice leads to. Among several that match it is the first by name, and so the same in every
/// cluster.
pub async fn find_composition<R: Reader>(reader: &R, choice: &Choice, own_type: &TypeRef) -> Result<Option<R::Object>> {
    let labels = match choice {
        Choice::Named(name) => return get::<Composition, R>(reader, name, Watch::CompositionName).await,
        Choice::Labelled(labels) => labels,
    };
    let query = Query { r#type: &TypeRef::of::<Composition>(), namespace: None, labels };
    let fits = |candidate: &R::Object| {
        !candidate.is_deleting()
            && candidate.view::<Composition>().is_ok_and(|candidate| candidate.spec.composite_type_ref == *own_type)
    };
    // The choice sticks, so the other candidates are watched only for as long as none fits.
    for from in [List::CacheOnce(Watch::Composition), List::Cache(Watch::Composition)] {
        if let Some(chosen) = reader.list(query, from).await?.into_iter().find(fits) {
            get::<Composition, R>(reader, chosen.name(), Watch::CompositionName).await?;
            return Ok(Some(chosen));
        }
    }
    Ok(None)
}

async fn composition<R: Reader>(reader: &R, choice: &Choice, own_type: &TypeRef) -> Result<R::Object> {
    if let Some(found) = find_composition(reader, choice, own_type).await? {
        return Ok(found);
    }
    reader.trace(Trace::NoComposition(choice));
    Err(Error::Failed(match choice {
        Choice::Named(name) => format!("Composition {name:?} does not exist"),
        Choice::Labelled(labels) => format!("there is no Composition for {own_type}{}", with_the_labels(labels)),
    }))
}

async fn pinned<R: Reader>(reader: &R, name: &str) -> Result<R::Object> {
    let found = get::<CompositionRevision, R>(reader, name, Watch::Revision).await?;
    found.ok_or_else(|| Error::Failed(format!("CompositionRevision {name:?} does not exist")))
}

/// The highest revision with some labels among those that a Composition controls.
pub async fn newest_revision<R: Reader>(reader: &R, composition: &R::Object, mut labels: Labels) -> Result<R::Object> {
    let name = composition.name();
    let wanted = with_the_labels(&labels);
    labels.insert(label::COMPOSITION_NAME.into(), name.into());
    let query = Query { r#type: &TypeRef::of::<CompositionRevision>(), namespace: None, labels: &labels };
    let mut revisions = reader.list(query, List::Cache(Watch::Revision)).await?;
    revisions.retain(|revision| revision.metadata().controller().is_some_and(|owner| owner.uid == composition.uid()));
    let number = |revision: &R::Object| revision.view::<RevisionNumber>().ok().map(|number| number.get());
    let newest = revisions.into_iter().max_by_key(number);
    newest.ok_or_else(|| Error::Failed(format!("Composition {name:?} has no revision{wanted}")))
}

/// The revision for a composite that runs `in_use` and has found `newest`. It never falls back to an older one because
/// its own has just been replaced, deleted or not yet restored: that pipeline could prune what the newer one made.
/// Nor does it move while an edit of its XRD is pending, since a new revision may read fields that do not exist yet.
async fn without_falling_back<R: Reader>(
    reader: &R,
    composition: &R::Object,
    newest: R::Object,
    in_use: Option<&str>,
    definition: &Definition<'_>,
) -> Result<R::Object> {
    let is_sibling =
        |in_use: &&str| *in_use != newest.name() && Composition::is_revision_name(composition.name(), in_use);
    let Some(in_use) = in_use.filter(is_sibling) else { return Ok(newest) };
    if let Some(own) = get::<CompositionRevision, R>(reader, in_use, Watch::Revision).await? {
        let stays = definition.has_pending_edit || own.metadata().controller().is_none();
        return Ok(if stays { own } else { newest });
    }
    let current = get::<Composition, R>(reader, composition.name(), Watch::Composition).await?;
    let current = current.as_ref().unwrap_or(composition).view::<Composition>()?;
    if current.is_held_by(&newest.metadata(), &current.hash()) {
        return Ok(newest);
    }
    Err(Error::Failed(format!(
        "its CompositionRevision {in_use} is missing, and {newest} may be older. \
         Restore it, or set compositionRevisionRef to {newest}",
        newest = newest.name()
    )))
}

async fn get<K: Kind, R: Reader>(reader: &R, name: &str, watch: Watch) -> Result<Option<R::Object>> {
    reader.get(&ObjectRef::new(TypeRef::of::<K>(), None, name), Get::Cache(watch)).await
}

fn with_the_labels(labels: &Labels) -> String {
    let pairs: Vec<String> = labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
    if pairs.is_empty() { String::new() } else { format!(" with the labels {}", pairs.join(",")) }
}
