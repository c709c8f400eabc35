//! Applies in a simulation: each is a dry run against the stored object, whose answer then joins the view.

use anyhow::Result;
use plumb_engine::{changed_at, normalise, stamp};
use plumb_function::Document;
use plumb_object::{ObjectExt, ObjectRef, resolved};
use plumb_status::change;
use serde_json::Value;

use super::{Assumption, Simulation};
use crate::dry_run::{DryRun, Write};
use crate::effect::Effect;
use crate::unknown::reported_status;

/// What an apply would make of the object that is stored today.
#[derive(Clone)]
pub(super) struct ApplyAttempt {
    pub(super) manifest: Value,
    pub(super) stored: Option<Document>,
    /// The error is why the apply would be refused.
    pub(super) dry_run: Result<DryRun, String>,
}

impl Simulation<'_> {
    /// Tries an apply, and leaves the view as it is.
    pub(super) async fn try_apply(&self, manager: &str, mut manifest: Value) -> Result<ApplyAttempt> {
        let reference = ObjectRef::to(&manifest);
        let stored = self.view.stored(&reference).await?;
        normalise(&mut manifest);
        // The stamp and the note would be a change in every object, and tell the reader nothing.
        stamp(&mut manifest, stored.as_deref().and_then(changed_at));
        change::keep(&mut manifest, stored.as_deref().unwrap_or(&Value::Null));
        if let Some(earlier) = self.state.lock().attempts.get(&reference.unversioned())
            && earlier.manifest == manifest
        {
            return Ok(earlier.clone());
        }
        self.view.live.secrets.learn_from(&manifest);
        let write = Write::Apply { manager, manifest: &manifest };
        let mut dry_run = if self.assumption.asks_the_server() {
            write.try_on(stored.as_ref(), &self.view).await.map_err(|why| format!("{why:#}"))
        } else {
            Ok(DryRun { object: write.estimate(stored.as_ref()), unchecked: None })
        };
        if let (Ok(dry_run), Some(stored)) = (&mut dry_run, &stored)
            && stored.annotation(resolved::RESOLVED_LISTS).is_some()
        {
            resolved::remove_dropped(dry_run.object.make_mut(), stored, &manifest);
        }
        let attempt = ApplyAttempt { manifest, stored, dry_run };
        self.state.lock().attempts.insert(reference.unversioned(), attempt.clone());
        Ok(attempt)
    }

    /// Whether an apply would change the view. One that is refused counts, so that it is made and reported.
    pub(super) fn would_change(&self, attempt: &ApplyAttempt) -> bool {
        let Ok(dry_run) = &attempt.dry_run else { return true };
        match self.state.lock().applied.get(&ObjectRef::to(&attempt.manifest).unversioned()) {
            Some(earlier) => *earlier != attempt.manifest,
            None => Effect::of_write(&attempt.manifest, attempt.stored.as_deref(), dry_run).is_some(),
        }
    }

    /// Makes the view what an apply would, and returns the object. `key` is what `parent` knows it by.
    pub(super) async fn commit(
        &self,
        parent: &ObjectRef,
        key: &str,
        attempt: &ApplyAttempt,
        dry_run: &DryRun,
    ) -> Result<Document> {
        let reference = ObjectRef::to(&attempt.manifest);
        let is_reconciled = self.context.definitions.role_of(&reference.r#type).is_some();
        let mut object = dry_run.object.clone();
        // Of two children that share a key, this is the one that stands for it.
        stamp(object.make_mut(), Some(i64::MAX));
        if attempt.stored.is_none() {
            // A new object keeps its first UID, which its children's names are made from.
            if let Some(first) = self.view.get(&reference).await? {
                object.make_mut().set_metadata("uid", first.uid());
            }
            if self.assumption == Assumption::NewObjectsReport && !is_reconciled {
                let schema = self.view.schema(&reference.r#type).await.ok().flatten();
                object.make_mut()["status"] = reported_status(&schema.unwrap_or_default());
            }
            let mut position = self.position_of(parent);
            position.keys.push(key.to_owned());
            self.state.lock().positions.insert(reference.unversioned(), position);
        }
        self.state.lock().applied.insert(reference.unversioned(), attempt.manifest.clone());
        self.view.put(object.clone());
        if is_reconciled {
            self.enqueue(reference);
        }
        Ok(object)
    }
}
