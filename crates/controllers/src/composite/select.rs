//! Looks up the revision that a composite's selection leads to.

use std::sync::Arc;

use plumb_api::composition::{Composition, CompositionRevision};
use plumb_api::names::label;
use plumb_api::xrd::Xrd;
use plumb_client::{Key, Object, Selector};
use plumb_compose::Composite;
use plumb_compose::selection::{self, Choice, Labels, PinMismatch, Selection};
use plumb_object::ObjectRef;
use plumb_object::TypeRef;
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};

use crate::composition::{REVISIONS, is_controlled_by, number, without_falling_back};

/// An edit to a Composition reaches composites as a revision, so the edit itself need not wake them.
const CHOSEN: WatchSpec = WatchSpec { role: "Composition", predicate: Predicate::Existence };
const CANDIDATES: WatchSpec = WatchSpec { role: "Composition", predicate: Predicate::SpecOrMetadata };

pub(crate) async fn revision(
    ctx: &ReconcileContext,
    composite: &Composite<'_>,
    xrd: &Xrd,
) -> Result<(Selection, Arc<CompositionRevision>), ReconcileError> {
    let own_type = ObjectRef::to(&composite.object).r#type;
    let choice = selection::composition(composite, &xrd.spec);
    let (composition, revision) = match (choice, selection::revision(composite, &xrd.spec)) {
        (Choice::Named(composition), Choice::Named(revision)) => (Some(composition), pinned(ctx, &revision).await?),
        (Choice::Labelled(_), Choice::Named(revision)) => (None, pinned(ctx, &revision).await?),
        (choice, Choice::Labelled(labels)) => {
            let composition = composition(ctx, choice, &own_type).await?;
            let in_use = selection::current_revision(composite);
            let newest = newest(ctx, &composition, labels).await?;
            let revision = without_falling_back(ctx, &composition, newest, in_use, xrd.has_pending_edit).await?;
            (Some(composition.key().name().to_owned()), revision)
        }
    };
    let revision = revision.view::<CompositionRevision>()?;
    selection::check_type(&revision, &own_type).map_err(ReconcileError::Failed)?;
    Ok((Selection::new(composite, &xrd.spec, composition, &revision), revision))
}

/// Why a `Manual` composite must not run the revision that was selected for it, and how to decide.
pub(super) async fn doubt_pin(
    ctx: &ReconcileContext,
    composite: &Composite<'_>,
    xrd: &Xrd,
    selection: &Selection,
    revision: &CompositionRevision,
) -> Result<Option<String>, ReconcileError> {
    if let Some(mismatch) = PinMismatch::of(selection, revision, &xrd.spec) {
        let own_type = ObjectRef::to(&composite.object).r#type;
        let required = composition(ctx, Choice::Named(mismatch.composition.clone()), &own_type).await?;
        let newest = newest(ctx, &required, Labels::new()).await?;
        return Ok(Some(mismatch.message(composite, newest.key().name())));
    }
    Ok(selection::lost_pin(composite, &xrd.spec, selection))
}

/// Among several that match, the first by name: the choice is then the same in every cluster.
async fn composition(
    ctx: &ReconcileContext,
    choice: Choice,
    own_type: &TypeRef,
) -> Result<Arc<Object>, ReconcileError> {
    let api = ctx.cluster().api_of::<Composition>().await?;
    let labels = match choice {
        Choice::Labelled(labels) => labels,
        Choice::Named(name) => {
            let found = ctx.get(&api, &Key::named(&name), CHOSEN).await?;
            return found.ok_or_else(|| ReconcileError::Failed(format!("Composition {name:?} does not exist")));
        }
    };
    let wanted = having(&labels);
    let selector = Selector { namespace: None, labels };
    let candidates = ctx.select(&api, selector.clone(), CANDIDATES).await?;
    let fits = |candidate: &Arc<Object>| {
        !candidate.is_deleting()
            && candidate.view::<Composition>().is_ok_and(|it| it.spec.composite_type_ref == *own_type)
    };
    let chosen = candidates.into_iter().find(fits);
    let chosen =
        chosen.ok_or_else(|| ReconcileError::Failed(format!("there is no Composition for {own_type}{wanted}")))?;
    // The choice sticks, so from now on the other candidates are of no interest.
    ctx.forget(&api, selector, CANDIDATES);
    ctx.get(&api, chosen.key(), CHOSEN).await?;
    Ok(chosen)
}

async fn pinned(ctx: &ReconcileContext, name: &str) -> Result<Arc<Object>, ReconcileError> {
    let api = ctx.cluster().api_of::<CompositionRevision>().await?;
    let found = ctx.get(&api, &Key::named(name), REVISIONS).await?;
    found.ok_or_else(|| ReconcileError::Failed(format!("CompositionRevision {name:?} does not exist")))
}

async fn newest(
    ctx: &ReconcileContext,
    composition: &Object,
    mut labels: Labels,
) -> Result<Arc<Object>, ReconcileError> {
    let (name, wanted) = (composition.key().name(), having(&labels));
    labels.insert(label::COMPOSITION_NAME.into(), name.into());
    let api = ctx.cluster().api_of::<CompositionRevision>().await?;
    let revisions = ctx.select(&api, Selector { namespace: None, labels }, REVISIONS).await?;
    let own = revisions.into_iter().filter(|revision| is_controlled_by(revision, composition.uid()));
    let newest = own.max_by_key(|revision| number(revision).ok());
    newest.ok_or_else(|| ReconcileError::Failed(format!("Composition {name:?} has no revision{wanted}")))
}

fn having(labels: &Labels) -> String {
    let pairs: Vec<String> = labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
    if pairs.is_empty() { String::new() } else { format!(" with the labels {}", pairs.join(",")) }
}
