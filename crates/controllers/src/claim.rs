//! The controller for the claims of one XRD. The engine does the work, through a [`ClusterBackend`].

use std::sync::Arc;

use plumb_client::Key;
use plumb_engine::reconcile_claim;
use plumb_object::TypeRef;
use plumb_runtime::{ReconcileContext, ReconcileError, Reconciler};
use plumb_status::Report;

use crate::backend::{ClusterBackend, to_runtime};
use crate::{Context, definition};

pub(crate) struct Claims {
    context: Arc<Context>,
    xrd: Key,
    /// The kind of their composites, in the version that is being served.
    composite_type: TypeRef,
}

impl Claims {
    pub(crate) fn new(context: Arc<Context>, xrd: &str, composite_type: TypeRef) -> Self {
        Self { context, xrd: Key::named(xrd), composite_type }
    }
}

impl Reconciler for Claims {
    type Memory = ();

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let xrd = definition::read(ctx, &self.xrd).await?;
        let definition = definition::of(&xrd, self.context.settings.crd_style);
        let backend = ClusterBackend::new(ctx, &self.context.functions);
        reconcile_claim(&backend, &definition, &self.composite_type).await.map_err(to_runtime)
    }
}
