//! The CPU time and the allocations of each part of one run, by the number of children. `make microbench` runs it.

#![allow(clippy::unwrap_used, reason = "a panic is how a benchmark fails")]

use divan::{AllocProfiler, Bencher};
use plumb_api::composition::PipelineStep;
use plumb_api::xrd::Scope;
use plumb_engine::backend::{Get, List, Query, Reader, ResponseCache, Result, Snapshot};
use plumb_engine::{Composite, Existing, FirstRun, KindFacts, Observed, Rules, first_run};
use plumb_function::Document;
use plumb_function::protocol::{Request, Response, State};
use plumb_object::{ObjectRef, TypeRef};
use plumb_testkit::block_on;
use prost::Message;
use serde_json::{Value, json};

#[global_allocator]
static ALLOCATOR: AllocProfiler = AllocProfiler::system();

static RULES: Rules = Rules::new(Scope::Namespaced);
const CHILDREN: [usize; 3] = [10, 100, 1000];

fn main() {
    divan::main();
}

fn composite() -> Composite<'static> {
    let metadata = json!({"name": "app", "namespace": "team", "uid": "1", "generation": 1});
    Composite::new(
        json!({"apiVersion": "example.org/v1", "kind": "App", "metadata": metadata, "spec": {"size": 2}}),
        &RULES,
    )
}

fn widget() -> Value {
    let tags = Value::from_iter((0..8).map(|number| (format!("tag-{number}"), "value")));
    json!({"apiVersion": "parts.example.org/v1", "kind": "Widget", "spec": {"region": "north", "tags": tags}})
}

fn desired(children: usize) -> State {
    State {
        resources: (0..children).map(|index| (format!("part-{index}"), widget().into())).collect(),
        ..State::default()
    }
}

/// Knows every kind, holds no object, and answers each call with one desired state.
struct Fixed(State);

impl Reader for Fixed {
    type Object = Snapshot;

    async fn kind(&self, _: &TypeRef) -> Result<KindFacts> {
        Ok(KindFacts { namespaced: Some(true), has_status: true, composes: false })
    }

    async fn get(&self, _: &ObjectRef, _: Get) -> Result<Option<Snapshot>> {
        Ok(None)
    }

    async fn list(&self, _: Query<'_>, _: List) -> Result<Vec<Snapshot>> {
        Ok(Vec::new())
    }

    async fn schema(&self, _: &TypeRef) -> Result<Option<Document>> {
        Ok(None)
    }

    async fn call(&self, _: &PipelineStep, _: &Request, _: ResponseCache) -> Result<Response> {
        Ok(Response { desired: self.0.clone(), ..Response::default() })
    }
}

fn run_once(function: &Fixed, observed: &mut Observed) -> FirstRun {
    let steps = [plumb_api::decode(&json!({"step": "fixed", "functionRef": {"name": "fixed"}})).unwrap()];
    block_on(first_run(function, &steps, &Document::default(), &composite(), observed)).unwrap().unwrap()
}

/// The children of [`desired`], once they exist and are ready.
fn observed(children: usize) -> Observed {
    let existing =
        run_once(&Fixed(desired(children)), &mut Observed::default()).plan.children.into_iter().map(|mut child| {
            child.manifest["status"] = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            Existing::new(child.manifest)
        });
    Observed { children: existing.collect(), ..Observed::default() }
}

fn request(children: usize) -> Request {
    Request { observed: observed(children).state(&composite()), ..Request::default() }
}

/// The first call compiles the input, and is not timed.
fn run_builtin(bencher: Bencher<'_, '_>, name: &str, request: &Request, children: usize) {
    let function = plumb_builtins::named(&format!("crossplane-contrib/{name}")).unwrap().function();
    let run = || block_on(function.run(request)).unwrap();
    let response = run();
    assert_eq!((response.fatal(), response.desired.resources.len()), (None, children));
    bencher.bench_local(run);
}

#[divan::bench(args = CHILDREN)]
fn plan_and_judge(bencher: Bencher<'_, '_>, children: usize) {
    let function = Fixed(desired(children));
    let mut observed = observed(children);
    bencher.bench_local(|| run_once(&function, &mut observed));
}

#[divan::bench(args = CHILDREN)]
fn patch_and_transform(bencher: Bencher<'_, '_>, children: usize) {
    let format = json!({"type": "string", "string": {"type": "Format", "fmt": "%s-part"}});
    let patches = json!([
        {"fromFieldPath": "spec.size"},
        {"fromFieldPath": "metadata.name", "toFieldPath": "spec.label", "transforms": [format]},
    ]);
    let template = |index| json!({"name": format!("part-{index}"), "base": widget(), "patches": patches});
    let input = json!({"resources": Value::from_iter((0..children).map(template))});
    let request = Request { input: Some(input.into()), ..request(children) };
    run_builtin(bencher, "function-patch-and-transform", &request, children);
}

#[divan::bench(args = CHILDREN)]
fn go_templating(bencher: Bencher<'_, '_>, children: usize) {
    const TEMPLATE: &str = r#"{{ range $index := until CHILDREN }}
---
apiVersion: parts.example.org/v1
kind: Widget
metadata:
  annotations:
    {{ setResourceNameAnnotation (printf "part-%d" $index) }}
spec:
  size: {{ $.observed.composite.resource.spec.size }}
{{ end }}"#;
    let input =
        json!({"source": "Inline", "inline": {"template": TEMPLATE.replace("CHILDREN", &children.to_string())}});
    let request = Request { input: Some(input.into()), ..request(children) };
    run_builtin(bencher, "function-go-templating", &request, children);
}

#[divan::bench(args = CHILDREN)]
fn auto_ready(bencher: Bencher<'_, '_>, children: usize) {
    run_builtin(bencher, "function-auto-ready", &Request { desired: desired(children), ..request(children) }, children);
}

#[divan::bench(args = CHILDREN)]
fn encode_request(bencher: Bencher<'_, '_>, children: usize) {
    let request = request(children);
    bencher.bench_local(|| request.encode_to_vec());
}

#[divan::bench(args = CHILDREN)]
fn decode_response(bencher: Bencher<'_, '_>, children: usize) {
    let bytes = Response { desired: desired(children), ..Response::default() }.encode_to_vec();
    bencher.bench_local(|| Response::decode(bytes.as_slice()).unwrap());
}
