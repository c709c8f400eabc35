//! Finds in files what would otherwise fail in a cluster.

mod annotations;
mod compatibility;
mod definition;
mod fetch;
mod input;
mod packages;
mod patches;
mod pipeline;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use plumb_api::manifest::{self, Manifest};
use plumb_api::wording::count;
use plumb_object::fieldpath::Segment;
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use plumb_schema::{Schemas, Violation};
use serde_json::{Value, json};

pub use self::fetch::{BuiltinProvider, Network, Packages};
use self::packages::{Loader, is_package_file};
use crate::diagnostic::ViolationExt;
use crate::library::is_definition;
use crate::operation::is_operation;
use crate::sandbox::Sandbox;
use crate::{Diagnostic, Functions, Level, Library, schema_files};

/// The groups of objects that no cluster stores: the results and contexts of `render`, and kustomizations.
const NOT_STORED: [&str; 3] = ["render.crossplane.io", "kustomize.config.k8s.io", "meta.pkg.crossplane.io"];

/// What to validate.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Manifests, folders of them, and package files.
    pub paths: Vec<PathBuf>,
    /// Files with the XRDs as they are installed, and objects as they are stored.
    pub against: Vec<PathBuf>,
    /// Files with OpenAPI documents.
    pub schemas: Vec<PathBuf>,
    /// Whether a kind without a schema is an error.
    pub require_schemas: bool,
    /// Where the packages that the files name come from. Without it they supply no schemas.
    pub packages: Option<Packages>,
}

/// All that was found.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// In the order of their places.
    pub diagnostics: Vec<Diagnostic>,
    /// How many objects the files hold.
    pub objects: usize,
}

impl Findings {
    /// Whether there is no error.
    pub fn is_valid(&self) -> bool {
        !self.diagnostics.iter().any(Diagnostic::is_error)
    }

    /// The counts, in a line.
    pub fn summary(&self) -> String {
        let at = |level| self.diagnostics.iter().filter(|diagnostic| diagnostic.level == level).count();
        let errors = count(at(Level::Error), "error");
        let warnings = count(at(Level::Warning), "warning");
        format!("{}: {errors}, {warnings}, {} unchecked", count(self.objects, "object"), at(Level::Unchecked))
    }

    /// As `--output json` prints it.
    pub fn to_json(&self) -> Value {
        let diagnostics: Value = self.diagnostics.iter().map(Diagnostic::to_json).collect();
        json!({"valid": self.is_valid(), "objects": self.objects, "diagnostics": diagnostics})
    }
}

/// Checks everything that can be, and never stops at the first finding. `installed` has the schemas that need no file.
pub async fn validate(options: &Options, mut installed: Schemas, functions: &Functions) -> Findings {
    let mut found = Vec::new();
    let (archives, paths): (Vec<_>, Vec<_>) = options.paths.iter().cloned().partition(|path| is_package_file(path));
    let manifests = read(&paths, &mut found);
    found.extend(duplicates(&manifests));
    let needs_every_kind = !functions.is_builtins_only();
    let mut loader = Loader {
        schemas: &mut installed,
        found: &mut found,
        manifests: &manifests,
        packages: options.packages.as_ref(),
        needs_every_kind,
    };
    loader.load(&archives).await;
    let mut library = Library { schemas: installed, ..Library::default() };
    for path in &options.schemas {
        if let Err(error) = schema_files::add_documents(&mut library.schemas, path) {
            found.push(error);
        }
    }
    let mut usable = Vec::new();
    for manifest in &manifests {
        match library.add(manifest.clone()) {
            Ok(()) => usable.push(manifest),
            Err(error) => found.push(error),
        }
    }

    let mut validator = Validator { library: &library, found, schemaless: BTreeMap::new() };
    validator.definitions(&usable);
    // Running a pipeline that is known to be broken would only say so again.
    let can_run = !validator.found.iter().any(Diagnostic::is_error);
    for manifest in usable.into_iter().filter(|manifest| !is_definition(manifest)) {
        if validator.object(manifest) && can_run && library.reconciles(&manifest.type_ref()) {
            validator.compose(manifest, functions).await;
        }
    }
    if !options.against.is_empty() {
        let old = read(&options.against, &mut validator.found);
        validator.found.extend(compatibility::check(&old, &library));
    }
    Findings { diagnostics: validator.finish(options.require_schemas), objects: manifests.len() }
}

/// Reads each file by itself, so that one that cannot be read hides nothing in the others.
fn read(paths: &[PathBuf], found: &mut Vec<Diagnostic>) -> Vec<Manifest> {
    let mut files = Vec::new();
    for path in paths {
        match manifest::files(path) {
            Ok(listed) => files.extend(listed),
            Err(error) => found.push(error.into()),
        }
    }
    let mut manifests = Vec::new();
    for file in files {
        match manifest::read(&[file]) {
            Ok(read) => manifests.extend(read),
            Err(error) => found.push(error.into()),
        }
    }
    manifests
}

/// Equal copies are harmless. Of two that differ, only the later would count.
fn duplicates(manifests: &[Manifest]) -> Vec<Diagnostic> {
    let mut first = HashMap::new();
    let mut found = Vec::new();
    for manifest in manifests.iter().filter(|manifest| !manifest.object.name().is_empty()) {
        let reference = ObjectRef::to(&manifest.object);
        let earlier = *first.entry((reference.r#type.group().to_owned(), reference.to_string())).or_insert(manifest);
        if earlier.object != manifest.object {
            let error = Diagnostic::error(format!("{reference} is defined twice")).at(manifest, "metadata.name");
            found.push(error.help(format!("rename it, or remove the one at {}", earlier.origin)));
        }
    }
    found
}

struct Validator<'a> {
    library: &'a Library,
    found: Vec<Diagnostic>,
    /// The kinds that were met without a schema.
    schemaless: BTreeMap<TypeRef, Diagnostic>,
}

impl Validator<'_> {
    fn definitions(&mut self, manifests: &[&Manifest]) {
        for manifest in manifests.iter().filter(|manifest| is_definition(manifest)) {
            self.object(manifest);
        }
        let library = self.library;
        self.found.extend(library.xrds.values().flat_map(definition::check));
        for function in library.functions.values() {
            if let Err(error) = crate::functions::server(function) {
                self.found.push(error);
            }
        }
        for composition in library.compositions.values() {
            self.composition(composition);
        }
        for operation in library.objects.iter().filter(|manifest| is_operation(manifest)) {
            self.operation(operation);
        }
    }

    /// Checks an object as the API server would. Returns whether it would be stored.
    fn object(&mut self, manifest: &Manifest) -> bool {
        let r#type = manifest.type_ref();
        if NOT_STORED.contains(&r#type.group()) {
            return false;
        }
        let mut violations = self.library.schemas.admit(&mut manifest.object.clone(), None);
        if ["name", "generateName"].iter().all(|field| manifest.object["metadata"][field].is_null()) {
            violations.push(Violation::error(&[], "the field `metadata.name` is required"));
        }
        if r#type.kind != plumb_api::crd::KIND {
            self.note_kind(&r#type, manifest, "kind");
        }
        let is_admitted = !violations.iter().any(|violation| violation.is_error());
        self.found.extend(violations.into_iter().map(|violation| violation.within(manifest, &Default::default())));
        is_admitted
    }

    /// Checks what a composite makes before any child has a status.
    async fn compose(&mut self, composite: &Manifest, functions: &Functions) {
        let mut sandbox = Sandbox::new(self.library, functions);
        let Ok(reference) = sandbox.apply(composite.object.clone()) else { return };
        let unsettled = sandbox.settle().await.err();
        for mut problem in sandbox.problems().cloned().chain(unsettled) {
            if problem.help.is_none() && problem.message.contains("fatal result") {
                problem = problem.help("if it needs an object of the cluster, add that to the files");
            }
            self.found.push(problem.or_at(composite, "kind"));
        }
        // The rest of the composite has been checked as it is written.
        if let Some(stored) = sandbox.get(&reference) {
            for violation in self.unchecked(stored) {
                if violation.path.segments().first() == Some(&Segment::Field("status".into())) {
                    self.found.push(violation.about(&reference.to_string()).at(composite, "kind"));
                }
            }
        }
        for (key, child) in sandbox.tree(&reference) {
            self.note_kind(&child.reference.r#type, composite, "kind");
            let about = format!("resource {key:?} of {reference}");
            for violation in self.unchecked(&child.object) {
                self.found.push(violation.about(&about).at(composite, "kind"));
            }
        }
    }

    /// What could not be checked when an object was stored.
    fn unchecked(&self, stored: &Value) -> Vec<Violation> {
        let mut violations = self.library.schemas.admit(&mut stored.clone(), None);
        violations.retain(|violation| !violation.is_error());
        violations
    }

    /// Remembers the first place that a kind without a schema is met in.
    fn note_kind(&mut self, r#type: &TypeRef, manifest: &Manifest, field: &str) {
        let schemas = &self.library.schemas;
        if self.schemaless.contains_key(r#type)
            || schemas.get(r#type).is_some()
            || !schemas.versions_of(r#type).is_empty()
        {
            return;
        }
        let help = "add its CRD, XRD or package to the files, or its OpenAPI document with --schemas";
        let missing = Diagnostic::error(format!("there is no schema for {type}")).at(manifest, field).help(help);
        self.schemaless.insert(r#type.clone(), missing);
    }

    fn finish(mut self, require_schemas: bool) -> Vec<Diagnostic> {
        if require_schemas {
            self.found.extend(self.schemaless.into_values());
        } else if let Some(help) = self.schemaless.values().next().map(|first| first.help.clone()) {
            let kinds = Vec::from_iter(self.schemaless.keys().map(TypeRef::to_string));
            let message = format!("no schema is known for {}", count(kinds.len(), "kind"));
            self.found.push(Diagnostic::new(Level::Unchecked, message).detail(kinds.join("\n")).maybe_help(help));
        }
        self.found.sort();
        self.found.dedup();
        self.found
    }
}
