//! The targets of an Object that is being deleted: one, or more if it was in the middle of replacing it.

use std::sync::Arc;

use plumb_client::{Api, Object, Propagation};
use plumb_managed::{Failure, Observation, Phase, Policy};
use plumb_runtime::ReconcileContext;
use serde_json::Map;

use super::field_manager::FieldManager;
use super::manifest::Manifest;
use super::record::{Record, RecordedTarget};
use super::{deletion, job_finalizer, references, referents};
use crate::Context;
use crate::access::Connection;
use crate::api::object::Spec;

pub(crate) struct DeletingTargets {
    context: Arc<Context>,
    connection: Connection,
    manager: FieldManager,
    targets: Vec<RecordedTarget>,
    /// The Jobs that may still have the Object's finalizer.
    jobs: Vec<RecordedTarget>,
    propagation: Propagation,
    /// The targets that existed at the last observation, and are the Object's to delete.
    remaining: Vec<(Api, Arc<Object>)>,
}

impl DeletingTargets {
    /// Takes the targets from the record, and from the manifest only if the record has none. The manifest may have been
    /// edited to name something that was never ours.
    pub(super) async fn new(
        context: &Arc<Context>,
        ctx: &ReconcileContext,
        spec: Spec,
        policy: Policy,
    ) -> Result<Self, Failure> {
        let object = ctx.object();
        let config = spec.config_name();
        let Record { mut targets, jobs, .. } = Record::of(&*object.content()?, &spec);
        if targets.is_empty() {
            let naming: Vec<_> = spec.references.into_iter().filter(references::may_move_target).collect();
            let resolved = referents::resolve(context, ctx, &naming).await?;
            let patches = referents::patches(&resolved);
            // An invalid manifest names nothing to delete.
            if let Ok(manifest) = Manifest::new(spec.for_provider.manifest, object.key().name(), &patches) {
                targets.push(RecordedTarget::new(&manifest, config.clone(), policy));
            }
        }
        Ok(Self {
            connection: Connection::open(context, ctx, &config).await?,
            manager: FieldManager::new(object.key().name(), &context.settings.legacy_csa_field_managers),
            propagation: spec.for_provider.deletion_propagation_policy.into(),
            remaining: Vec::new(),
            context: context.clone(),
            targets,
            jobs,
        })
    }

    pub(super) fn name(&self) -> String {
        self.targets.iter().map(|recorded| recorded.target.to_string()).collect::<Vec<_>>().join(" and ")
    }

    pub(super) async fn observe(&mut self, ctx: &ReconcileContext) -> Result<Option<Observation>, Failure> {
        // Nobody will ask how the Jobs end, and their finalizer would keep them from going.
        for job in std::mem::take(&mut self.jobs) {
            job_finalizer::release(&self.context, ctx, &job, None).await?;
        }
        self.remaining.clear();
        for recorded in &self.targets {
            if let Some(found) = deletion::find_deletable(ctx, &self.connection, &self.manager, recorded).await? {
                self.remaining.push(found);
            }
        }
        if self.remaining.is_empty() {
            return Ok(None);
        }
        let all_deleting = self.remaining.iter().all(|(_, target)| target.is_deleting());
        let phase = if all_deleting { Phase::Deleting } else { Phase::Steady };
        // The status keeps the target as last observed: without the references, its secret fields are not known.
        let mut fields = Map::new();
        if let Some(at_provider) = ctx.object().content()?["status"].get("atProvider") {
            fields.insert("atProvider".to_owned(), at_provider.clone());
        }
        Ok(Some(Observation { phase, fields, ..Observation::default() }))
    }

    pub(super) async fn delete(&self, ctx: &ReconcileContext) -> Result<(), Failure> {
        for (api, target) in &self.remaining {
            if target.is_deleting() {
                continue;
            }
            // An Object that refers to its own target would otherwise wait for itself.
            let released = referents::set_finalizer(ctx, api, target.clone(), false, &[]).await;
            released.map_err(|error| self.connection.failure(error))?;
            api.delete(target, self.propagation).await.map_err(|error| self.connection.failure(error))?;
        }
        Ok(())
    }
}
