//! What a controller supplies.

use plumb_client::Object;
use plumb_status::Report;

use crate::{ReconcileContext, ReconcileError};

/// The logic for one kind. The runtime decides when it runs, handles pause, and writes what it reports.
pub trait Reconciler: Send + Sync + 'static {
    /// What is remembered about one object between its reconciles. It is dropped when the object goes, and lost in a
    /// restart, so correctness must not rest on it.
    type Memory: Default + Send;

    /// Whether the annotation `crossplane.io/paused` stops this kind.
    const PAUSABLE: bool = true;

    /// False if the kind's status is another controller's. Reports then only decide about events and retries.
    const KEEPS_STATUS: bool = true;

    /// Whether an object is this process's business. One that is not gets no reconcile and no status.
    fn attends(&self, _object: &Object) -> bool {
        true
    }

    /// Brings the context's object one step closer to its spec, and says how it stands.
    fn reconcile(
        &self,
        ctx: &ReconcileContext,
        memory: &mut Self::Memory,
    ) -> impl Future<Output = Result<Report, ReconcileError>> + Send;

    /// Hears of each report that stands, including those that the runtime makes itself, as for a pause.
    fn reported(&self, _ctx: &ReconcileContext, _report: &Report, _memory: &mut Self::Memory) {}
}
