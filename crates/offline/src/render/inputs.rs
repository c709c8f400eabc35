//! Reads the files of a rendering, and says what to do when they are not what their place calls for.

use std::path::Path;
use std::slice;

use plumb_api::composition::Composition;
use plumb_api::manifest::{self, Manifest};
use plumb_api::xrd::Xrd;
use plumb_function::Document;
use plumb_object::ObjectExt;
use plumb_schema::{Schemas, apply_defaults};
use serde_json::{Map, Value};

use super::Options;
use super::composite::as_stored;
use crate::library::is_definition;
use crate::memory::Store;
use crate::operation::is_operation;
use crate::{Diagnostic, Library};

const USAGE: &str = "the order is: plumb render COMPOSITE COMPOSITION FUNCTIONS";

pub(super) struct Inputs {
    /// The composites and Operations to render.
    pub(super) roots: Vec<Manifest>,
    pub(super) library: Library,
    pub(super) observed: Vec<Manifest>,
    pub(super) watched: Option<Manifest>,
    /// What functions may require.
    pub(super) store: Store,
    pub(super) context: Document,
}

impl Inputs {
    pub(super) fn load(options: &Options) -> Result<Self, Diagnostic> {
        let (definitions, first): (Vec<_>, Vec<_>) = read(&options.objects)?.into_iter().partition(is_definition);
        if first.is_empty() {
            return Err(nothing_to_render(&options.objects, definitions.first()));
        }
        let library = library(options, definitions)?;
        let roots = roots(&first, &library)?;
        if let Some(path) = &options.xrd {
            for root in &roots {
                check_xrd(path, root, &library)?;
            }
        }

        let observed = manifest::read(&options.observed)?;
        let required = manifest::read(&options.required)?;
        let watched = options.watched.as_deref().map(only_object).transpose()?;
        let mut store = Store::default();
        for manifest in library.objects.iter().chain(&first).chain(&observed).chain(&watched) {
            store.put(manifest.object.clone());
        }
        // A step that requires its composite's kind finds that composite as it observes it.
        for root in roots.iter().filter(|root| !is_operation(root)) {
            let mut composite = root.object.clone();
            if let Some(kind) = library.schemas.get(&root.type_ref()) {
                apply_defaults(&mut composite, &kind.schema);
            }
            store.put(as_stored(composite));
        }
        for manifest in required {
            store.put(manifest.object);
        }
        Ok(Self { roots, library, observed, watched, store, context: context(options)? })
    }
}

fn read(path: &Path) -> Result<Vec<Manifest>, Diagnostic> {
    Ok(manifest::read(slice::from_ref(&path.to_owned()))?)
}

fn library(options: &Options, definitions: Vec<Manifest>) -> Result<Library, Diagnostic> {
    let mut library = Library { schemas: Schemas::for_rendering(), ..Library::default() };
    library.extend(definitions)?;
    library.extend(manifest::read(&options.definitions)?)?;
    if let Some(path) = &options.xrd {
        library.extend(read(path)?.into_iter().filter(|manifest| manifest.object.is::<Xrd>()).collect())?;
    }
    for path in &options.schemas {
        crate::schema_files::add_documents(&mut library.schemas, path)?;
    }
    for function in library.functions.values_mut() {
        function.value.metadata.annotations.extend(options.function_annotations.iter().cloned());
    }
    Ok(library)
}

fn nothing_to_render(path: &Path, found: Option<&Manifest>) -> Diagnostic {
    let error = Diagnostic::error(format!("{} holds no composite to render", path.display()));
    let Some(found) = found else { return error.help(USAGE) };
    let what =
        if found.object.is::<Composition>() { "the Composition comes second" } else { "the composite comes first" };
    error.at(found, "kind").help(format!("{what}; {USAGE}"))
}

/// The objects of the first argument that can be rendered. A folder may hold much else.
fn roots(objects: &[Manifest], library: &Library) -> Result<Vec<Manifest>, Diagnostic> {
    let is_root = |object: &&Manifest| is_operation(object) || library.composes(&object.type_ref());
    let roots: Vec<Manifest> = objects.iter().filter(is_root).cloned().collect();
    let is_defined =
        |object: &&Manifest| library.xrd_for(&object.type_ref()).or(library.xrd_offering(&object.type_ref())).is_some();
    if roots.is_empty()
        && let Some(likeliest) = objects.iter().find(is_defined).or(objects.first())
    {
        let error = library.no_composition_for(&likeliest.type_ref()).at(likeliest, "kind");
        let is_misplaced = library.objects.iter().any(|other| is_root(&other));
        return Err(if is_misplaced { error.help(format!("the composite comes first; {USAGE}")) } else { error });
    }
    match roots.iter().find(|root| root.object.name().is_empty()) {
        Some(nameless) => Err(Diagnostic::error("metadata.name must be set to a string").at(nameless, "metadata.name")),
        None => Ok(roots),
    }
}

fn check_xrd(path: &Path, root: &Manifest, library: &Library) -> Result<(), Diagnostic> {
    let r#type = root.type_ref();
    if is_operation(root) || library.xrd_for(&r#type).is_some() {
        return Ok(());
    }
    let error = Diagnostic::error(format!("{} holds no XRD for {type}", path.display())).at(root, "kind");
    Err(error.help("give --xrd the definition whose spec.group and spec.names.kind are these"))
}

fn only_object(path: &Path) -> Result<Manifest, Diagnostic> {
    let [object] = <[_; 1]>::try_from(read(path)?).map_err(|all| {
        Diagnostic::error(format!("{} holds {} objects, and --watched-resource takes one", path.display(), all.len()))
    })?;
    Ok(object)
}

fn context(options: &Options) -> Result<Document, Diagnostic> {
    let mut context = Map::new();
    for (key, file) in &options.context_files {
        context.insert(key.clone(), manifest::read_value(Path::new(file))?);
    }
    for (key, text) in &options.context_values {
        let invalid = |error: manifest::Error| {
            Diagnostic::error(format!("the context value of {key:?} is not JSON or YAML: {}", error.message))
        };
        context.insert(key.clone(), manifest::parse_value(text).map_err(invalid)?);
    }
    Ok(Value::from(context).into())
}
