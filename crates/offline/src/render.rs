//! One run of a pipeline on files, shown as `crossplane render` shows it.

mod composite;
mod explain;
mod inputs;
mod notes;
mod observed;
mod operation;

use std::path::PathBuf;

use plumb_function::Document;
use plumb_object::redact::Redactor;
use plumb_status::Event;
use serde_json::{Map, Value, json};

use self::inputs::Inputs;
use crate::memory::{MemoryBackend, Objects};
use crate::pipeline::{StepOverrides, StepResponse};
use crate::{Diagnostic, Functions};

const API_VERSION: &str = "render.crossplane.io/v1beta1";

/// What to render, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Holds the composites or Operations to render.
    pub objects: PathBuf,
    /// Hold Compositions, Functions and XRDs. Their other objects can be required.
    pub definitions: Vec<PathBuf>,
    /// Holds the composite's XRD.
    pub xrd: Option<PathBuf>,
    /// Hold the children that exist.
    pub observed: Vec<PathBuf>,
    /// Hold what functions may require, and Secrets.
    pub required: Vec<PathBuf>,
    /// Hold OpenAPI documents.
    pub schemas: Vec<PathBuf>,
    /// Holds the object whose change starts an Operation.
    pub watched: Option<PathBuf>,
    /// Keys of the first step's context, with files that hold their values.
    pub context_files: Vec<(String, String)>,
    /// Keys of that context, with their values as YAML. They override the files.
    pub context_values: Vec<(String, String)>,
    /// Annotations for every Function.
    pub function_annotations: Vec<(String, String)>,
    /// What to show besides the status and the children.
    pub include: Include,
    /// Whether children that are composites are rendered in turn.
    pub recursive: bool,
    /// Whether to say what each step did.
    pub explain: bool,
}

/// The optional parts of the output.
#[derive(Clone, Copy, Debug, Default)]
pub struct Include {
    /// The composite's or Operation's own spec and metadata.
    pub whole_object: bool,
    /// Events, as objects of kind Result.
    pub results: bool,
    /// The last step's context, as an object of kind Context.
    pub context: bool,
    /// Children that wait for their dependencies.
    pub withheld: bool,
}

impl Options {
    /// Every file and folder that is read.
    pub fn paths(&self) -> Vec<PathBuf> {
        let mut paths = vec![self.objects.clone()];
        for list in [&self.definitions, &self.observed, &self.required, &self.schemas] {
            paths.extend_from_slice(list);
        }
        paths.extend(self.xrd.clone());
        paths.extend(self.watched.clone());
        paths.extend(self.context_files.iter().map(|(_, file)| PathBuf::from(file)));
        paths
    }
}

/// All that came of rendering. It has failed if any diagnostic is an error.
#[derive(Clone, Debug, Default)]
pub struct Rendering {
    /// Each composite or Operation, followed by its children, its results and its context.
    pub documents: Vec<Value>,
    /// What each step did, if that was asked for. It is safe for a terminal.
    pub explanation: String,
    /// What went wrong, and what a cluster would do that the documents do not show.
    pub diagnostics: Vec<Diagnostic>,
}

impl Rendering {
    /// The documents as a YAML stream.
    pub fn to_yaml(&self) -> String {
        self.documents.iter().flat_map(|document| ["---\n".into(), plumb_api::yaml::to_string(document)]).collect()
    }
}

/// Renders every composite and Operation, and stops at the first that cannot be.
pub async fn render(options: &Options, functions: &Functions) -> Rendering {
    let mut rendering = Rendering::default();
    if let Err(error) = render_into(&mut rendering, options, functions).await {
        rendering.documents.clear();
        rendering.diagnostics.push(error);
    }
    rendering
}

async fn render_into(rendering: &mut Rendering, options: &Options, functions: &Functions) -> Result<(), Diagnostic> {
    let inputs = Inputs::load(options)?;
    let mut unassigned = observed::Unassigned::new(&inputs.observed)?;
    let objects = Objects::as_given(inputs.store.clone());
    let mut renderer = Renderer { options, inputs: &inputs, objects, functions, rendering, trailing: Vec::new() };
    for root in &inputs.roots {
        if crate::operation::is_operation(root) {
            renderer.operation(root).await?;
        } else {
            renderer.tree(root, &mut unassigned).await?;
        }
        renderer.rendering.documents.append(&mut renderer.trailing);
    }
    unassigned.refuse_leftovers()
}

struct Renderer<'a> {
    options: &'a Options,
    inputs: &'a Inputs,
    /// What functions may require.
    objects: Objects,
    functions: &'a Functions,
    rendering: &'a mut Rendering,
    /// The results and contexts that follow the children of the object that is being rendered.
    trailing: Vec<Value>,
}

impl Renderer<'_> {
    /// A backend on what the files hold, for one run of a pipeline for `object`.
    fn backend(&mut self, object: Document) -> MemoryBackend<'_> {
        static NO_OVERRIDES: StepOverrides = StepOverrides::new();
        MemoryBackend::new(&self.inputs.library, self.functions, &NO_OVERRIDES, &mut self.objects, object)
    }

    /// Says what each step did, if that was asked for. `name` is that of the object that the pipeline ran for.
    fn explain(&mut self, name: &str, responses: &[StepResponse]) {
        if self.options.explain {
            let secrets = Redactor::strict();
            for object in self.objects.store().all() {
                secrets.learn_from(object);
            }
            self.rendering.explanation += &explain::steps(name, &self.inputs.context, responses, &secrets);
        }
    }

    /// Adds the events and the context to the output, as far as they were asked for.
    ///
    /// Warnings are shown even when results are not asked for, because they often say why a child is missing.
    fn add_results(&mut self, name: &str, events: Vec<Event>, context: Option<Document>) {
        let Include { results, context: wants_context, .. } = self.options.include;
        for Event { warning, reason, message } in events {
            if results {
                let severity = if warning { "Warning" } else { "Normal" };
                self.trailing.push(json!({
                    "apiVersion": API_VERSION, "kind": "Result", "severity": severity, "reason": reason, "message": message,
                }));
            } else if warning {
                self.rendering.diagnostics.push(Diagnostic::warning(format!("{name}: {message}")));
            }
        }
        if wants_context && let Some(context) = context {
            self.trailing.push(json!({"apiVersion": API_VERSION, "kind": "Context", "fields": *context}));
        }
    }
}

/// The part of an object that says which one it is.
fn header(object: &Value) -> Value {
    let mut metadata = Map::new();
    for field in ["name", "namespace"] {
        if let Some(value) = object["metadata"].get(field) {
            metadata.insert(field.to_owned(), value.clone());
        }
    }
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata})
}
