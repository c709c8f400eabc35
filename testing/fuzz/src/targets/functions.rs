//! Pipelines of built-in functions, and the replies of remote ones, followed through to the status.

use plumb_api::composition::PipelineStep;
use plumb_api::xrd::Scope;
use plumb_engine::backend::{self, Error, Get, List, Query, Reader, ResponseCache, Snapshot, Watch};
use plumb_engine::{Composite, Existing, FirstRun, KindFacts, Observed, PipelineHost, Rules, first_run};
use plumb_function::Document;
use plumb_function::pipeline::{self, StepResults};
use plumb_function::protocol::{Condition, Ready, Request, Resource, Response, Severity, State};
use plumb_object::json::{fields, items, text};
use plumb_object::{ObjectRef, TypeRef};
use plumb_status::{PreviousStatus, Report};
use prost::Message;
use serde_json::{Value, json};

use crate::{Outcome, block_on};

static RULES: Rules = Rules::new(Scope::Namespaced);

pub(super) fn patches(input: &[u8]) -> Outcome {
    let input: Value = serde_json::from_slice(input)?;
    compose(&FakeBackend(None), &json!([step("patch-and-transform", &input["input"])]), &input["spec"])
}

pub(super) fn selections(input: &[u8]) -> Outcome {
    let input: Value = serde_json::from_slice(input)?;
    let steps: Value = fields(&input).map(|(function, input)| step(function, input)).collect();
    compose(&FakeBackend(None), &steps, &spec())
}

pub(super) fn template(input: &[u8]) -> Outcome {
    let input = json!({"source": "Inline", "inline": {"template": str::from_utf8(input)?}});
    compose(&FakeBackend(None), &json!([step("go-templating", &input), step("auto-ready", &json!({}))]), &spec())
}

/// One pipeline of a template, whose value is then written in each way.
pub(super) fn template_call(input: &[u8]) -> Outcome {
    let start = "{{ with .observed.composite.resource.spec }}";
    let call = str::from_utf8(input)?;
    let template =
        format!("{start}{{{{ $v := {call} }}}}{{{{ $_ := print $v (toJson $v) (toYaml $v) }}}}{{{{ end }}}}");
    let input = json!({"source": "Inline", "inline": {"template": template}});
    let steps: [PipelineStep; 1] = [plumb_api::decode(&step("go-templating", &input))?];
    let observed = Observed::default().state(&composite(&spec()));
    block_on(pipeline::run(&PipelineHost::new(&FakeBackend(None)), &steps, observed, Document::default()))?.0?;
    Ok(())
}

/// A reply that is sound on the wire, and may hold anything.
pub(super) fn plan(input: &[u8]) -> Outcome {
    reply(&encode_reply(input)?)
}

pub(super) fn reply(input: &[u8]) -> Outcome {
    let response = Response::from_wire(input)?;
    assert_eq!(Response::decode(response.encode_to_vec().as_slice()).as_ref(), Ok(&response));
    compose(&FakeBackend(Some(response)), &json!([step("remote", &json!({}))]), &spec())
}

pub(super) fn encode_reply(input: &[u8]) -> Outcome<Vec<u8>> {
    let input: Value = serde_json::from_slice(input)?;
    let ready = |manifest: &Value| Resource { ready: Ready::True.into(), ..manifest.clone().into() };
    let condition = |written: &Value| Condition {
        r#type: text(&written["type"]).into(),
        status: written["status"].as_i64().unwrap_or_default() as i32,
        reason: text(&written["reason"]).into(),
        message: written["message"].as_str().map(Into::into),
        target: written["target"].as_i64().map(|target| target as i32),
    };
    let resources = fields(&input["resources"]).map(|(key, manifest)| (key.clone(), ready(manifest))).collect();
    let mut response = Response {
        desired: State { composite: input["composite"].clone().into(), resources },
        conditions: items(&input["conditions"]).iter().map(condition).collect(),
        output: input.get("output").cloned().map(Into::into),
        ..Response::default()
    };
    for warning in items(&input["warnings"]) {
        response.add_result(Severity::Warning, text(warning));
    }
    Ok(response.encode_to_vec())
}

fn step(function: &str, input: &Value) -> Value {
    json!({"step": function, "functionRef": {"name": format!("function-{function}")}, "input": input})
}

fn spec() -> Value {
    json!({"name": "shop", "size": 3, "ratio": 0.5, "none": null, "zones": ["b", "a"], "tags": {"tier": "web"}})
}

fn composite(spec: &Value) -> Composite<'static> {
    let metadata = json!({"name": "app", "namespace": "team", "uid": "app-uid", "generation": 2});
    Composite::new(json!({"apiVersion": "example.org/v1", "kind": "App", "metadata": metadata, "spec": spec}), &RULES)
}

/// Two runs: one that creates the children, and one that observes them.
fn compose(backend: &FakeBackend, steps: &Value, spec: &Value) -> Outcome {
    let steps: Vec<PipelineStep> = plumb_api::decode(steps)?;
    let composite = composite(spec);
    let context = Document::default();
    let mut observed = Observed::default();
    for _ in 0..2 {
        let host = PipelineHost::new(backend);
        let (output, results) = block_on(pipeline::run(&host, &steps, observed.state(&composite), context.clone()))?;
        let desired = output?.desired;
        drop(plumb_engine::operation::plan(desired.clone(), &results));

        // The engine gets the pipeline's output replayed, since a template may be random.
        let wanted = desired.resources.len();
        let conditions = results.conditions.clone();
        let answer = FakeBackend(Some(Response { desired, conditions, ..Response::default() }));
        let only = &steps[..steps.len().min(1)];
        let FirstRun { plan, report, .. } = block_on(first_run(&answer, only, &context, &composite, &mut observed))???;
        assert_eq!(plan.children.len() + plan.withheld.len() + plan.refusals.len(), wanted, "no child is lost");
        let recorded = plan.references();
        assert!(plan.children.iter().all(|child| recorded.contains(&&child.reference)));
        assert!(plan.refusals.is_empty() || plan.removals(&composite).is_empty(), "a fault justifies no deletion");
        check_status(&composite, &report, &results);
        observed.children = plan.children.into_iter().map(|child| Existing::new(child.manifest)).collect();
    }
    Ok(())
}

fn check_status(composite: &Composite<'_>, report: &Report, results: &StepResults) {
    let mut object = Value::clone(&composite.object);
    let merged = |object: &Value, now| {
        report.merge(PreviousStatus { object, owned: &object["status"], root_generation: true }, now)
    };
    object["status"] = merged(&object, "first");
    assert_eq!(merged(&object, "second"), object["status"], "nothing changed, so nothing is written");
    assert!(items(&object["status"]["conditions"]).iter().all(|condition| text(&condition["message"]).len() <= 8192));
    assert!(plumb_engine::events(results).all(|event| event.message.len() <= 2048));
}

/// Answers every call with one reply or, without one, by the built-in that the step names.
struct FakeBackend(Option<Response>);

impl Reader for FakeBackend {
    type Object = Snapshot;

    async fn call(&self, step: &PipelineStep, request: &Request, _: ResponseCache) -> backend::Result<Response> {
        if let Some(reply) = &self.0 {
            return Ok(reply.clone());
        }
        let builtin = plumb_builtins::all().iter().find(|builtin| builtin.name() == step.function_ref.name);
        let builtin =
            builtin.ok_or_else(|| Error::Failed("no such built-in".into()))?.clone().at(jiff::Timestamp::UNIX_EPOCH);
        let problems = builtin.check(step.input.as_deref());
        let response = builtin.function().run(request).await.map_err(|error| Error::Failed(error.to_string()))?;
        assert!(problems.iter().all(|problem| problem.latent) || response.fatal().is_some(), "{problems:?}");
        // That is what a built-in makes of a panic on its own thread.
        assert!(response.fatal().is_none_or(|fatal| !fatal.message.starts_with("the built-in did not finish")));
        Ok(response)
    }

    async fn kind(&self, r#type: &TypeRef) -> backend::Result<KindFacts> {
        Ok(KindFacts { namespaced: Some(r#type.kind != "Namespace"), has_status: true, composes: false })
    }

    async fn get(&self, reference: &ObjectRef, from: Get) -> backend::Result<Option<Snapshot>> {
        Ok((from == Get::CacheOrServer(Watch::Required)).then(|| required(&reference.r#type, "a", 2)))
    }

    async fn list(&self, query: Query<'_>, _: List) -> backend::Result<Vec<Snapshot>> {
        Ok(vec![required(query.r#type, "a", 2), required(query.r#type, "b", 1)])
    }

    async fn schema(&self, _: &TypeRef) -> backend::Result<Option<Document>> {
        Ok(None)
    }
}

fn required(r#type: &TypeRef, name: &str, rank: i64) -> Snapshot {
    let data = json!({"rank": rank, "region": {"name": name}});
    Snapshot::new(
        json!({"apiVersion": r#type.api_version, "kind": r#type.kind, "metadata": {"name": name}, "data": data}),
    )
}
