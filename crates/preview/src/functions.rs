//! Reaches the cluster's functions from outside it.

mod forward;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use plumb_api::composition::PipelineStep;
use plumb_api::names::label;
use plumb_api::package::{self, FunctionRevision};
use plumb_api::{SecretRef, decode};
use plumb_builtins::{Serving, StepServing, lack_in};
use plumb_client::Selector;
use plumb_function::Function;
use plumb_function::protocol::{Request, Response};
use plumb_function::remote::{Endpoint, Remotes, Settings, Tunnel};
use plumb_object::{ObjectRef, TypeRef};

use self::forward::{Forward, Service};
use crate::memo::Memo;
use crate::view::ClusterView;

/// Where Crossplane keeps the certificate that it calls functions with, in their namespace.
const CLIENT_SECRET: &str = "crossplane-tls-client";

/// How to call functions that are not built in.
#[derive(Clone, Debug)]
pub struct FunctionOptions {
    /// Where some Functions listen without TLS, by name, in place of what the cluster says.
    pub endpoints: BTreeMap<String, String>,
    /// A folder with `tls.crt`, `tls.key` and `ca.crt`.
    pub certificates: Option<PathBuf>,
    /// How long one call may take.
    pub deadline: Duration,
}

pub(crate) struct Functions {
    options: FunctionOptions,
    /// The Function that its built-in serves as far as it can, whatever else would.
    built_in: Option<String>,
    remotes: Remotes,
    servings: Memo<String, Result<Serving, String>>,
    connections: Memo<String, Result<Arc<dyn Function>, String>>,
    /// By Function, the steps that have gone to its package in place of its built-in, each with the reason.
    package_steps: Mutex<BTreeMap<String, BTreeSet<String>>>,
    /// They last until the plan is done.
    forwards: Mutex<Vec<Forward>>,
}

impl Functions {
    pub(crate) fn new(options: FunctionOptions) -> Self {
        let settings =
            Settings { certificates: options.certificates.clone(), deadline: options.deadline, max_cache_ttl: None };
        Self {
            remotes: Remotes::new(settings, &mut Default::default()),
            options,
            built_in: None,
            servings: Memo::default(),
            connections: Memo::default(),
            package_steps: Mutex::default(),
            forwards: Mutex::default(),
        }
    }

    pub(crate) fn with_built_in(self, function: Option<&str>) -> Self {
        Self { built_in: function.map(str::to_owned), ..self }
    }

    /// Calls whatever serves a step.
    pub(crate) async fn call(
        &self,
        step: &PipelineStep,
        request: &Request,
        view: &ClusterView<'_>,
    ) -> Result<Response, String> {
        let name = &step.function_ref.name;
        let hint = |error| format!("Function {name:?} {error:#}; to run it yourself, pass --endpoint {name}=HOST:PORT");
        let failed = |error| format!("function {name:?}: {error}");
        let package_for = |lack: &str, endpoint: Option<Endpoint>| {
            self.package_steps.lock().entry(name.clone()).or_default().insert(format!("step {:?}: {lack}", step.step));
            endpoint.ok_or_else(|| hint(anyhow!("would start its package for this step ({lack})")))
        };
        let serving = self.servings.get(name.clone(), async { self.serving(name, view).await.map_err(hint) }).await?;
        let endpoint = match serving.for_step(step.input.as_ref()) {
            StepServing::Builtin(builtin) => return builtin.function().run(request).await.map_err(failed),
            StepServing::BuiltinFirst { builtin, package } => {
                let response = builtin.function().run(request).await.map_err(failed)?;
                let Some(lack) = lack_in(&response) else { return Ok(response) };
                package_for(lack, package)?
            }
            StepServing::Remote(endpoint) => endpoint,
            StepServing::Package { lack, endpoint } => package_for(&lack.to_string(), endpoint)?,
        };
        let connect = async { self.connect(endpoint, view).await.context("cannot be reached").map_err(hint) };
        self.connections.get(name.clone(), connect).await?.run(request).await.map_err(failed)
    }

    pub(crate) fn package_steps(&self) -> BTreeMap<String, BTreeSet<String>> {
        self.package_steps.lock().clone()
    }

    async fn serving(&self, name: &str, view: &ClusterView<'_>) -> Result<Serving> {
        let is_built_in = self.built_in.as_deref() == Some(name);
        let given = self.options.endpoints.get(name).cloned();
        let given = given.map(|target| Endpoint { name: name.into(), package: String::new(), target, insecure: true });
        if let Some(endpoint) = given.clone().filter(|_| !is_built_in) {
            return Ok(Serving::Remote(endpoint));
        }
        let reference = ObjectRef { r#type: TypeRef::of::<package::Function>(), namespace: None, name: name.into() };
        let function = view.get(&reference).await.context("cannot be looked up")?.context("does not exist")?;
        let mut function: package::Function = decode(&function).context("cannot be read")?;
        // What runs now says nothing of another version that the files ask for.
        let stored = view.stored(&reference).await?;
        let is_same_package = stored.is_some_and(|stored| stored["spec"]["package"] == *function.spec.package);
        let active = if is_same_package { active_revision(name, view).await? } else { None };
        if !is_same_package {
            function.status = package::PackageStatus::default();
            function.metadata.annotations.remove(plumb_api::names::annotation::RUNS_AS_PACKAGE);
        }
        let serving = Serving::of(&function, active.as_ref(), &[]);
        if !is_built_in {
            return serving.map_err(|why| anyhow!(why));
        }
        let running = match serving {
            Ok(Serving::Remote(endpoint)) => Some(endpoint),
            _ => None,
        };
        let builtin = plumb_builtins::named(&function.spec.package).context("has no built-in")?;
        Ok(Serving::BuiltinFirst { builtin, package: given.or(running) })
    }

    /// A Service's name means nothing outside the cluster, so calls to one go through the API server.
    async fn connect(&self, endpoint: Endpoint, view: &ClusterView<'_>) -> Result<Arc<dyn Function>> {
        if self.options.endpoints.contains_key(&endpoint.name) {
            return Ok(self.remotes.get(endpoint));
        }
        let Some(service) = Service::behind(&endpoint.target, view).await? else {
            return Ok(self.remotes.get(endpoint));
        };
        let mut certificates = None;
        if self.options.certificates.is_none() && !endpoint.insecure {
            let secret = SecretRef { name: CLIENT_SECRET.into(), namespace: service.namespace.clone() };
            let missing =
                || format!("there is no Secret {}/{CLIENT_SECRET}: pass --tls-client-certs-dir", secret.namespace);
            let found = view.get(&ObjectRef::from(&secret)).await?.with_context(missing)?;
            certificates = Some(plumb_engine::secret_data(&found));
        }
        let forward = service.forward(view).await?;
        let remote = self.remotes.through(endpoint, Tunnel { address: forward.address, certificates });
        self.forwards.lock().push(forward);
        Ok(remote)
    }
}

async fn active_revision(function: &str, view: &ClusterView<'_>) -> Result<Option<FunctionRevision>> {
    let own = Selector::label(label::PACKAGE, function);
    let revisions = view.list(&TypeRef::of::<FunctionRevision>(), &own).await.context("cannot be looked up")?;
    let revisions = revisions.iter().filter_map(|revision| decode::<FunctionRevision>(revision).ok());
    let active = revisions.filter(|revision| revision.spec.desired_state == package::DesiredState::Active);
    Ok(active.max_by_key(|revision| revision.spec.revision))
}
