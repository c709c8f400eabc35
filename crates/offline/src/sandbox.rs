//! Carries out the planner's decisions on objects in memory, until nothing changes.
//!
//! No other controller runs here: a child gets a status only when it is given one.

mod claim;
mod objects;
mod others;
mod pass;
mod revision;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use plumb_api::composition::Composition;
use plumb_api::fieldpath::Segment;
use plumb_api::manifest::Manifest;
use plumb_api::names::annotation::PAUSED;
use plumb_compose::{Cascade, Composite, Existing};
use plumb_function::protocol::{Request, Response, Severity};
use plumb_function::{CallError, Document, Function};
use plumb_object::ObjectRef;
use plumb_object::json::text;
use plumb_schema::Violation;
use plumb_status::{Event, Report};
use serde_json::Value;

use self::objects::Objects;
use crate::identity::uid_of;
use crate::library::is;
use crate::text::suggest;
use crate::{Declared, Diagnostic, Functions, Level, Library, StandIns};

/// Each round takes every composite at least one step further, and no real tree needs this many.
const MAX_ROUNDS: usize = 100;
/// A Composition that composes its own kind would otherwise never end.
const MAX_COMPOSITES: usize = 1000;

pub(crate) struct Sandbox<'a> {
    library: Cow<'a, Library>,
    functions: &'a Functions,
    objects: Objects,
    stand_ins: StandIns,
    /// The earlier forms of each Composition, oldest first, for composites that are pinned to one.
    superseded: BTreeMap<String, Vec<Declared<Composition>>>,
    /// What has happened since history was last forgotten.
    pub(crate) journal: Journal,
    /// What each composite's last run found wrong, by its UID.
    troubles: BTreeMap<String, Vec<Diagnostic>>,
}

#[derive(Default)]
pub(crate) struct Journal {
    pub(crate) events: Vec<Event>,
    /// The children that were deleted because a pipeline no longer returned them.
    pub(crate) pruned: Vec<Existing>,
    pub(crate) released: Vec<Existing>,
    /// Why Operations failed.
    errors: Vec<Diagnostic>,
}

impl<'a> Sandbox<'a> {
    /// It starts with the library's objects, except its composites and claims.
    pub(crate) fn new(library: &'a Library, functions: &'a Functions) -> Self {
        let given = library.objects.iter().filter(|manifest| !library.reconciles(&manifest.type_ref()));
        let is_schema = |manifest: &&Manifest| manifest.object["kind"] == plumb_api::crd::KIND;
        Self {
            library: Cow::Borrowed(library),
            functions,
            objects: Objects::holding(given.filter(|it| !is_schema(it)).map(|manifest| manifest.object.clone())),
            stand_ins: StandIns::new(),
            superseded: BTreeMap::new(),
            journal: Journal::default(),
            troubles: BTreeMap::new(),
        }
    }

    pub(crate) fn library(&self) -> &Library {
        &self.library
    }

    /// Adds or replaces an XRD, a Composition or a Function.
    pub(crate) fn define(&mut self, manifest: Manifest) -> Result<(), Diagnostic> {
        let name = text(&manifest.object["metadata"]["name"]);
        if let Some(old) = self.library.compositions.get(name).filter(|_| is::<Composition>(&manifest)) {
            self.superseded.entry(name.to_owned()).or_default().push(old.clone());
        }
        self.library.to_mut().add(manifest)
    }

    /// Applies an object as a user would. Returns where it is kept.
    pub(crate) fn apply(&mut self, mut manifest: Value) -> Result<ObjectRef, Vec<Violation>> {
        let reference = ObjectRef::to(&manifest);
        if let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut) {
            match self.library.schemas.facts(&reference.r#type).namespaced {
                Some(true) if reference.namespace.is_none() => metadata.insert("namespace".into(), "default".into()),
                Some(false) => metadata.remove("namespace"),
                _ => None,
            };
        }
        // The status is a subresource, which an apply does not reach.
        manifest.as_object_mut().map(|fields| fields.remove("status"));
        let (reference, object) = (ObjectRef::to(&manifest), self.objects.after_apply(&manifest));
        self.write(object)?;
        self.objects.remember_apply(manifest);
        Ok(reference)
    }

    /// Stores an object, unless its schema refuses it.
    pub(crate) fn write(&mut self, mut object: Value) -> Result<(), Vec<Violation>> {
        let old = self.objects.get(&ObjectRef::to(&object)).map(|old| &**old);
        let mut violations = self.library.schemas.admit(&mut object, old);
        // A status that stays as it is has been admitted before, or was given by a test.
        let keeps_status = old.is_some_and(|old| old["status"] == object["status"]);
        let is_in_status = |it: &Violation| it.path.segments().first() == Some(&Segment::Field("status".into()));
        violations.retain(|violation| violation.is_error() && !(keeps_status && is_in_status(violation)));
        if !violations.is_empty() {
            return Err(violations);
        }
        self.objects.put(object);
        Ok(())
    }

    pub(crate) fn get(&self, reference: &ObjectRef) -> Option<&Document> {
        self.objects.get(reference)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Document> {
        self.objects.store.all()
    }

    /// Empties the journal and the departures.
    pub(crate) fn forget_history(&mut self) {
        self.journal = Journal::default();
        self.objects.forget_departures();
    }

    pub(crate) fn delete(&mut self, reference: &ObjectRef, cascade: Cascade) {
        self.objects.delete(reference, cascade);
    }

    /// The UIDs of the objects that have gone, in order, each with the number of the round that it went in.
    pub(crate) fn departures(&self) -> &[(String, usize)] {
        self.objects.departures()
    }

    /// Makes a step return a fatal result with this message or, without one, work again.
    pub(crate) fn fail(&mut self, step: &str, message: Option<&str>) -> Result<(), Diagnostic> {
        let steps = self.library.step_names();
        if !steps.contains(step) {
            return Err(Diagnostic::error(format!("no pipeline has a step {step:?}")).maybe_help(suggest(step, steps)));
        }
        match message {
            Some(message) => self.stand_ins.insert(step.to_owned(), Arc::new(Failing(message.to_owned()))),
            None => self.stand_ins.remove(step),
        };
        Ok(())
    }

    /// Whether a trouble is the doing of [`fail`](Self::fail).
    pub(crate) fn has_staged(&self, trouble: &Diagnostic) -> bool {
        self.stand_ins.keys().any(|step| trouble.message.starts_with(&format!("pipeline step {step:?}: fatal")))
    }

    /// What is wrong with the composites as they stand, and why Operations have failed.
    pub(crate) fn troubles(&self) -> impl Iterator<Item = &Diagnostic> {
        self.troubles.values().flatten().chain(&self.journal.errors)
    }

    /// Runs passes and collects garbage until a whole round changes nothing.
    ///
    /// A cluster bears composites that change for ever, so that is a warning, unless they also grow in number.
    pub(crate) async fn settle(&mut self) -> Result<(), Diagnostic> {
        let (mut most, mut grows) = (0, false);
        for _ in 0..MAX_ROUNDS {
            let before = self.objects.begin_round();
            let composites = self.objects.references(|r#type| self.library.reconciles(r#type));
            (most, grows) = (most.max(composites.len()), composites.len() > most);
            if most > MAX_COMPOSITES {
                break;
            }
            self.troubles.clear();
            for composite in composites {
                if self.library.composes(&composite.r#type) {
                    self.pass(&composite).await?;
                } else {
                    self.claim_pass(&composite);
                }
            }
            self.objects.collect_garbage();
            if self.objects.writes() == before {
                return Ok(());
            }
        }
        let limits = format!("{MAX_ROUNDS} rounds of passes, or {MAX_COMPOSITES} composites");
        let level = if grows { Level::Error } else { Level::Warning };
        Err(Diagnostic::new(level, format!("the composites were still changing after {limits}")).help(
            "look for a function that returns the time or a random value, or a Composition that composes its own kind",
        ))
    }

    /// Every child beneath a composite or claim, with its keys joined by slashes, parents first.
    pub(crate) fn tree(&self, root: &ObjectRef) -> Vec<(String, Existing)> {
        let mut found = self.children_of(root, "");
        let mut next = 0;
        // An edit can make a composite its own descendant.
        let mut entered = HashSet::new();
        while let Some((path, child)) = found.get(next) {
            let is_new = entered.insert(uid_of(&child.object));
            let nested = if is_new { self.children_of(&child.reference, &format!("{path}/")) } else { Vec::new() };
            found.extend(nested);
            next += 1;
        }
        found.sort_by(|(a, _), (b, _)| a.cmp(b));
        found
    }

    fn children_of(&self, parent: &ObjectRef, prefix: &str) -> Vec<(String, Existing)> {
        let own = self.get(parent).filter(|_| self.library.composes(&parent.r#type));
        let Some(parent) = own.or_else(|| self.composite_of(parent)) else { return Vec::new() };
        let rules = self.library.rules(parent);
        let children = self.observe(&Composite::new(parent.clone(), &rules)).children.into_iter();
        children.map(|child| (format!("{prefix}{}", child.key().unwrap_or_default()), child)).collect()
    }
}

fn is_paused(object: &Value) -> bool {
    object["metadata"]["annotations"][PAUSED] == "true"
}

fn paused() -> Report {
    Report::paused(&format!("Reconciliation is paused by the annotation {PAUSED}"))
}

/// A function that only ever returns a fatal result.
struct Failing(String);

#[async_trait]
impl Function for Failing {
    async fn run(&self, request: &Request) -> Result<Response, CallError> {
        let mut response = Response::to(request);
        response.add_result(Severity::Fatal, &self.0);
        Ok(response)
    }
}
