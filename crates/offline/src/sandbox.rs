//! Runs the engine on every composite and claim in memory, round after round, until nothing changes.
//!
//! No other controller runs here: a child gets a status only when it is given one.

mod others;
mod reconcile;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use plumb_api::composition::Composition;
use plumb_api::manifest::Manifest;
use plumb_engine::{Cascade, Composite, Existing};
use plumb_function::protocol::{Request, Response, Severity};
use plumb_function::{CallError, Document, Function};
use plumb_object::ObjectRef;
use plumb_schema::Violation;
use plumb_status::Event;
use serde_json::Value;

use crate::identity::uid_of;
use crate::library::is;
use crate::memory::Objects;
use crate::text::suggest;
use crate::{Diagnostic, Functions, Level, Library, StandIns};

/// Each round takes every composite at least one step further, and no real tree needs this many.
const MAX_ROUNDS: usize = 100;
/// A Composition that composes its own kind would otherwise never end.
const MAX_COMPOSITES: usize = 1000;

pub(crate) struct Sandbox<'a> {
    library: Cow<'a, Library>,
    functions: &'a Functions,
    objects: Objects,
    stand_ins: StandIns,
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
            journal: Journal::default(),
            troubles: BTreeMap::new(),
        }
    }

    pub(crate) fn library(&self) -> &Library {
        &self.library
    }

    /// Adds or replaces an XRD, a Composition or a Function.
    pub(crate) fn define(&mut self, manifest: Manifest) -> Result<(), Diagnostic> {
        let library = self.library.to_mut();
        if is::<Composition>(&manifest) { library.revise(manifest) } else { library.add(manifest) }
    }

    /// Applies an object as a user would. Returns where it is kept.
    pub(crate) fn apply(&mut self, manifest: Value) -> Result<ObjectRef, Vec<Violation>> {
        self.objects.apply(manifest, &self.library.schemas)
    }

    /// Stores an object, unless its schema refuses it.
    pub(crate) fn write(&mut self, object: Value) -> Result<(), Vec<Violation>> {
        self.objects.put(self.objects.admit(object, &self.library.schemas)?);
        Ok(())
    }

    pub(crate) fn get(&self, reference: &ObjectRef) -> Option<&Document> {
        self.objects.get(reference)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Document> {
        self.objects.store().all()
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
                self.reconcile(&composite).await?;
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
        let composite = Composite::new(parent.clone(), &rules);
        let mut children = Vec::new();
        for reference in composite.references() {
            if let Some(child) = self.get(&reference).and_then(|object| Existing::of(&composite, object.clone(), None))
            {
                children.push((format!("{prefix}{}", child.key().unwrap_or_default()), child));
            }
        }
        children
    }

    /// The composite that an object names, if it is a claim.
    fn composite_of(&self, claim: &ObjectRef) -> Option<&Document> {
        let r#type = self.library.xrd_offering(&claim.r#type)?.composite_type()?;
        let name = self.get(claim)?["spec"]["resourceRef"]["name"].as_str()?;
        self.get(&ObjectRef::new(r#type, None, name))
    }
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
