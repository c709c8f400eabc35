//! One pass of one composite. It performs what the planner decides, in the controller's order.

use std::collections::HashSet;
use std::mem::take;

use plumb_api::names::{annotation, finalizer};
use plumb_compose::claim::with_audience;
use plumb_compose::selection::Selection;
use plumb_compose::{
    Child, Composite, Existing, MAX_RUNS, News, Observed, Outcome, Plan, Removal, Rules, Turn, changed_at,
    connection_secret, judge, judge_failed_pipeline, normalise, run_pipeline, stamp,
};
use plumb_function::pipeline::{Cause, StepResults};
use plumb_object::ObjectRef;
use plumb_object::json::items;
use plumb_schema::Violation;
use plumb_status::{PreviousStatus, Report};
use serde_json::{Value, json};

use super::Sandbox;
use crate::diagnostic::ViolationExt;
use crate::identity::{NOW, uid_of};
use crate::{Diagnostic, FileHost, Pipeline, Surroundings};

/// What the runs of one pass share.
struct Pass<'a> {
    subject: &'a ObjectRef,
    rules: &'a Rules,
    selection: &'a Selection,
    /// The status that the last run arrived at, which the next is shown in place of the stored one.
    status: Option<Value>,
    /// What the last run found wrong.
    troubles: Vec<Diagnostic>,
}

impl Sandbox<'_> {
    /// Fails only if a function cannot be called. Whatever else goes wrong is the composite's to report.
    pub(super) async fn pass(&mut self, subject: &ObjectRef) -> Result<(), Diagnostic> {
        let Some(object) = self.get(subject).cloned() else { return Ok(()) };
        let rules = self.library.rules(&object);
        let composite = Composite::new(object, &rules);
        let mut troubles = Vec::new();
        let report = if super::is_paused(&composite.object) {
            super::paused()
        } else if composite.is_deleting() {
            self.tear_down(subject, &composite)
        } else {
            self.compose(subject, &composite, &mut troubles).await?
        };
        troubles.extend(self.write_status(subject, &report));
        self.troubles.insert(uid_of(&composite.object), troubles);
        Ok(())
    }

    pub(super) fn observe(&self, composite: &Composite<'_>) -> Observed {
        let (store, references) = (&self.objects.store, composite.references());
        let children = references.iter().filter_map(|it| Existing::of(composite, store.find(it)?.clone(), None));
        let connection_details = store.connection_details(composite.connection_secret());
        Observed { children: children.map(|child| store.observe(child.object)).collect(), connection_details }
    }

    fn tear_down(&mut self, subject: &ObjectRef, composite: &Composite<'_>) -> Report {
        let teardown = plumb_compose::teardown(composite, &self.observe(composite));
        if teardown.is_done() {
            self.objects.remove_finalizers(subject, &[finalizer::COMPOSITE, finalizer::ORDERED_TEARDOWN]);
            return Report::deleting("waiting for its other finalizers");
        }
        self.perform(teardown.removals(), false);
        teardown.report(None)
    }

    async fn compose(
        &mut self,
        subject: &ObjectRef,
        composite: &Composite<'_>,
        troubles: &mut Vec<Diagnostic>,
    ) -> Result<Report, Diagnostic> {
        let selection = match self.select(composite) {
            Ok(selection) => selection,
            Err(error) => {
                let report = Report::failed(&error.message);
                troubles.push(error);
                return Ok(report);
            }
        };
        let rules = composite.rules.clone().under(&self.revision(&selection)?.metadata);
        let mut pass = Pass { subject, rules: &rules, selection: &selection, status: None, troubles: Vec::new() };
        let (mut report, mut settled) = self.run(&mut pass, Turn::Early).await?;
        for count in 2..=MAX_RUNS {
            if !settled {
                (report, settled) =
                    self.run(&mut pass, if count < MAX_RUNS { Turn::Early } else { Turn::Last }).await?;
            }
        }
        let composition = &self.revision(&selection)?.manifest;
        let locate = |it: Diagnostic| it.or_at(composition, "spec.pipeline");
        troubles.extend(pass.troubles.into_iter().map(locate));
        Ok(report)
    }

    /// Returns the report, and whether the run left no news for another.
    async fn run(&mut self, pass: &mut Pass<'_>, turn: Turn) -> Result<(Report, bool), Diagnostic> {
        pass.troubles.clear();
        let selected = self.stored(pass).with_finalizer().with_selection(pass.selection);
        let shown = pass.status.take().into_iter().fold(selected, Composite::with_status);
        self.perform(self.observe(&shown).deleted_by_hand(&shown), false);
        let (planned, remarks) = self.plan(pass, &shown).await?;
        self.journal.events.extend(plumb_compose::events(&remarks));
        let Some(mut plan) = planned else {
            self.save(pass, |composite| composite);
            let why = pass.troubles.first().map_or("", |trouble| &trouble.message);
            return Ok((with_audience(judge_failed_pipeline(why, &remarks), &shown, &remarks), true));
        };
        self.journal.events.append(&mut plan.events);

        let changes = self.work_out(&shown, &mut plan);
        let patched = self.save(pass, |it| it.with_references(&plan.references()).with_order(plan.ordered));
        let stored = self.stored(pass);
        let mut outcome = self.apply_children(pass, &stored, &mut plan, &changes);
        let published = self.publish(&stored, &plan).map_err(|why| outcome.error = Some(why)).unwrap_or_default();
        let report = judge(&stored, &plan, &remarks, &outcome);
        pass.troubles
            .extend(plan.refusals.iter().map(|(key, why)| Diagnostic::error(format!("resource {key:?}: {why}"))));
        pass.troubles
            .extend(outcome.error.iter().map(Diagnostic::error).chain(plan.faults.iter().map(Diagnostic::warning)));

        let status = status_after(&stored.object, &report, pass.rules);
        let in_status = News::in_status(&status, &shown.object["status"]);
        let news = News { children: outcome.changed, composite: patched || published, ..in_status };
        pass.status = Some(status);
        let removals = plan.removals(&stored);
        let prunes = report.error().is_none() && news.allows_pruning(turn) && !removals.is_empty();
        if prunes {
            self.perform(removals, true);
        }
        Ok((report, news.is_none() && !prunes))
    }

    /// Runs the pipeline and plans from its answer. Without a plan, the pass's troubles say why.
    async fn plan(
        &self,
        pass: &mut Pass<'_>,
        composite: &Composite<'_>,
    ) -> Result<(Option<Plan>, StepResults), Diagnostic> {
        let (pipeline, mut observed) = (Pipeline::of(self.revision(pass.selection)?), self.observe(composite));
        let surroundings =
            Surroundings { library: &self.library, functions: self.functions, store: &self.objects.store };
        let host = FileHost::new(pipeline, surroundings, &self.stand_ins).await?;
        let (output, remarks) = run_pipeline(&host, pipeline.steps, composite, &mut observed).await;
        let planned = match output {
            Err(error) if matches!(error.cause, Cause::Call(_)) => return Err(pipeline.explain(&error)),
            Err(error) => Err(pipeline.explain(&error)),
            Ok(output) => {
                plumb_compose::plan(composite, &observed, output.desired, &|it| Ok(self.library.schemas.facts(it)))
                    .map_err(Diagnostic::error)
            }
        };
        let mut plan = planned.map_err(|error| pass.troubles.push(error)).ok();
        if let Some(plan) = &mut plan {
            let Ok(()) = plan.protect(composite, &observed, &self.objects.store).await;
        }
        Ok((plan, remarks))
    }

    /// Compares a plan with what exists. Returns the keys of the children that an apply would change.
    fn work_out(&self, composite: &Composite<'_>, plan: &mut Plan) -> HashSet<String> {
        let (mut changes, mut rivals) = (HashSet::new(), Vec::new());
        for Child { key, reference, manifest, .. } in &mut plan.children {
            let live = self.get(reference);
            normalise(manifest);
            stamp(manifest, live.and_then(|live| changed_at(live)));
            rivals.extend(live.and_then(|live| composite.rival_for(live)).map(|rival| (key.clone(), rival)));
            if live.is_none_or(|live| **live != self.with_defaults(self.objects.after_apply(manifest))) {
                changes.insert(key.clone());
            }
        }
        rivals.iter().for_each(|(key, rival)| plan.refuse(key, &format!("is controlled by {rival}")));
        plan.withhold_behind(|key| changes.contains(key) || rivals.iter().any(|(refused, _)| refused == key));
        changes
    }

    fn with_defaults(&self, mut object: Value) -> Value {
        if let Some(kind) = self.library.schemas.get(&ObjectRef::to(&object).r#type) {
            crate::apply_defaults(&mut object, &kind.schema);
        }
        object
    }

    fn apply_children(
        &mut self,
        pass: &mut Pass<'_>,
        composite: &Composite<'_>,
        plan: &mut Plan,
        changes: &HashSet<String>,
    ) -> Outcome {
        let mut outcome = Outcome::default();
        let about = |child: &Child| format!("resource {:?} of {}", child.key, pass.subject);
        for child in &mut plan.children {
            let mut applied = Ok(());
            if changes.contains(&child.key) {
                stamp(&mut child.manifest, Some(composite.generation()));
                applied = self.apply(take(&mut child.manifest)).map(drop);
                outcome.changed |= applied.is_ok();
            }
            let stands =
                applied.map(|()| self.get(&child.reference).cloned().unwrap_or_default()).map_err(|violations| {
                    pass.troubles.extend(violations.iter().map(|violation| violation.clone().about(&about(child))));
                    Violation::joined(&violations)
                });
            outcome.children.insert(child.key.clone(), stands);
        }
        // A cluster would find these only once the child's turn has come.
        for child in plan.withheld.iter().map(|withheld| &withheld.child) {
            let violations = self.library.schemas.admit(&mut child.manifest.clone(), None);
            pass.troubles.extend(violations.into_iter().map(|it| it.about(&about(child))));
        }
        outcome
    }

    /// Returns whether the connection Secret changed.
    fn publish(&mut self, composite: &Composite<'_>, plan: &Plan) -> Result<bool, String> {
        let Some(reference) = composite.connection_secret() else { return Ok(false) };
        let live = self.get(&ObjectRef::from(&reference)).map(|live| &**live);
        let secret = connection_secret(composite, &plan.connection_details, live)?;
        Ok(secret.map(|secret| self.objects.put(self.objects.after_apply(&secret))).is_some())
    }

    fn perform(&mut self, removals: Vec<Removal<'_>>, is_prune: bool) {
        for Removal { child, patch, delete, event } in removals {
            patch.iter().for_each(|patch| self.objects.patch(&child.reference, patch));
            delete.iter().for_each(|cascade| self.objects.delete(&child.reference, *cascade));
            let is_released = self
                .get(&child.reference)
                .is_some_and(|left| left["metadata"]["annotations"][annotation::RESOURCE_NAME].is_null());
            self.journal.pruned.extend((is_prune && delete.is_some()).then(|| child.clone()));
            self.journal.released.extend(is_released.then(|| child.clone()));
            self.journal.events.extend(event);
        }
    }

    fn stored<'a>(&self, pass: &Pass<'a>) -> Composite<'a> {
        Composite::new(self.get(pass.subject).cloned().unwrap_or_default(), pass.rules)
    }

    /// Saves the finalizer, the selection and an edit. Returns whether there was anything to save.
    fn save<'a>(&mut self, pass: &Pass<'a>, edit: impl FnOnce(Composite<'a>) -> Composite<'a>) -> bool {
        let stored = self.stored(pass);
        let Some(patch) = edit(stored.clone().with_finalizer().with_selection(pass.selection)).patch_from(&stored)
        else {
            return false;
        };
        // Defaults fill in what the patch has made room for, in the same generation.
        let mut patched = stored.object.into_value();
        plumb_object::merge_patch::apply(&mut patched, &patch);
        self.objects.put(self.with_defaults(patched));
        true
    }

    /// Returns what the schema has against the status, whose old fields then stay.
    pub(super) fn write_status(&mut self, subject: &ObjectRef, report: &Report) -> Vec<Diagnostic> {
        let Some(stored) = self.get(subject).cloned() else { return Vec::new() };
        let rules = self.library.rules(&stored);
        let reported =
            |report| Composite::new(stored.clone(), &rules).with_status(status_after(&stored, report, &rules));
        let Err(violations) = self.write(reported(report).object.into_value()) else { return Vec::new() };
        self.objects.put(reported(&report.refused(&Violation::joined(&violations))).object.into_value());
        let about = format!("the status that the pipeline gives {subject}");
        let place = self.library.xrd_for(&subject.r#type).map(|xrd| &xrd.manifest);
        let located = |it: Diagnostic| place.into_iter().fold(it, |it, xrd| it.at(xrd, "spec.versions"));
        violations.into_iter().map(|violation| located(violation.about(&about))).collect()
    }
}

/// Nobody else writes a composite's status here, so all of it is ours.
fn status_after(composite: &Value, report: &Report, rules: &Rules) -> Value {
    let owned = if items(&composite["status"]["conditions"]).is_empty() { &json!({}) } else { &composite["status"] };
    report.merge(PreviousStatus { object: composite, owned, root_generation: !rules.declares_observed_generation }, NOW)
}
