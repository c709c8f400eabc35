//! What a provider supplies.

use std::collections::BTreeMap;

use plumb_client::Object;
use plumb_runtime::ReconcileContext;
use plumb_status::Report;

use crate::{ConnectionDetails, Failure, Observation, Policy};

/// The logic for one managed kind. The object is always [`ReconcileContext::object`].
pub trait Provider: Send + Sync + 'static {
    /// What is remembered about one object between its reconciles, and lost in a restart.
    type Memory: Default + Send;
    /// The object's external resource, for the length of one reconcile.
    type External: External;

    /// Whether this process reconciles an object.
    fn attends(&self, _object: &Object) -> bool {
        true
    }

    /// What the object permits.
    fn policy(&self, ctx: &ReconcileContext) -> impl Future<Output = Result<Policy, Failure>> + Send;

    /// What the object had saved and has lost, as in a `kubectl replace`. It is saved again with the finalizer before
    /// anything that might fail, so that deleting a broken object still cleans up after it.
    fn lost_intent(&self, _ctx: &ReconcileContext) -> Option<Intent> {
        None
    }

    /// Resolves references and credentials. It may be abandoned, so it must not change the resource.
    fn connect(
        &self,
        ctx: &ReconcileContext,
        policy: Policy,
        memory: &mut Self::Memory,
    ) -> impl Future<Output = Result<Self::External, Failure>> + Send;

    /// Undoes [`External::acquire`], just before the finalizer goes. An orphaning object gets here without connecting.
    fn release(&self, _ctx: &ReconcileContext) -> impl Future<Output = Result<(), Failure>> + Send {
        async { Ok(()) }
    }

    /// Amends a reconcile's finished report, such as to add conditions of the provider's own.
    fn finish(
        &self,
        _ctx: &ReconcileContext,
        _memory: &mut Self::Memory,
        _failure: Option<&Failure>,
        report: Report,
    ) -> Report {
        report
    }
}

/// One resource outside the cluster. Each change is made at most once in a reconcile, and it is observed again after each.
pub trait External: Send {
    /// What to call it in a sentence, such as `Job batch/migrate`.
    fn name(&self) -> String;

    /// Its state, or `None` if it certainly does not exist. A resource that is not ours to manage is a failure.
    fn observe(&mut self, ctx: &ReconcileContext) -> impl Future<Output = Result<Option<Observation>, Failure>> + Send;

    /// Creates it. If this is cut short, [`External::observe`] must still find whatever came of it.
    fn create(&mut self, ctx: &ReconcileContext) -> impl Future<Output = Result<Created, Failure>> + Send;

    /// Removes the differences that were just observed, or as many as can be removed at once.
    fn update(
        &mut self,
        ctx: &ReconcileContext,
        observed: &Observation,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Asks for its deletion.
    fn delete(&mut self, ctx: &ReconcileContext) -> impl Future<Output = Result<(), Failure>> + Send;

    /// What to save on the object once the resource is known to exist or is about to be created, and before any change.
    fn intent(&self) -> Intent {
        Intent::default()
    }

    /// Protects whatever the object uses, such as with finalizers. The intent is saved, and nothing is changed yet.
    fn acquire(&mut self, _ctx: &ReconcileContext) -> impl Future<Output = Result<(), Failure>> + Send {
        async { Ok(()) }
    }

    /// Clears away what earlier specs left behind, now that the resource exists and needs no update.
    fn clean_up(&mut self, _ctx: &ReconcileContext) -> impl Future<Output = Result<(), Failure>> + Send {
        async { Ok(()) }
    }

    /// What [`External::clean_up`] would not delete unasked, and how a person decides. The object is Stalled meanwhile.
    fn held_deletion(&self) -> Option<String> {
        None
    }

    /// The content of the connection Secret. It is asked for after [`External::clean_up`], if the object names one.
    fn connection_details(
        &mut self,
        _ctx: &ReconcileContext,
    ) -> impl Future<Output = Result<ConnectionDetails, Failure>> + Send {
        async { Ok(ConnectionDetails::new()) }
    }
}

/// What goes into the one patch that precedes any change. Whatever the object has already is not written again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Intent {
    /// Annotations to set or, with `None`, to remove.
    pub annotations: BTreeMap<String, Option<String>>,
    /// Leaves the finalizer off, for an object whose deletion needs no work.
    pub without_finalizer: bool,
}

/// The result of a create.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Created {
    /// Annotations to set or, with `None`, to remove in the same patch.
    pub annotations: BTreeMap<String, Option<String>>,
}
