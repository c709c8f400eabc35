//! One attempt of an Operation: the pipeline, and then the applies.

use plumb_api::SecretRef;
use plumb_api::composition::PipelineStep;
use plumb_api::names::manager;
use plumb_api::operation::Operation;
use plumb_compose::Reference;
use plumb_compose::operation::{self, Apply};
use plumb_function::Document;
use plumb_function::pipeline::{self, Cause, Host, StepError};
use plumb_function::protocol::{Request, ResourceSelector, Response, SchemaSelector, SecretData, State};
use plumb_runtime::{Halt, Pass};
use plumb_status::Report;

use crate::Context;
use crate::composite::ClusterHost;
use crate::functions::{Capability, Functions, Server};

/// Returns the attempt's report. One that halts does not count.
pub(super) async fn make(context: &Context, pass: &Pass, operation: &Operation) -> Result<Report, Halt> {
    confirm(pass, operation).await?;
    let functions = &context.functions;
    let host = OperationHost { pass, functions, cluster: ClusterHost::new(pass, functions) };
    let (output, remarks) = pipeline::run(&host, &operation.spec.pipeline, State::default(), Document::default()).await;
    let planned = match output {
        Err(StepError { cause: Cause::Call(Halt::Superseded), .. }) => return Err(Halt::Superseded),
        Err(error) => Err(error.to_string()),
        Ok(output) => operation::plan(output.desired, &remarks),
    };
    operation::events(&remarks).for_each(|event| pass.record(event));

    let mut applied = Vec::new();
    let error = match planned {
        Ok(applies) => {
            match pass.to_the_end("its resources to be applied", apply_all(pass, applies, &mut applied)).await {
                Ok(()) => None,
                Err(Halt::Failed(why)) => Some(why),
                Err(superseded) => return Err(superseded),
            }
        }
        Err(why) => Some(why),
    };
    Ok(operation::judge(operation, &remarks, &applied, error.as_deref()))
}

/// Just after a change of leader, the cache may not have heard that the Operation has finished.
async fn confirm(pass: &Pass, operation: &Operation) -> Result<(), Halt> {
    let live = pass.cluster().api_of::<Operation>().await?.get(pass.subject().key()).await?;
    let live = live.map(|live| live.view::<Operation>()).transpose()?;
    if live.as_deref() == Some(operation) { Ok(()) } else { Err(Halt::Superseded) }
}

/// Once it is deleted its replacement may start, whose values it must not overwrite.
async fn confirm_wanted(pass: &Pass) -> Result<(), Halt> {
    let subject = pass.subject();
    let live = pass.cluster().api_of::<Operation>().await?.get(subject.key()).await?;
    live.filter(|live| live.uid() == subject.uid() && !live.is_deleting()).map(drop).ok_or(Halt::Superseded)
}

/// In order, and no further than the first that fails.
async fn apply_all(pass: &Pass, applies: Vec<Apply>, applied: &mut Vec<Reference>) -> Result<(), Halt> {
    let manager = format!("{}/{}", manager::OPERATION_PREFIX, pass.subject().uid());
    for planned in applies {
        let refused =
            |halt: Halt| halt.while_trying_to(format_args!("apply resource {:?} ({})", planned.key, planned.reference));
        applied.push(apply(pass, &manager, &planned).await.map_err(refused)?);
    }
    Ok(())
}

async fn apply(pass: &Pass, manager: &str, Apply { reference, manifest, .. }: &Apply) -> Result<Reference, Halt> {
    let api = pass.cluster().api(&reference.r#type).await?;
    let key = api.key(reference.namespace.as_deref(), &reference.name);
    if api.is_namespaced() && key.namespace().is_none() {
        return Err(Halt::Failed("it has no metadata.namespace".into()));
    }
    // Each Operation is a new field manager, so even an apply that alters nothing would make a new version. A
    // WatchOperation that applies to what it watches would then never stop.
    let is_needed = match api.get(&key).await? {
        Some(live) => api.would_alter(manager, manifest, &live).await,
        None => true,
    };
    if is_needed {
        confirm_wanted(pass).await?;
        api.apply(manager, manifest).await?;
    }
    Ok(Reference { namespace: key.namespace().map(str::to_owned), ..reference.clone() })
}

/// The cluster as a composite's pipeline sees it, with other rules for calls.
struct OperationHost<'a> {
    pass: &'a Pass,
    functions: &'a Functions,
    cluster: ClusterHost<'a>,
}

impl Host for OperationHost<'_> {
    type Error = Halt;

    async fn call(&self, step: &PipelineStep, request: &Request) -> Result<Response, Halt> {
        let name = &step.function_ref.name;
        let server = self.functions.capable_of(Capability::Operation, self.pass, name).await?;
        let answer = match server.map_err(|unserved| Halt::Failed(unserved.to_string()))? {
            Server::Builtin(builtin) => builtin.function().run(request).await,
            Server::Remote(remote) => {
                self.pass.patiently(|| format!("pipeline step {:?}", step.step), remote.run_afresh(request)).await?
            }
        };
        answer.map_err(|error| Halt::Failed(format!("function {name:?}: {error}")))
    }

    async fn secret(&self, secret: &SecretRef) -> Result<Option<SecretData>, Halt> {
        self.cluster.secret(secret).await
    }

    async fn resources(&self, selector: &ResourceSelector) -> Result<Vec<Document>, Halt> {
        self.cluster.resources(selector).await
    }

    async fn schema(&self, selector: &SchemaSelector) -> Result<Option<Document>, Halt> {
        self.cluster.schema(selector).await
    }
}
