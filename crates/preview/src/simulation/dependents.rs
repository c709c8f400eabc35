//! What goes directly with one deleted object: what the engine's teardown deletes or releases, and what other
//! controllers and Kubernetes' garbage collector take.

use anyhow::anyhow;
use plumb_api::names::finalizer;
use plumb_engine::{Composite, Existing, Rules, connection_secret_of};
use plumb_function::Document;
use plumb_managed::hidden::Hidden;
use plumb_object::{ObjectExt, ObjectRef};
use serde_json::Value;

use super::Simulation;
use super::planned_removal::PlannedRemoval;
use crate::Action;
use crate::definitions::Role;

impl Simulation<'_> {
    /// What becomes of the things that an object of this cluster has made or holds, when it is deleted.
    pub(super) async fn dependents_of(&self, deleted: &PlannedRemoval) -> Vec<PlannedRemoval> {
        let object = &deleted.object;
        if object.is_null() {
            if matches!(deleted.reference.r#type.kind.as_str(), "ConfigMap" | "Secret") {
                return Vec::new();
            }
            return vec![PlannedRemoval::unlisted(&deleted.reference, &anyhow!("it cannot be read"))];
        }
        let mut dependents = Vec::new();
        if let Some(role) = self.context.definitions.role_of(&deleted.reference.r#type) {
            dependents = self.tear_down(deleted, role).await;
            self.correct_for_crossplane(&mut dependents).await;
        }
        if !object.has_finalizer(finalizer::CASCADE_ORPHAN) {
            dependents.extend(self.garbage_of(deleted).await);
        }
        match self.contents_of(object).await {
            Ok(contents) => dependents.extend(contents),
            Err(error) => dependents.push(PlannedRemoval::unlisted(&deleted.reference, &error)),
        }
        dependents
    }

    /// The children and Secrets that Kubernetes collects because a deleted object owns them.
    async fn garbage_of(&self, deleted: &PlannedRemoval) -> Vec<PlannedRemoval> {
        let object = &deleted.object;
        let mut owned = Vec::from_iter(connection_secret_of(object).as_ref().map(ObjectRef::from));
        if let Some(Role::Composite(xrd)) = self.context.definitions.role_of(&deleted.reference.r#type) {
            owned.extend(Composite::new(object.clone(), &Rules::from(xrd)).recovered().references());
        }
        let mut dependents = Vec::new();
        for reference in owned {
            let collected = match self.view.get(&reference).await {
                Ok(Some(found)) if is_collected_with(&found, object) => Existing::new(found),
                Ok(_) => continue,
                // That it cannot be read does not spare it.
                Err(_) => Existing { reference, ..Existing::new(Document::default()) },
            };
            dependents.push(PlannedRemoval::of_child(&deleted.reference, collected, Action::Delete));
        }
        if let Some(hidden) = Hidden::of(object)
            && let Ok(Some(secret)) = self.view.get(&ObjectRef::from(&hidden.secret_ref)).await
            && is_collected_with(&secret, object)
        {
            let secret =
                PlannedRemoval { parent: deleted.parent.clone(), ..PlannedRemoval::new(Action::Delete, secret) };
            dependents.push(secret.noting("it holds the values that a deleted Object's status hides"));
        }
        dependents
    }

    /// Reconciles a composite or claim as it is once its deletion has begun and its turn has come.
    async fn tear_down(&self, deleted: &PlannedRemoval, role: Role<'_>) -> Vec<PlannedRemoval> {
        let mut object = deleted.object.clone();
        let others: Value = object.finalizers().filter(|name| *name != finalizer::DEPENDED_ON).collect();
        object.make_mut().set_metadata("finalizers", others);
        object.make_mut().set_metadata("deletionTimestamp", format!("{:.0}", jiff::Timestamp::now()));
        let mut removals = Vec::new();
        // Each round takes at least one child out of the view, so it ends.
        loop {
            let (report, _, log) = self.run_engine(object.clone(), role).await;
            if log.removed.is_empty() {
                if let Some(error) = report.as_ref().ok().and_then(|report| report.error()) {
                    removals.push(PlannedRemoval::unlisted(&deleted.reference, &anyhow!("{error}")));
                }
                return removals;
            }
            for (child, action) in log.removed {
                removals.push(PlannedRemoval::of_child(&deleted.reference, child, action));
            }
        }
    }
}

fn is_collected_with(dependent: &Value, owner: &Value) -> bool {
    !dependent.is_deleting() && dependent.owners().any(|known| known.uid == owner.uid())
}
