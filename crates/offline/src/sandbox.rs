//! Runs the engine on every composite and claim in memory, round after round, until nothing changes.
//!
//! No other controller runs here: a child gets a status only when it is given one.

mod child_status;
mod operation;
mod reconcile;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use plumb_api::composition::Composition;
use plumb_api::manifest::Manifest;
use plumb_engine::{Cascade, Composite, Existing};
use plumb_function::protocol::{Request, Response, Severity};
use plumb_function::{CallError, Document, Function};
use plumb_object::json::text;
use plumb_object::{ObjectExt, ObjectRef};
use plumb_schema::Violation;
use plumb_status::Event;
use serde_json::Value;

use crate::identity::uid_of;
use crate::memory::Objects;
use crate::operation::{is_operation, steps_of};
use crate::pipeline::StepOverrides;
use crate::text::suggest;
use crate::{Diagnostic, Functions, Level, Library};

/// Each round takes every composite at least one step further, and no real tree needs this many.
const MAX_ROUNDS: usize = 100;
/// More than the engine lets a kind that composes itself come to, unless it does so in several places.
const MAX_COMPOSITES: usize = 5000;

/// The objects of one test or validation, and the loop that reconciles them.
pub(crate) struct Sandbox<'a> {
    library: Cow<'a, Library>,
    functions: &'a Functions,
    objects: Objects,
    overrides: StepOverrides,
    /// What has happened since [`Self::clear_recorded`].
    pub(crate) recorded: Recorded,
    /// What each composite's last run found wrong, by its UID.
    problems: BTreeMap<String, Vec<Diagnostic>>,
}

/// What reconciles and Operations have done, for a test to check.
#[derive(Default)]
pub(crate) struct Recorded {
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
        let is_given =
            |object: &&Value| !library.reconciles(&object.type_ref()) && object.kind() != plumb_api::crd::KIND;
        let given = library.objects.iter().map(|manifest| &manifest.object).filter(is_given);
        Self {
            library: Cow::Borrowed(library),
            functions,
            objects: Objects::holding(given.cloned()),
            overrides: StepOverrides::new(),
            recorded: Recorded::default(),
            problems: BTreeMap::new(),
        }
    }

    pub(crate) fn library(&self) -> &Library {
        &self.library
    }

    /// Adds or replaces an XRD, a Composition or a Function.
    pub(crate) fn define(&mut self, manifest: Manifest) -> Result<(), Diagnostic> {
        let library = self.library.to_mut();
        if manifest.object.is::<Composition>() { library.revise(manifest) } else { library.add(manifest) }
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

    /// Forgets what has been recorded, and the deletions.
    pub(crate) fn clear_recorded(&mut self) {
        self.recorded = Recorded::default();
        self.objects.clear_deletions();
    }

    pub(crate) fn delete(&mut self, reference: &ObjectRef, cascade: Cascade) {
        self.objects.delete(reference, cascade);
    }

    /// The UIDs of the objects that have gone, in order, each with the number of the round that it went in.
    pub(crate) fn deletions(&self) -> &[(String, usize)] {
        self.objects.deletions()
    }

    /// Makes a step return a fatal result with this message or, without one, work again.
    pub(crate) fn inject_failure(&mut self, step: &str, message: Option<&str>) -> Result<(), Diagnostic> {
        let steps = step_names(&self.library);
        if !steps.contains(step) {
            return Err(Diagnostic::error(format!("no pipeline has a step {step:?}")).maybe_help(suggest(step, steps)));
        }
        match message {
            Some(message) => self.overrides.insert(step.to_owned(), Arc::new(Failing(message.to_owned()))),
            None => self.overrides.remove(step),
        };
        Ok(())
    }

    /// Whether a problem was caused by [`Self::inject_failure`].
    pub(crate) fn is_injected(&self, problem: &Diagnostic) -> bool {
        self.overrides.keys().any(|step| problem.message.starts_with(&format!("pipeline step {step:?}: fatal")))
    }

    /// What is wrong with the composites as they stand, and why Operations have failed.
    pub(crate) fn problems(&self) -> impl Iterator<Item = &Diagnostic> {
        self.problems.values().flatten().chain(&self.recorded.errors)
    }

    /// Reconciles and collects garbage until a whole round changes nothing.
    ///
    /// A cluster tolerates composites that change for ever, so that is a warning, unless they also grow in number.
    pub(crate) async fn settle(&mut self) -> Result<(), Diagnostic> {
        let mut most = 0;
        let mut grows = false;
        for _ in 0..MAX_ROUNDS {
            let before = self.objects.begin_round();
            let composites = self.objects.references(|r#type| self.library.reconciles(r#type));
            grows = composites.len() > most;
            most = most.max(composites.len());
            if most > MAX_COMPOSITES {
                break;
            }
            self.problems.clear();
            for composite in composites {
                self.reconcile(&composite).await?;
            }
            self.objects.collect_garbage();
            if self.objects.writes() == before {
                return Ok(());
            }
        }
        let limits = format!("{MAX_ROUNDS} rounds of reconciles, or {MAX_COMPOSITES} composites");
        let level = if grows { Level::Error } else { Level::Warning };
        Err(Diagnostic::new(level, format!("the composites were still changing after {limits}"))
            .help("look for a function that returns the time or a random value"))
    }

    /// Every child beneath a composite or claim, with its keys joined by slashes, parents first.
    pub(crate) fn tree(&self, root: &ObjectRef) -> Vec<(String, Existing)> {
        let mut found = self.children_of(root, "");
        let mut next = 0;
        // An edit can make a composite its own descendant.
        let mut entered = HashSet::new();
        while let Some((path, child)) = found.get(next) {
            if entered.insert(uid_of(&child.object)) {
                let nested = self.children_of(&child.reference, &format!("{path}/"));
                found.extend(nested);
            }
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

/// The names of the steps of all Compositions and Operations.
fn step_names(library: &Library) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for composition in library.compositions.values() {
        names.extend(composition.spec.pipeline.iter().map(|step| step.step.as_str()));
    }
    for operation in library.objects.iter().filter(|manifest| is_operation(manifest)) {
        names.extend(steps_of(operation).iter().map(|step| text(&step["step"])));
    }
    names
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
