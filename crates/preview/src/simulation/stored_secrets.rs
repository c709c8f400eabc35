//! Finds the Secrets whose values the stored children may hold, so that the old side of a change is redacted too.

use plumb_api::composition::CompositionRevision;
use plumb_engine::backend::StoredObject;
use plumb_engine::selection::current_revision;
use plumb_engine::{Composite, Rules};
use plumb_function::Document;
use plumb_object::ObjectRef;
use plumb_schema::Schemas;

use super::backend::DryRunBackend;
use super::{Assumption, Simulation};
use crate::Action;
use crate::definitions::Role;
use crate::effect::Effect;
use crate::view::ClusterView;

impl Simulation<'_> {
    /// If `effects` show any old value, runs the pipeline of each reconciled composite on the cluster as it is stored.
    /// The redactor learns every Secret that is read.
    ///
    /// Any edit can lead a pipeline to other Secrets: to its revision, its composite, or an object that it reads.
    pub(super) async fn learn_stored_secrets(&self, effects: &[Effect]) {
        if !effects.iter().any(|effect| matches!(effect.action, Action::Update | Action::Move)) {
            return;
        }
        let schemas = Schemas::default();
        let view = ClusterView::unchanged(self.view.live, &schemas);
        let stored = Simulation { view, ..Simulation::new(self.context, Assumption::Nothing) };
        for outcome in self.outcomes.values() {
            stored.run_current_revision(&outcome.reference).await;
        }
    }

    async fn run_current_revision(&self, reference: &ObjectRef) -> Option<()> {
        let definitions = &self.context.definitions;
        let Role::Composite(xrd) = definitions.role_of(&reference.r#type)? else { return None };
        let object = self.view.get(reference).await.ok()??;
        let rules = Rules::from(xrd);
        let composite = Composite::new(object.clone(), &rules);
        let name = current_revision(&composite)?;
        let revision = definitions.revisions.iter().find(|revision| revision.name() == name)?;
        let steps = &revision.view::<CompositionRevision>().ok()?.spec.pipeline;
        let backend = DryRunBackend::new(self, object, xrd);
        let mut observed = plumb_engine::observe(&backend, &composite).await.ok()?;
        plumb_engine::first_run(&backend, steps, &Document::default(), &composite, &mut observed).await.ok()?.ok()?;
        Some(())
    }
}
