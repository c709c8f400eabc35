//! Reads the definition that composites and claims are reconciled by.

use std::sync::Arc;

use plumb_api::xrd::{CrdStyle, Xrd};
use plumb_client::{Key, Object};
use plumb_engine::Definition;
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use serde::Deserialize;

pub(crate) const XRD: WatchSpec =
    WatchSpec { role: "CompositeResourceDefinition", predicate: Predicate::SpecOrMetadata };

/// An XRD as it was before an edit that its CRDs do not have yet, if there is such an edit.
///
/// Worked out once for each version of an XRD, and shared by all of its composites.
#[derive(Deserialize)]
#[serde(from = "Xrd")]
struct BeforePendingEdit(Option<Arc<Xrd>>);

impl From<Xrd> for BeforePendingEdit {
    fn from(xrd: Xrd) -> Self {
        Self(xrd.before_pending_edit().map(Arc::new))
    }
}

/// What the engine needs to know of an XRD whose CRDs are generated in this style.
pub(crate) fn of(xrd: &Xrd, style: CrdStyle) -> Definition<'_> {
    Definition { keeps_record: style == CrdStyle::Contract, ..Definition::new(xrd) }
}

/// The XRD of the object that is being reconciled. An edit of its versions counts only once the CRDs have it.
pub(crate) async fn read(ctx: &ReconcileContext, key: &Key) -> Result<Arc<Xrd>, ReconcileError> {
    let mut xrd = get(ctx, key, XRD).await?;
    if xrd.view::<BeforePendingEdit>()?.0.is_some() {
        // It is the status that tells when the edit has been applied.
        xrd = get(ctx, key, WatchSpec { predicate: Predicate::Everything, ..XRD }).await?;
    }
    match &xrd.view::<BeforePendingEdit>()?.0 {
        Some(before) => Ok(before.clone()),
        None => Ok(xrd.view()?),
    }
}

async fn get(ctx: &ReconcileContext, key: &Key, watch: WatchSpec) -> Result<Arc<Object>, ReconcileError> {
    let xrd = ctx.get(&ctx.cluster().api_of::<Xrd>().await?, key, watch).await?;
    xrd.ok_or_else(|| ReconcileError::Failed(format!("its XRD {key} does not exist")))
}
