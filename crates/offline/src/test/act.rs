//! Carries out the actions of a test's steps.

use std::collections::BTreeMap;
use std::path::PathBuf;

use plumb_api::manifest::Manifest;
use plumb_engine::{Cascade, Existing};
use plumb_object::ObjectExt;
use plumb_object::ObjectRef;
use plumb_object::fieldpath::Segment;
use plumb_object::merge_patch;
use plumb_schema::Violation;
use serde_json::{Map, Value, json};

use super::Case;
use super::format::{Deletion, Failure, OperationRun, Step};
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
    /// The object that edits and expectations are about, which test files call the subject.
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
        Self {
            case,
            sandbox,
            subject: None,
            children: BTreeMap::new(),
            known: BTreeMap::new(),
            index: 0,
            refusal: Vec::new(),
            updated: Vec::new(),
        }
    }

    /// Returns what is wrong after the step.
    pub(super) async fn step(&mut self, index: usize, step: &Step) -> Vec<Diagnostic> {
        self.index = index;
        self.refusal.clear();
        self.sandbox.clear_recorded();
        let acted = match self.act(step).await {
            Ok(()) => self.sandbox.settle().await,
            failed => failed,
        };
        if let Err(error) = acted {
            let error = Diagnostic { level: crate::Level::Error, ..error };
            return vec![error.or_at(&self.case.test.manifest, &format!("steps[{index}]"))];
        }
        self.children = self.subject.iter().flat_map(|subject| self.sandbox.tree(subject)).collect();
        for (key, child) in &self.children {
            self.known.insert(uid_of(&child.object), (key.clone(), child.reference.clone()));
        }
        self.check(&step.expect)
    }

    /// Points at a field of the present step. `names` are its ancestors and itself, and `rest` leads further in.
    pub(super) fn locate(&self, diagnostic: Diagnostic, names: &[&str], rest: &[Segment]) -> Diagnostic {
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
            self.set_status(key, &status.clone().into())?;
        }
        for key in step.ready.iter().flatten() {
            let holds = |r#type, reason| json!({"type": r#type, "status": "True", "reason": reason});
            let conditions = [holds("Ready", "Available"), holds("Synced", "ReconcileSuccess")];
            self.set_status(key, &json!({"conditions": conditions}))?;
        }
        if let Some(Failure { step, message }) = &step.fail {
            self.sandbox.inject_failure(step, Some(message.as_deref().unwrap_or(FAILURE)))?;
        }
        if let Some(step) = &step.recover {
            self.sandbox.inject_failure(step, None)?;
        }
        if let Some(Deletion { child, foreground }) = &step.delete {
            let target = match child {
                Some(key) => self.child(key)?,
                None => self.subject()?,
            };
            self.sandbox.delete(&target, if *foreground { Cascade::Foreground } else { Cascade::Background });
        }
        match &step.run {
            Some(run) => self.run_operation(run).await,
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
        if manifest.object.name().is_empty() {
            return Err(Diagnostic::error("metadata.name must be set to a string").at(&manifest, "metadata.name"));
        }
        let library = self.sandbox.library();
        let r#type = manifest.type_ref();
        let is_reconciled = library.reconciles(&r#type);
        if !is_reconciled && library.xrd_for(&r#type).is_some() {
            return Err(library.no_composition_for(&r#type).at(&manifest, "kind"));
        }
        let keeps_subject =
            !is_reconciled && self.subject.as_ref().is_some_and(|subject| library.reconciles(&subject.r#type));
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
        if let Err(violations) = self.sandbox.write(object) {
            self.refusal.extend(violations);
        }
        Ok(())
    }

    fn set_status(&mut self, key: &str, status: &Value) -> Result<(), Diagnostic> {
        self.sandbox.set_status(&self.child(key)?, status).map_err(|violation| {
            let within = violation.path.segments().get(1..).unwrap_or_default().to_vec();
            self.locate(violation.about(&format!("child {key:?}")), &["status", key], &within)
        })
    }

    async fn run_operation(&mut self, OperationRun { operation, watched }: &OperationRun) -> Result<(), Diagnostic> {
        let manifest = self.declared(operation)?;
        if !is_operation(manifest) {
            return Err(Diagnostic::error(format!("{operation} is not an Operation, CronOperation or WatchOperation")));
        }
        let watched = match watched {
            Some(name) => Some(find_named(name, self.sandbox.all(), |object| object, "that exists")?),
            None => None,
        };
        let instance = Instance::of(manifest, watched.map(|watched| &**watched))?;
        self.subject = Some(self.sandbox.run_operation(&instance).await?);
        Ok(())
    }

    fn declared(&self, name: &str) -> Result<&'a Manifest, Diagnostic> {
        let library = &self.case.library;
        let compositions = library.compositions.values().map(|composition| &composition.manifest);
        find_named(name, library.objects.iter().chain(compositions), |manifest| &manifest.object, "in the files")
    }

    pub(super) fn subject(&self) -> Result<ObjectRef, Diagnostic> {
        let missing = || Diagnostic::error("nothing has been applied yet").help("start with a step that has `apply`");
        self.subject.clone().ok_or_else(missing)
    }

    /// A child that exists, even if its parent has gone or has let go of it.
    pub(super) fn child(&self, key: &str) -> Result<ObjectRef, Diagnostic> {
        if let Some(child) = self.children.get(key) {
            return Ok(child.reference.clone());
        }
        for (known_key, former) in self.known.values() {
            if known_key == key && self.sandbox.get(former).is_some() {
                return Ok(former.clone());
            }
        }
        let help = suggest(key, self.children.keys().map(String::as_str));
        Err(Diagnostic::error(format!("there is no child {key:?}")).maybe_help(help))
    }
}

/// An object, with the two ways in which a test can name it.
struct Named<'a, T> {
    item: &'a T,
    /// `KIND/NAME`.
    short: String,
    /// `KIND/NAMESPACE/NAME`.
    long: String,
}

/// The one object that `KIND/NAME` or `KIND/NAMESPACE/NAME` names.
fn find_named<'a, T>(
    name: &str,
    candidates: impl Iterator<Item = &'a T>,
    object: impl Fn(&T) -> &Value,
    among: &str,
) -> Result<&'a T, Diagnostic> {
    let mut all = Vec::new();
    for item in candidates {
        let object = object(item);
        let short = format!("{}/{}", object.kind(), object.name());
        let long = format!("{}/{}/{}", object.kind(), object.namespace().unwrap_or_default(), object.name());
        all.push(Named { item, short, long });
    }
    let found: Vec<_> = all.iter().filter(|named| name == named.short || name == named.long).collect();
    match found[..] {
        [] => {
            let help = suggest(name, all.iter().map(|named| named.short.as_str()));
            Err(Diagnostic::error(format!("there is no {name} {among}")).maybe_help(help))
        }
        [first, .., last] if first.long != last.long => {
            let error = Diagnostic::error(format!("there are several {name} {among}"));
            Err(error.help(format!("write it like {}", first.long)))
        }
        [.., last] => Ok(last.item),
    }
}
