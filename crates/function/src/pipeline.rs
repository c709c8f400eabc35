//! Runs a pipeline's steps in turn, fetching what each requires.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use plumb_api::SecretRef;
use plumb_api::composition::{CredentialsSource, PipelineStep, RequiredResource};
use plumb_object::ObjectExt;

use crate::Document;
use crate::protocol::{
    Capability, Condition, CredentialData, Credentials, FunctionResult, Match, MatchLabels, Request, RequestMeta,
    Requirements, Resource, ResourceSelector, Resources, Response, Schema, SchemaSelector, SecretData, Severity, State,
};

/// How often one step may be called while its requirements keep changing.
const MAX_CALLS: usize = 6;
/// How many resources and schemas one response may require.
const MAX_REQUIREMENTS: usize = 10_000;
/// How many conditions the steps of one run may return. Merging them takes the square of their number.
pub const MAX_CONDITIONS: usize = 1000;

const CAPABILITIES: [Capability; 5] = [
    Capability::Capabilities,
    Capability::RequiredResources,
    Capability::Credentials,
    Capability::Conditions,
    Capability::RequiredSchemas,
];

/// What a pipeline calls functions and reads objects through: a cluster, or some files.
pub trait Host: Sync {
    /// Why the host could not answer.
    type Error: Display + Send;

    /// Calls the step's function.
    fn call(
        &self,
        step: &PipelineStep,
        request: &Request,
    ) -> impl Future<Output = Result<Response, Self::Error>> + Send;

    /// The data of a Secret, if it exists.
    fn secret(&self, secret: &SecretRef) -> impl Future<Output = Result<Option<SecretData>, Self::Error>> + Send;

    /// The objects that match, ordered by namespace and name.
    fn resources(&self, selector: &ResourceSelector)
    -> impl Future<Output = Result<Vec<Document>, Self::Error>> + Send;

    /// The OpenAPI schema of a kind, if it is known.
    fn schema(&self, selector: &SchemaSelector) -> impl Future<Output = Result<Option<Document>, Self::Error>> + Send;
}

/// What the steps said besides their desired state. A run that fails has this too.
#[derive(Clone, Debug, Default)]
pub struct StepResults {
    /// The results that were not fatal, each with the name of its step.
    pub results: Vec<(String, FunctionResult)>,
    /// The conditions, in the order they were returned.
    pub conditions: Vec<Condition>,
    /// The outputs, each with the name of its step. Only Operations keep them.
    pub outputs: Vec<(String, Document)>,
    /// The shortest TTL above zero.
    pub ttl: Option<Duration>,
}

/// What the last step returned.
#[derive(Clone, Debug)]
pub struct Output {
    /// Everything that should exist.
    pub desired: State,
    /// The context.
    pub context: Option<Document>,
}

/// Why a run ended early.
#[derive(Debug, thiserror::Error)]
#[error("pipeline step {step:?}: {cause}")]
pub struct StepError<E> {
    /// The step's name.
    pub step: String,
    /// What went wrong in it.
    pub cause: Cause<E>,
}

/// What can go wrong in a step.
#[derive(Debug, thiserror::Error)]
pub enum Cause<E> {
    /// The function could not be called.
    #[error("{0}")]
    Call(E),
    /// The function returned a fatal result.
    #[error("fatal result: {0}")]
    Fatal(String),
    /// A credential or requirement, described first, could not be read.
    #[error("cannot read {0}: {1}")]
    Read(String, E),
    /// A credential's Secret does not exist.
    #[error("credential {:?} needs Secret {}/{}, which does not exist", .0, .1.namespace, .1.name)]
    MissingSecret(String, SecretRef),
    /// The function kept asking for something else.
    #[error("its requirements were still changing after {MAX_CALLS} calls")]
    Unsettled,
    /// The function asked for too many resources and schemas.
    #[error("it has more than {MAX_REQUIREMENTS} requirements")]
    TooManyRequirements,
    /// The steps returned too many conditions.
    #[error("the pipeline returns more than {MAX_CONDITIONS} conditions")]
    TooManyConditions,
}

/// Runs every step on `observed`, starting from `context`.
pub async fn run<H: Host>(
    host: &H,
    steps: &[PipelineStep],
    observed: State,
    context: Document,
) -> (Result<Output, StepError<H::Error>>, StepResults) {
    let meta = RequestMeta { tag: String::new(), capabilities: CAPABILITIES.map(i32::from).into() };
    let mut request = Request { meta, observed, context: Some(context), ..Request::default() };
    let mut results = StepResults::default();
    for step in steps {
        if let Err(cause) = run_step(host, step, &mut request, &mut results).await {
            return (Err(StepError { step: step.step.clone(), cause }), results);
        }
    }
    (Ok(Output { desired: request.desired, context: request.context }), results)
}

/// Leaves `request` holding the desired state and context for the next step.
async fn run_step<H: Host>(
    host: &H,
    step: &PipelineStep,
    request: &mut Request,
    results: &mut StepResults,
) -> Result<(), Cause<H::Error>> {
    request.input = step.input.clone().map(Document::from);
    request.credentials = credentials(host, step).await?;
    let response = call_until_settled(host, step, request).await?;

    if let Some(ttl) = response.ttl() {
        results.ttl = Some(results.ttl.map_or(ttl, |shortest| shortest.min(ttl)));
    }
    if results.conditions.len() + response.conditions.len() > MAX_CONDITIONS {
        return Err(Cause::TooManyConditions);
    }
    results.conditions.extend(response.conditions);
    for result in response.results {
        if result.severity() == Severity::Fatal {
            return Err(Cause::Fatal(result.message));
        }
        results.results.push((step.step.clone(), result));
    }
    if let Some(output) = response.output {
        results.outputs.push((step.step.clone(), output));
    }
    request.desired = response.desired;
    request.context = response.context;
    Ok(())
}

async fn call_until_settled<H: Host>(
    host: &H,
    step: &PipelineStep,
    request: &mut Request,
) -> Result<Response, Cause<H::Error>> {
    let mut asked = Requirements::default();
    for _ in 0..MAX_CALLS {
        fetch_requirements(host, with_declared(step, asked.clone()), request).await?;
        let response = host.call(step, request).await.map_err(Cause::Call)?;
        if response.fatal().is_some() || response.requirements == asked {
            return Ok(response);
        }
        asked = response.requirements;
        request.context = response.context;
    }
    Err(Cause::Unsettled)
}

/// Adds what the Composition requires on the step's behalf. The function's own requirement wins a shared name.
fn with_declared(step: &PipelineStep, mut asked: Requirements) -> Requirements {
    let Some(declared) = &step.requirements else { return asked };
    for resource in &declared.required_resources {
        asked.resources.entry(resource.requirement_name.clone()).or_insert_with(|| selector(resource));
    }
    for schema in &declared.required_schemas {
        let selector = SchemaSelector { api_version: schema.api_version.clone(), kind: schema.kind.clone() };
        asked.schemas.entry(schema.requirement_name.clone()).or_insert(selector);
    }
    asked
}

fn selector(declared: &RequiredResource) -> ResourceSelector {
    let by_labels = || Match::Labels(MatchLabels { labels: declared.match_labels.clone() });
    ResourceSelector {
        api_version: declared.api_version.clone(),
        kind: declared.kind.clone(),
        matching: Some(declared.name.clone().map_or_else(by_labels, Match::Name)),
        namespace: declared.namespace.clone(),
    }
}

async fn fetch_requirements<H: Host>(
    host: &H,
    wanted: Requirements,
    request: &mut Request,
) -> Result<(), Cause<H::Error>> {
    if wanted.resources.len() + wanted.extra_resources.len() + wanted.schemas.len() > MAX_REQUIREMENTS {
        return Err(Cause::TooManyRequirements);
    }
    request.required_resources = fetch(host, wanted.resources).await?;
    request.extra_resources = fetch(host, wanted.extra_resources).await?;
    request.required_schemas.clear();
    for (name, selector) in wanted.schemas {
        let found = host.schema(&selector).await;
        let openapi_v3 = found.map_err(|error| Cause::Read(format!("required schema {name:?}"), error))?;
        request.required_schemas.insert(name, Schema { openapi_v3 });
    }
    Ok(())
}

async fn fetch<H: Host>(
    host: &H,
    selectors: BTreeMap<String, ResourceSelector>,
) -> Result<BTreeMap<String, Resources>, Cause<H::Error>> {
    let mut fetched = BTreeMap::new();
    for (name, selector) in selectors {
        let found = host.resources(&selector).await;
        let mut items = found.map_err(|error| Cause::Read(format!("required resource {name:?}"), error))?;
        // Crossplane's order, in which team-a/x comes before team/x. Functions pick by position.
        items.sort_by_cached_key(|item| format!("{}/{}", item.namespace().unwrap_or_default(), item.name()));
        fetched.insert(name, Resources { items: items.into_iter().map(Resource::from).collect() });
    }
    Ok(fetched)
}

async fn credentials<H: Host>(host: &H, step: &PipelineStep) -> Result<BTreeMap<String, Credentials>, Cause<H::Error>> {
    let mut credentials = BTreeMap::new();
    for credential in step.credentials.iter().filter(|credential| credential.source == CredentialsSource::Secret) {
        let Some(secret) = &credential.secret_ref else { continue };
        let name = &credential.name;
        let found = host.secret(secret).await.map_err(|error| Cause::Read(format!("credential {name:?}"), error))?;
        let data = found.ok_or_else(|| Cause::MissingSecret(name.clone(), secret.clone()))?;
        credentials.insert(name.clone(), Credentials { credential_data: CredentialData { data } });
    }
    Ok(credentials)
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use serde_json::{Value, json};

    use super::*;

    /// Every requirement matches one object, which carries the kind that was asked for.
    struct Scripted<F>(F, Mutex<Vec<Request>>);

    impl<F: Fn(&str, usize, &mut Response) + Sync> Host for Scripted<F> {
        type Error = String;

        async fn call(&self, step: &PipelineStep, request: &Request) -> Result<Response, String> {
            let (mut requests, mut response) = (self.1.lock(), Response::to(request));
            self.0(&step.step, requests.len(), &mut response);
            requests.push(request.clone());
            Ok(response)
        }

        async fn secret(&self, _: &SecretRef) -> Result<Option<SecretData>, String> {
            Ok(None)
        }

        async fn resources(&self, selector: &ResourceSelector) -> Result<Vec<Document>, String> {
            Ok(vec![json!({"kind": selector.kind}).into()])
        }

        async fn schema(&self, _: &SchemaSelector) -> Result<Option<Document>, String> {
            Ok(None)
        }
    }

    fn step(name: &str, mut more: Value) -> PipelineStep {
        more["step"] = json!(name);
        more["functionRef"] = json!({"name": "f"});
        serde_json::from_value(more).unwrap()
    }

    fn require(response: &mut Response, name: &str, kind: &str) {
        let selector = ResourceSelector { kind: kind.into(), ..ResourceSelector::default() };
        response.requirements.resources.insert(name.into(), selector);
    }

    async fn play(
        steps: &[PipelineStep],
        script: impl Fn(&str, usize, &mut Response) + Sync,
    ) -> (Result<Output, String>, StepResults, Vec<Request>) {
        let host = Scripted(script, Mutex::default());
        let (output, results) = run(&host, steps, State::default(), Document::default()).await;
        (output.map_err(|error| error.to_string()), results, host.1.into_inner())
    }

    #[tokio::test]
    async fn requirements_are_answered_beside_declared_ones_and_do_not_leak_into_the_next_step() {
        let declared =
            json!({"requiredResources": [{"requirementName": "d", "apiVersion": "v1", "kind": "D", "name": "x"}]});
        let steps = [step("one", json!({"requirements": declared})), step("two", json!({}))];
        let (output, _, requests) = play(&steps, |step, _, response| {
            if step == "one" {
                require(response, "a", "A");
                response.desired.resources.insert("child".into(), Resource::default());
            }
        })
        .await;
        let supplied: Vec<Vec<&String>> = requests.iter().map(|r| r.required_resources.keys().collect()).collect();
        assert_eq!(supplied, [vec!["d"], vec!["a", "d"], vec![]]);
        assert!(requests[1].desired.resources.is_empty(), "desired state is not fed back within a step");
        assert_eq!(output.unwrap().desired.resources.len(), 1);
    }

    #[tokio::test]
    async fn requirements_that_never_settle_end_the_run() {
        let (output, _, requests) =
            play(&[step("one", json!({}))], |_, call, response| require(response, "a", &call.to_string())).await;
        assert_eq!(output.unwrap_err(), r#"pipeline step "one": its requirements were still changing after 6 calls"#);
        assert_eq!(requests.len(), MAX_CALLS);
    }

    #[tokio::test]
    async fn a_fatal_result_stops_the_run_and_keeps_what_was_said_before() {
        let (output, results, requests) = play(&[step("one", json!({})), step("two", json!({}))], |_, _, response| {
            response.add_result(Severity::Warning, "careful");
            response.add_result(Severity::Fatal, "no");
        })
        .await;
        assert_eq!(output.unwrap_err(), r#"pipeline step "one": fatal result: no"#);
        assert_eq!((results.results.len(), requests.len()), (1, 1));
    }

    #[tokio::test]
    async fn the_shortest_ttl_above_zero_counts() {
        let steps = ["0", "7", "600"].map(|name| step(name, json!({})));
        let script = |step: &str, _, response: &mut Response| {
            response.meta.ttl = Some(Duration::from_secs(step.parse().unwrap()).into());
        };
        assert_eq!(play(&steps, script).await.1.ttl, Some(Duration::from_secs(7)));
    }

    #[tokio::test]
    async fn calls_requirements_and_conditions_end_just_at_their_limits() {
        let steps = [step("one", json!({}))];
        for excess in [0, 1] {
            let calls =
                play(&steps, |_, call, response| require(response, "a", &call.min(MAX_CALLS - 2 + excess).to_string()));
            let requirements = play(&steps, |_, _, response| {
                (0..MAX_REQUIREMENTS + excess).for_each(|n| require(response, &n.to_string(), "A"))
            });
            let conditions = play(&steps, |_, _, response| {
                response.conditions = vec![Condition::default(); MAX_CONDITIONS + excess]
            });
            let outcomes = [calls.await, requirements.await, conditions.await];
            for ((output, results, _), words) in outcomes.into_iter().zip(["6 calls", "10000 req", "1000 conditions"]) {
                assert_eq!(output.err().map(|error| error.contains(words)), (excess == 1).then_some(true), "{words}");
                assert!(results.conditions.len() <= MAX_CONDITIONS);
            }
        }
    }
}
