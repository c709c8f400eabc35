//! Compares a plan's children with what exists, and applies those that differ.

use std::collections::HashMap;
use std::mem::take;

use plumb_function::Document;
use plumb_object::{ObjectExt, resolved};
use plumb_status::change::{self, Patience};
use plumb_status::fight::Repair;
use plumb_status::{Event, job, reasons};
use serde_json::Value;

use super::observe::parse;
use crate::backend::{Backend, Detail, Error, Get, Hint, Precondition, Result, StoredObject, Trace, Watch};
use crate::judge::Outcome;
use crate::reconcile::in_parallel;
use crate::{Child, Composite, Plan, changed_at, normalise, stamp};

/// How one child differs from its manifest.
enum Difference<O> {
    /// Not at all. This is the child.
    None(Document),
    /// It does not exist.
    Create,
    /// An apply would change this version.
    Update(O),
    /// An apply would only put back what a rival keeps changing. That is no part of the composite's latest edit.
    Contested(O),
}

struct Write<O> {
    key: String,
    manifest: Value,
    live: Option<O>,
    keeps_stamp: bool,
}

/// The applies that a plan comes down to.
pub(super) struct Applies<B: Backend> {
    manager: String,
    unchanged: Vec<(String, Document)>,
    writes: Vec<Write<B::Object>>,
}

impl<B: Backend> Applies<B> {
    /// Writes nothing. It refuses children that something else controls, withholds those whose dependencies are about
    /// to change, and takes the other manifests out of the plan.
    pub(super) async fn compare(backend: &B, composite: &Composite<'_>, plan: &mut Plan) -> Self {
        let manager = composite.child_manager();
        // Most are answered from memory, but after a restart each that the server rewrites costs a dry run.
        let questions = plan.children.iter_mut().map(|child| compare(backend, composite, &manager, child)).collect();
        let answers = in_parallel(questions).await;
        let mut differences = HashMap::new();
        let mut refusals = Vec::new();
        for (child, answer) in plan.children.iter().zip(answers) {
            match answer {
                Ok(difference) => {
                    differences.insert(child.key.clone(), difference);
                }
                Err(why) => refusals.push((child.key.clone(), why)),
            }
        }
        for (key, why) in refusals {
            plan.refuse(&key, &why);
        }
        plan.withhold_behind(|key| !matches!(differences.get(key), Some(Difference::None(_))));
        backend.trace(Trace::Planned(plan));

        let mut applies = Self { manager, unchanged: Vec::new(), writes: Vec::new() };
        for child in &mut plan.children {
            let manifest = take(&mut child.manifest);
            let Some((key, difference)) = differences.remove_entry(&child.key) else { continue };
            let (live, keeps_stamp) = match difference {
                Difference::None(live) => {
                    applies.unchanged.push((key, live));
                    continue;
                }
                Difference::Create => (None, false),
                Difference::Update(live) => (Some(live), false),
                Difference::Contested(live) => (Some(live), true),
            };
            applies.writes.push(Write { key, manifest, live, keeps_stamp });
        }
        applies
    }

    pub(super) fn any(&self) -> bool {
        !self.writes.is_empty()
    }

    pub(super) fn any_creates(&self) -> bool {
        self.writes.iter().any(|write| write.live.is_none())
    }

    /// Each child that changes is stamped with the composite's generation. It fails only with [`Error::Stale`].
    pub(super) async fn send(self, backend: &B, generation: i64, detail: Detail) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        outcome.children.extend(self.unchanged.into_iter().map(|(key, live)| (key, Ok(live))));
        let manager = &self.manager;
        let requests = self.writes.into_iter().map(|Write { key, mut manifest, live, keeps_stamp }| {
            Box::pin(async move {
                if !keeps_stamp {
                    stamp(&mut manifest, Some(generation));
                }
                let applied = backend.apply(manager, &manifest, precondition(&manifest, live.as_ref())).await;
                (key, live, applied)
            })
        });
        for (key, live, applied) in in_parallel(requests.collect()).await {
            let child = match applied {
                Err(Error::Stale) => return Err(Error::Stale),
                Err(refusal) => Err(refusal),
                Ok(applied) => {
                    outcome.changed |= live.is_none_or(|live| !applied.is_same_version(&live));
                    parse(&applied, detail)
                }
            };
            outcome.children.insert(key, child.map_err(|error| error.to_string()));
        }
        Ok(outcome)
    }
}

/// An apply both creates and updates. Two must not turn into the other: a creation could overwrite a child that has
/// just been restored, and an update could run a finished Job again that has just been removed.
fn precondition<'a, O: StoredObject>(manifest: &Value, live: Option<&'a O>) -> Precondition<'a, O> {
    match live {
        None => Precondition::Absent,
        Some(live) if manifest.kind() == "Job" && live.content().is_ok_and(|live| job::is_finished(&live)) => {
            Precondition::Version(live)
        }
        Some(_) => Precondition::None,
    }
}

/// The error is why the child cannot be applied.
async fn compare<B: Backend>(
    backend: &B,
    composite: &Composite<'_>,
    manager: &str,
    child: &mut Child,
) -> std::result::Result<Difference<B::Object>, String> {
    if let Some(finished) = &child.finished {
        return Ok(Difference::None(finished.clone()));
    }
    let unreadable = |error: Error| format!("cannot be read: {error}");
    normalise(&mut child.manifest);
    // A child is judged as the functions saw it, or their verdict on one version would be put on another.
    let live = backend.get(&child.reference, Get::AsSeen(Watch::Child)).await.map_err(unreadable)?;
    let Some(live) = live else { return Ok(Difference::Create) };
    let content = parse(&live, Detail::Content).map_err(unreadable)?;
    if let Some(other) = composite.other_controller_of(&content) {
        return Err(format!("is controlled by {other}"));
    }
    stamp(&mut child.manifest, changed_at(&content));
    change::keep(&mut child.manifest, &content);
    if resolved::has_references_in_lists(&child.manifest) {
        let whole = parse(&live, Detail::WithManagedFields).map_err(unreadable)?;
        resolved::keep(&mut child.manifest, &whole);
    }
    let differs = has_waited_long_enough(backend, &content)
        || backend.would_change(manager, &child.manifest, &live).await.map_err(unreadable)?;
    let repair = note_fight(backend, manager, child, &live);
    if !differs || repair == Repair::Postponed {
        return Ok(Difference::None(content));
    }
    change::record(&mut child.manifest, &content, backend.now());
    Ok(if repair == Repair::Due { Difference::Contested(live) } else { Difference::Update(live) })
}

/// Only the contested child is slowed, so the composite goes on following its others.
fn note_fight<B: Backend>(backend: &B, manager: &str, child: &mut Child, live: &B::Object) -> Repair {
    let Some(fight) = backend.fight(manager, live) else { return Repair::NotNeeded };
    backend.record(Event::warning(reasons::FIELD_CONFLICT, format!("{}: {}", child.reference, fight.cause)), None);
    child.fight = Some(fight.cause);
    fight.repair
}

/// Whether an apply must end the wait for a value that the child's provider does not show.
fn has_waited_long_enough(backend: &impl Backend, child: &Value) -> bool {
    match change::patience(child, backend.now()) {
        Some(Patience::Over(event)) => {
            backend.record(event, None);
            true
        }
        Some(Patience::Left(left)) => {
            backend.hint(Hint::Deadline(left));
            false
        }
        None => false,
    }
}
