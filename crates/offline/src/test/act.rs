//! Carries out the actions of a test's steps.

use std::collections::BTreeMap;
use std::path::PathBuf;

use plumb_api::fieldpath::Segment;
use plumb_api::manifest::Manifest;
use plumb_compose::{Cascade, Existing};
use plumb_object::ObjectRef;
use plumb_object::json::text;
use plumb_object::merge_patch;
use plumb_schema::Violation;
use serde_json::{Map, Value, json};

use super::Case;
use super::format::{Deletion, Failure, Launch, Step};
use crate::diagnostic::ViolationExt;
use crate::identity::uid_of;
use crate::library::is_definition;
use crate::operation::{Instance, is_operation};
use crate::sandbox::Sandbox;
use crate::text::suggest;
use crate::{Diagnostic, Functions};

const FAILURE: &str = "the test made this step fail";

/// A test in progress.
pub(super) struct Run<'a> {
    pub(super) case: &'a Case,
    pub(super) sandbox: Sandbox<'a>,
    /// What edits and expectations are about.
    pub(super) subject: Option<ObjectRef>,
    /// The subject's children by key, as the last step left them.
    pub(super) children: BTreeMap<String, Existing>,
    /// Every child that the subject has had, by UID. Those that have lost their parent may still exist.
    pub(super) known: BTreeMap<String, (String, ObjectRef)>,
    /// The place of the present step in the test.
    index: usize,
    /// What the schema had against the present step's apply or edit.
    pub(super) refusal: Vec<Violation>,
    pub(super) updated: Vec<PathBuf>,
}

impl<'a> Run<'a> {
    pub(super) fn new(case: &'a Case, functions: &'a Functions) -> Self {
        let sandbox = Sandbox::new(&case.library, functions);
        let (children, known, refusal, updated) = Default::default();
        Self { case, sandbox, subject: None, children, known, index: 0, refusal, updated }
    }

    /// Returns what is wrong after the step.
    pub(super) async fn step(&mut self, index: usize, step: &Step) -> Vec<Diagnostic> {
        self.index = index;
        self.refusal.clear();
        self.sandbox.forget_history();
        let acted = match self.act(step).await {
            Ok(()) => self.sandbox.settle().await,
            failed => failed,
        };
        if let Err(error) = acted {
            let error = Diagnostic { level: crate::Level::Error, ..error };
            return vec![error.or_at(&self.case.test.manifest, &format!("steps[{index}]"))];
        }
        self.children = self.subject.iter().flat_map(|subject| self.sandbox.tree(subject)).collect();
        let children = self.children.iter();
        self.known.extend(children.map(|(key, child)| (uid_of(&child.object), (key.clone(), child.reference.clone()))));
        self.check(&step.expect)
    }

    /// Points at a field of the present step. `names` are its ancestors and itself, and `rest` leads further in.
    pub(super) fn blame(&self, diagnostic: Diagnostic, names: &[&str], rest: &[Segment]) -> Diagnostic {
        let step = [Segment::Field("steps".into()), Segment::Index(self.index)];
        let path = step.into_iter().chain(names.iter().map(|name| Segment::Field((*name).into())));
        diagnostic.at_path(&self.case.test.manifest, &path.chain(rest.iter().cloned()).collect())
    }

    async fn act(&mut self, step: &Step) -> Result<(), Diagnostic> {
        if let Some(object) = &step.apply {
            self.apply(object)?;
        }
        if let Some(patch) = &step.edit {
            self.edit(&self.subject()?, patch)?;
        }
        for (key, patch) in step.edit_children.iter().flatten() {
            self.edit(&self.child(key)?, patch)?;
        }
        for (key, status) in step.status.iter().flatten() {
            self.report(key, &status.clone().into())?;
        }
        for key in step.ready.iter().flatten() {
            let holds = |r#type, reason| json!({"type": r#type, "status": "True", "reason": reason});
            self.report(
                key,
                &json!({"conditions": [holds("Ready", "Available"), holds("Synced", "ReconcileSuccess")]}),
            )?;
        }
        if let Some(Failure { step, message }) = &step.fail {
            self.sandbox.fail(step, Some(message.as_deref().unwrap_or(FAILURE)))?;
        }
        if let Some(step) = &step.recover {
            self.sandbox.fail(step, None)?;
        }
        if let Some(Deletion { child, foreground }) = &step.delete {
            let target = child.as_ref().map_or_else(|| self.subject(), |key| self.child(key))?;
            self.sandbox.delete(&target, if *foreground { Cascade::Foreground } else { Cascade::Background });
        }
        match &step.run {
            Some(launch) => self.operate(launch).await,
            None => Ok(()),
        }
    }

    fn apply(&mut self, given: &Value) -> Result<(), Diagnostic> {
        let manifest = match given {
            Value::String(name) => self.declared(name)?.clone(),
            _ => self.case.test.manifest.embedded(&format!("steps[{}].apply", self.index))?,
        };
        if is_definition(&manifest) {
            return self.sandbox.define(manifest);
        }
        if text(&manifest.object["metadata"]["name"]).is_empty() {
            return Err(Diagnostic::error("metadata.name must be set to a string").at(&manifest, "metadata.name"));
        }
        let (library, r#type) = (self.sandbox.library(), manifest.type_ref());
        let is_reconciled = library.reconciles(&r#type);
        if !is_reconciled && library.xrd_for(&r#type).is_some() {
            return Err(library.no_composition_for(&r#type).at(&manifest, "kind"));
        }
        let keeps_subject = !is_reconciled && self.subject.as_ref().is_some_and(|it| library.reconciles(&it.r#type));
        match self.sandbox.apply(manifest.object) {
            Ok(reference) if !keeps_subject => self.subject = Some(reference),
            Ok(_) => {}
            Err(violations) => self.refusal = violations,
        }
        Ok(())
    }

    fn edit(&mut self, target: &ObjectRef, patch: &Map<String, Value>) -> Result<(), Diagnostic> {
        let gone = || Diagnostic::error(format!("{target} no longer exists"));
        let mut object = Value::clone(self.sandbox.get(target).ok_or_else(gone)?);
        merge_patch::apply(&mut object, &patch.clone().into());
        if ObjectRef::to(&object) != *target {
            return Err(
                Diagnostic::error("an edit cannot change an object's kind, namespace or name").help("use `apply`")
            );
        }
        self.refusal.extend(self.sandbox.write(object).err().into_iter().flatten());
        Ok(())
    }

    fn report(&mut self, key: &str, status: &Value) -> Result<(), Diagnostic> {
        self.sandbox.report(&self.child(key)?, status).map_err(|violation| {
            let within = violation.path.segments().get(1..).unwrap_or_default().to_vec();
            self.blame(violation.about(&format!("child {key:?}")), &["status", key], &within)
        })
    }

    async fn operate(&mut self, Launch { operation, watched }: &Launch) -> Result<(), Diagnostic> {
        let manifest = self.declared(operation)?;
        if !is_operation(manifest) {
            return Err(Diagnostic::error(format!("{operation} is not an Operation, CronOperation or WatchOperation")));
        }
        let watched =
            watched.as_deref().map(|name| pick(name, self.sandbox.all(), |it| it, "that exists")).transpose()?;
        let instance = Instance::of(manifest, watched.map(|watched| &**watched))?;
        self.subject = Some(self.sandbox.operate(&instance).await?);
        Ok(())
    }

    fn declared(&self, name: &str) -> Result<&'a Manifest, Diagnostic> {
        let library = &self.case.library;
        let compositions = library.compositions.values().map(|composition| &composition.manifest);
        pick(name, library.objects.iter().chain(compositions), |manifest| &manifest.object, "in the files")
    }

    pub(super) fn subject(&self) -> Result<ObjectRef, Diagnostic> {
        let missing = || Diagnostic::error("nothing has been applied yet").help("start with a step that has `apply`");
        self.subject.clone().ok_or_else(missing)
    }

    /// A child that exists, even if its parent has gone or has let go of it.
    pub(super) fn child(&self, key: &str) -> Result<ObjectRef, Diagnostic> {
        let former = || self.known.values().filter(|(known, _)| known == key).map(|(_, reference)| reference);
        let present = self.children.get(key).map(|child| &child.reference);
        present.or_else(|| former().find(|it| self.sandbox.get(it).is_some())).cloned().ok_or_else(|| {
            let help = suggest(key, self.children.keys().map(String::as_str));
            Diagnostic::error(format!("there is no child {key:?}")).maybe_help(help)
        })
    }
}

/// The one object that `KIND/NAME` or `KIND/NAMESPACE/NAME` names.
fn pick<'a, T>(
    name: &str,
    candidates: impl Iterator<Item = &'a T>,
    object: impl Fn(&T) -> &Value,
    among: &str,
) -> Result<&'a T, Diagnostic> {
    let spellings = |candidate: &'a T| {
        let ObjectRef { r#type, namespace, name } = ObjectRef::to(object(candidate));
        let (kind, namespace) = (r#type.kind, namespace.unwrap_or_default());
        (candidate, format!("{kind}/{name}"), format!("{kind}/{namespace}/{name}"))
    };
    let all: Vec<_> = candidates.map(spellings).collect();
    let found: Vec<_> = all.iter().filter(|(_, short, long)| name == short || name == long).collect();
    match found[..] {
        [] => Err(Diagnostic::error(format!("there is no {name} {among}"))
            .maybe_help(suggest(name, all.iter().map(|(_, short, _)| short.as_str())))),
        [first, .., last] if first.2 != last.2 => {
            Err(Diagnostic::error(format!("there are several {name} {among}"))
                .help(format!("write it like {}", first.2)))
        }
        [.., last] => Ok(last.0),
    }
}
