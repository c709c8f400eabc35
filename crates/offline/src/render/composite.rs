//! Renders a composite and, on request, the composites among its children.

use std::collections::{HashMap, HashSet};

use plumb_api::composition::Composition;
use plumb_api::manifest::Manifest;
use plumb_api::names::annotation::PAUSED;
use plumb_api::xrd::{Scope, XrdSpec};
use plumb_engine::backend::{Error, StoredObject};
use plumb_engine::selection::{self, Selection};
use plumb_engine::{
    COMPOSE_RESOURCES, Composite, Existing, FirstRun, Mode, Observed, Plan, PlanError, Rules, find_composition,
    first_run, observe_given, teardown_report,
};
use plumb_function::Document;
use plumb_object::json::{fields, items};
use plumb_object::merge_patch::overlay;
use plumb_object::{ObjectExt, ObjectRef};
use plumb_schema::apply_defaults;
use plumb_status::{Event, PreviousStatus, Report};
use serde_json::{Value, json};

use super::notes::duplicates;
use super::observed::Unassigned;
use super::{Renderer, header};
use crate::identity::{NOW, uid_of};
use crate::pipeline::Pipeline;
use crate::{Declared, Diagnostic, Level};

/// A Composition that composes its own kind would otherwise never end.
const MAX_COMPOSITES: usize = 1000;
/// Crossplane's functions find a status with this condition on every composite, and templates rely on that status.
const RESPONSIVE: &str = "Responsive";

/// An object to show, and the version of it that exists.
struct Node {
    manifest: Value,
    live: Option<Document>,
}

/// A composite's header, references and status, and its children.
struct Rendered {
    composite: Value,
    children: Vec<Node>,
}

impl<'a> Renderer<'a> {
    /// Shows a composite, then each child followed by its own.
    pub(super) async fn tree(&mut self, root: &Manifest, unassigned: &mut Unassigned<'_>) -> Result<(), Diagnostic> {
        let locate = |error: Diagnostic| error.or_at(root, "kind");
        let given = self.with_defaults(root.object.clone()).map_err(locate)?;
        let mut shown = if self.options.include.whole_object { given.clone() } else { Value::Null };
        let Rendered { composite, children } = self.composite(given, unassigned).await.map_err(locate)?;
        overlay(&mut shown, composite);
        self.rendering.documents.push(shown);

        let mut pending: Vec<Node> = children.into_iter().rev().collect();
        let mut nested = 0;
        while let Some(Node { mut manifest, live }) = pending.pop() {
            if self.options.recursive && self.inputs.library.composes(&manifest.type_ref()) {
                nested += 1;
                if nested > MAX_COMPOSITES {
                    let error = Diagnostic::error(format!("more than {MAX_COMPOSITES} composites are nested in this"));
                    return Err(locate(error.help("does a Composition compose its own kind?")));
                }
                let mut applied = live.map(Document::into_value).unwrap_or_default();
                overlay(&mut applied, manifest.clone());
                let applied = self.with_defaults(applied).map_err(locate)?;
                let Rendered { composite, children } = self.composite(applied, unassigned).await.map_err(locate)?;
                overlay(&mut manifest, composite);
                pending.extend(children.into_iter().rev());
            }
            self.rendering.documents.push(manifest);
        }
        Ok(())
    }

    fn with_defaults(&self, mut composite: Value) -> Result<Value, Diagnostic> {
        let library = &self.inputs.library;
        let r#type = composite.type_ref();
        match (library.xrd_for(&r#type), library.schemas.get(&r#type)) {
            (Some(_), Some(kind)) => apply_defaults(&mut composite, &kind.schema),
            (Some(xrd), None) => {
                let error = Diagnostic::error(format!("this XRD has no version {}", r#type.version()));
                return Err(error
                    .at(&xrd.manifest, "spec.versions")
                    .help("add it, or change the composite's apiVersion"));
            }
            (None, _) => {}
        }
        Ok(composite)
    }

    async fn composite(&mut self, given: Value, unassigned: &mut Unassigned<'_>) -> Result<Rendered, Diagnostic> {
        let inputs = self.inputs;
        let name = ObjectRef::to(&given).to_string();
        // Files cannot say which generation a child has acted on, so readiness is the functions' word, as in
        // Crossplane.
        let rules = Rules { catch_up: false, mode: Mode::Render, ..inputs.library.rules(&given) };
        let composition = self.composition_for(&Composite::new(given.clone(), &rules)).await?;
        let pipeline = Pipeline::of(composition);
        let rules = rules.under(&composition.metadata);
        let mut events = Vec::from_iter(selection_event(&given, &rules, composition));
        let composite = Composite::new(as_stored(given), &rules);
        let children =
            Vec::from_iter(unassigned.take(&composite)?.iter().map(|child| Existing::new(child.object.clone())));
        let composite = as_selected(composite, composition, &children);

        let backend = self.backend(composite.object.clone());
        let mut observed = observe_given(&backend, &composite, children).await.map_err(unreadable)?;
        if let Some((why, report)) = without_functions(&composite, &observed) {
            self.rendering.diagnostics.push(Diagnostic::new(Level::Note, format!("{name} {why}, so no function runs")));
            let composite = summary(&composite, &Vec::from_iter(&composite.references()), &report);
            return Ok(Rendered { composite, children: Vec::new() });
        }
        backend.load(pipeline).await?;
        let run = Box::pin(first_run(&backend, pipeline.steps, &inputs.context, &composite, &mut observed)).await;
        let responses = backend.into_log().responses;
        self.explain(&name, &responses);
        let FirstRun { mut plan, report, results, context } =
            run.map_err(unreadable)?.map_err(|error| match error {
                PlanError::Pipeline(error) => pipeline.explain(&error),
                PlanError::Output(why) => Diagnostic::error(why).at(&composition.manifest, "spec.pipeline"),
            })?;
        self.diagnose_plan(&plan, &composite, composition);

        let unready = |key| Event::normal(COMPOSE_RESOURCES, format!("Composed resource {key:?} is not yet ready"));
        events.extend(plumb_engine::events(&results).chain(plan.events.drain(..)));
        events.extend(plan.unready.iter().map(unready));
        self.add_results(&name, events, context);

        let live: HashMap<_, _> =
            observed.children.iter().map(|child| (child.reference.identity(), &child.object)).collect();
        let composite = summary(&composite, &remaining(&plan, &composite), &report);

        let mut children = plan.children;
        if self.options.include.withheld {
            children.extend(plan.withheld.into_iter().map(|withheld| withheld.child));
        }
        children.sort_by(|a, b| a.key.cmp(&b.key));
        let mut nodes = Vec::new();
        for child in children {
            let live = live.get(&child.reference.identity()).copied().cloned();
            nodes.push(Node { live, manifest: as_shown(child.manifest) });
        }
        Ok(Rendered { composite, children: nodes })
    }

    /// Giving one Composition chooses it, as in Crossplane, unless a v2 selector rules it out.
    async fn composition_for(&mut self, composite: &Composite<'_>) -> Result<&'a Declared<Composition>, Diagnostic> {
        let library = &self.inputs.library;
        let r#type = composite.object.type_ref();
        let candidates = library.compositions_for(&r#type);
        let [only] = candidates[..] else {
            let no_xrd = XrdSpec::default();
            let choice = selection::composition(composite, library.xrd_for(&r#type).map_or(&no_xrd, |xrd| &xrd.spec));
            let found =
                find_composition(&self.backend(Document::default()), &choice, &r#type).await.map_err(unreadable)?;
            let is_found = |name: &str| found.as_ref().is_some_and(|found| found.name() == name);
            let chosen = candidates.into_iter().find(|candidate| is_found(&candidate.metadata.name));
            return chosen.ok_or_else(|| library.explain_no_composition(&r#type, &choice));
        };
        let mut wanted = fields(&composite.object["spec"]["crossplane"]["compositionSelector"]["matchLabels"]);
        match wanted.find(|(name, value)| only.metadata.labels.get(*name).map(String::as_str) != value.as_str()) {
            None => Ok(only),
            Some((name, value)) => Err(Diagnostic::error(format!("the composite selects the label {name}: {value}"))
                .at(&only.manifest, "metadata.labels")
                .help("give the Composition that label, or change the composite's compositionSelector")),
        }
    }
}

/// Why a cluster would not run a composite's pipeline, and the report that it would write.
fn without_functions(composite: &Composite<'_>, observed: &Observed) -> Option<(String, Report)> {
    if composite.object.is_paused() {
        let why = format!("is paused by the annotation {PAUSED}");
        let report = Report::paused(&format!("It {why}"));
        return Some((why, report));
    }
    composite.is_deleting().then(|| ("is being deleted".to_owned(), teardown_report(composite, observed)))
}

fn unreadable(error: Error) -> Diagnostic {
    Diagnostic::error(error.to_string())
}

/// Where a composite has Crossplane's own fields, such as `compositionRef`.
fn crossplane_fields<'a>(composite: &'a Value, rules: &Rules) -> &'a Value {
    if rules.scope == Scope::LegacyCluster { &composite["spec"] } else { &composite["spec"]["crossplane"] }
}

fn selection_event(given: &Value, rules: &Rules, composition: &Composition) -> Option<Event> {
    let name = &composition.metadata.name;
    let is_new = crossplane_fields(given, rules)["compositionRef"]["name"] != *name;
    is_new.then(|| Event::normal("SelectComposition", format!("Successfully selected composition: {name}")))
}

/// Adds what functions expect of a composite that an API server has stored: a UID, a version and a status.
pub(super) fn as_stored(mut composite: Value) -> Value {
    let responsive =
        json!({"type": RESPONSIVE, "status": "True", "reason": "WatchCircuitClosed", "lastTransitionTime": NOW});
    let others = items(&composite["status"]["conditions"]).iter().filter(|old| old["type"] != RESPONSIVE).cloned();
    let conditions: Value = others.chain([responsive]).collect();
    let stored = json!({"metadata": {"uid": uid_of(&composite), "resourceVersion": "999"}, "status": {"conditions": conditions}});
    overlay(&mut composite, stored);
    composite
}

/// The composite as it is once it has selected its Composition and recorded its children.
fn as_selected<'a>(composite: Composite<'a>, composition: &Composition, children: &[Existing]) -> Composite<'a> {
    let selection = Selection {
        composition: Some(composition.metadata.name.clone()),
        revision: selection::current_revision(&composite).unwrap_or_default().to_owned(),
        default_revision_labels: None,
        secret_namespace: composition.spec.write_connection_secrets_to_namespace.clone(),
    };
    let mut composite = composite.with_selection(&selection);
    if selection.revision.is_empty() {
        let at = if composite.rules.scope == Scope::LegacyCluster { "/spec" } else { "/spec/crossplane" };
        if let Some(Value::Object(fields)) = composite.object.make_mut().pointer_mut(at) {
            fields.remove("compositionRevisionRef");
        }
    }
    let references: Vec<&ObjectRef> = children.iter().map(|child| &child.reference).collect();
    if references.is_empty() { composite } else { composite.with_references(&references) }
}

/// The references once the plan's removals are done. As in Crossplane, there is one for each key.
fn remaining<'a>(plan: &'a Plan, composite: &Composite<'_>) -> Vec<&'a ObjectRef> {
    let removals = plan.removals(composite);
    let removed: HashSet<_> = removals.iter().map(|removal| removal.child.reference.identity()).collect();
    let mut references = plan.references();
    references.retain(|reference| !removed.contains(&reference.identity()));
    for (first, again) in duplicates(plan) {
        let at = references.iter().position(|reference| **reference == first.reference).unwrap_or_default();
        references.insert(at, &again.reference);
    }
    references
}

/// The composite as it is shown: its header, its `resourceRefs` and its status.
fn summary(composite: &Composite<'_>, references: &[&ObjectRef], report: &Report) -> Value {
    let mut summary = header(&composite.object);
    let none = json!({"resourceRefs": []});
    summary["spec"] = if composite.rules.scope == Scope::LegacyCluster { none } else { json!({"crossplane": none}) };
    let summary = Composite::new(summary, composite.rules).with_references(references);
    summary.with_status(status(&composite.object, report)).object.into_value()
}

/// An object's status after a report. The conditions that the file has and the report does not restate count as other
/// writers', and stay.
pub(super) fn status(object: &Value, report: &Report) -> Value {
    let mut status = report.merge(PreviousStatus { object, owned: &Value::Null, root_generation: false }, NOW);
    let mut conditions = items(&status["conditions"]).to_vec();
    let is_foreign = |old: &&Value| {
        let is_activity = [RESPONSIVE, "Reconciling", "Stalled"].iter().any(|r#type| old["type"] == *r#type);
        old.is_object() && !is_activity && items(&status["conditions"]).iter().all(|new| new["type"] != old["type"])
    };
    conditions.extend(items(&object["status"]["conditions"]).iter().filter(is_foreign).cloned());
    for condition in conditions.iter_mut().filter_map(Value::as_object_mut) {
        condition.insert("lastTransitionTime".into(), NOW.into());
        condition.retain(|field, value| field != "observedGeneration" || *value != 0);
    }
    status["conditions"] = conditions.into();
    status
}

/// Crossplane rewrites the conditions of a child that has a status, even if there are none.
fn as_shown(mut child: Value) -> Value {
    if let Some(Value::Object(status)) = child.get_mut("status")
        && let Value::Array(conditions) = status.entry("conditions").or_insert(Value::Null)
    {
        for condition in conditions.iter_mut().filter_map(Value::as_object_mut) {
            condition.insert("lastTransitionTime".into(), NOW.into());
        }
    }
    child
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use crate::Functions;
    use crate::render::{Options, render};

    const DEFINITIONS: &str = r#"
apiVersion: pkg.crossplane.io/v1
kind: Function
metadata: {name: template}
spec: {package: example.org/crossplane-contrib/function-go-templating:v0.12.2}
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata: {name: node}
spec:
  compositeTypeRef: {apiVersion: example.org/v1, kind: Node}
  pipeline:
    - step: compose
      functionRef: {name: template}
      input:
        source: Inline
        inline:
          template: |
            {{ range $n := int .observed.composite.resource.children }}
            ---
            {apiVersion: example.org/v1, kind: Node, metadata: {annotations: { {{ print "n" $n | setResourceNameAnnotation }} }}}
            {{ end }}
"#;

    #[tokio::test]
    async fn at_most_1000_composites_are_nested() {
        let folder = tempfile::tempdir().unwrap();
        let [objects, definitions] = ["subject.yaml", "definitions.yaml"].map(|name| folder.path().join(name));
        std::fs::write(&definitions, DEFINITIONS).unwrap();
        let options = Options { objects, definitions: vec![definitions], recursive: true, ..Options::default() };
        let with = async |children: usize| {
            let root =
                format!("{{apiVersion: example.org/v1, kind: Node, metadata: {{name: a}}, children: {children}}}");
            std::fs::write(&options.objects, root).unwrap();
            render(&options, &Functions::new(Duration::MAX, None).builtins_only()).await
        };
        let within = with(1000).await;
        assert_eq!(within.documents.len(), 1001, "{:?}", within.diagnostics);
        assert!(with(1001).await.diagnostics.iter().any(|it| it.message.starts_with("more than 1000 composites")));
    }
}
