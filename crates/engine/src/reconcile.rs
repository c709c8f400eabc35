//! The reconcile of a composite and of a claim, written once against a [`Backend`].

mod claim;
mod collect;
mod composite;
mod pipeline;
mod secret;
mod select;

use futures::StreamExt;
use plumb_api::names::finalizer;
use plumb_api::xrd::{Xrd, XrdSpec};
use plumb_status::Report;
use serde_json::json;

pub use self::claim::{BIND_COMPOSITE, reconcile_claim};
pub use self::composite::{FirstRun, PlanError, Reconciled, first_run, observe, observe_given, reconcile_composite};
pub use self::pipeline::PipelineHost;
pub use self::select::{find_composition, newest_revision, select_revision};
use crate::Rules;
use crate::backend::{Backend, Error, Result, StoredObject};

/// How many requests one object has in flight, so that a large one leaves room for others.
const PARALLEL: usize = 16;

/// What the engine needs to know of the XRD that defines a composite or offers a claim.
#[derive(Clone, Debug)]
pub struct Definition<'a> {
    /// The XRD's spec.
    pub spec: &'a XrdSpec,
    /// What it lays down for its composites.
    pub rules: Rules,
    /// Whether the XRD has an edit that its CRDs do not have yet. No composite changes its revision meanwhile.
    pub has_pending_edit: bool,
    /// Whether its CRDs have room for `status.plumbline`, the record that survives `kubectl replace`.
    pub keeps_record: bool,
    /// Whether the XRD is being deleted together with its kinds.
    pub is_being_deleted: bool,
}

impl<'a> Definition<'a> {
    /// An XRD on a cluster, with the CRDs that Plumbline generates by default.
    pub fn new(xrd: &'a Xrd) -> Self {
        let keeps_its_kinds = xrd.metadata.finalizers.iter().any(|name| name == finalizer::CASCADE_ORPHAN);
        Self {
            spec: &xrd.spec,
            rules: Rules::from(xrd),
            has_pending_edit: xrd.has_pending_edit,
            keeps_record: true,
            is_being_deleted: xrd.metadata.deletion_timestamp.is_some() && !keeps_its_kinds,
        }
    }
}

/// Awaits some requests, several at a time, and returns their answers in order.
pub async fn in_parallel<F: Future>(requests: Vec<F>) -> Vec<F::Output> {
    futures::stream::iter(requests).buffered(PARALLEL).collect().await
}

/// Takes our finalizers from an object that is being deleted. If they were the last, there is nothing to report on.
async fn remove_finalizers(backend: &impl Backend, ours: &[&str]) -> Result<Report> {
    let metadata = backend.object().metadata();
    let others: Vec<&String> = metadata.finalizers.iter().filter(|name| !ours.contains(&name.as_str())).collect();
    if others.len() < metadata.finalizers.len() {
        backend.patch_object(json!({"metadata": {"finalizers": others}})).await?;
    }
    if others.is_empty() { Err(Error::Stale) } else { Ok(Report::deleting("waiting for its other finalizers")) }
}
