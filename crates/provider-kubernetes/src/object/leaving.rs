//! The targets of an Object that is being deleted: one, or more if it was in the middle of replacing it.

use std::sync::Arc;

use plumb_managed::{ConfigName, Failure, Observation, Phase, Policy};
use plumb_runtime::{Api, Object, Propagation, ReconcileContext};

use super::manifest::Manifest;
use super::ownership::Owner;
use super::record::{Held, Record};
use super::{disposal, job, references};
use crate::Context;
use crate::access::Connection;
use crate::api::object::Spec;

pub(crate) struct Leaving {
    context: Arc<Context>,
    connection: Connection,
    owner: Owner,
    targets: Vec<Held>,
    jobs: Vec<Held>,
    propagation: Propagation,
    remains: Vec<(Api, Arc<Object>)>,
}

impl Leaving {
    /// The record comes before the manifest, which may since have been edited to name something that was never ours.
    pub(super) async fn new(
        context: &Arc<Context>,
        ctx: &ReconcileContext,
        spec: Spec,
        policy: Policy,
    ) -> Result<Self, Failure> {
        let config = ConfigName::from(&spec.provider_config_ref);
        let Record { mut targets, jobs, .. } = Record::of(&*ctx.object().content()?, &spec);
        if targets.is_empty() {
            let moves_it = |reference: &_| references::may_move_target(reference);
            let references: Vec<_> = spec.references.into_iter().filter(moves_it).collect();
            let referents = references::resolve(context, ctx, &references).await?;
            let manifest = Manifest::new(spec.for_provider.manifest, ctx.object().key().name(), &referents);
            targets.extend(manifest.map(|manifest| Held::new(&manifest, config.clone(), policy)));
        }
        Ok(Self {
            connection: Connection::open(context, ctx, &config).await?,
            owner: Owner::new(ctx.object().key().name(), &context.settings.legacy_csa_field_managers),
            propagation: spec.for_provider.deletion_propagation_policy.into(),
            remains: Vec::new(),
            context: context.clone(),
            targets,
            jobs,
        })
    }

    pub(super) fn name(&self) -> String {
        self.targets.iter().map(|held| held.place.to_string()).collect::<Vec<_>>().join(" and ")
    }

    pub(super) async fn observe(&mut self, ctx: &ReconcileContext) -> Result<Option<Observation>, Failure> {
        // Nobody will ask how they end, and their finalizer would keep them from going.
        for held in std::mem::take(&mut self.jobs) {
            job::let_go(&self.context, ctx, &held, None).await?;
        }
        self.remains.clear();
        for held in &self.targets {
            self.remains.extend(disposal::find_own(ctx, &self.connection, &self.owner, held).await?);
        }
        let phase = if self.remains.iter().all(|(_, it)| it.is_deleting()) { Phase::Deleting } else { Phase::Steady };
        // What was last shown stays: without the references, which of its fields are secret is not known.
        let shown = ctx.object().content()?["status"].get("atProvider").cloned();
        let fields = shown.map(|shown| ("atProvider".to_owned(), shown)).into_iter().collect();
        Ok((!self.remains.is_empty()).then(|| Observation { phase, fields, ..Observation::default() }))
    }

    pub(super) async fn delete(&self, ctx: &ReconcileContext) -> Result<(), Failure> {
        for (api, target) in self.remains.iter().filter(|(_, target)| !target.is_deleting()) {
            let deleting = async {
                // An Object that refers to its own target would otherwise wait for itself.
                references::set_hold(ctx, api, target.clone(), false, &[]).await?;
                api.delete(target, self.propagation).await
            };
            deleting.await.map_err(|error| self.connection.failure(error))?;
        }
        Ok(())
    }
}
