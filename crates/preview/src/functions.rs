//! Reaches the cluster's functions from outside it.

mod forward;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use plumb_api::names::label;
use plumb_api::package::{self, FunctionRevision};
use plumb_api::{SecretRef, decode};
use plumb_builtins::Serving;
use plumb_client::Selector;
use plumb_function::Function;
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
    /// The Function that its built-in serves, whatever else would.
    built_in: Option<String>,
    remotes: Remotes,
    found: Memo<String, Result<Arc<dyn Function>, String>>,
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
            found: Memo::default(),
            forwards: Mutex::default(),
        }
    }

    pub(crate) fn with_built_in(self, function: Option<&str>) -> Self {
        Self { built_in: function.map(str::to_owned), ..self }
    }

    pub(crate) async fn get(&self, name: &str, view: &ClusterView<'_>) -> Result<Arc<dyn Function>, String> {
        let hint = |error| format!("Function {name:?} {error:#}; to run it yourself, pass --endpoint {name}=HOST:PORT");
        self.found.get(name.to_owned(), async { self.find(name, view).await.map_err(hint) }).await
    }

    async fn find(&self, name: &str, view: &ClusterView<'_>) -> Result<Arc<dyn Function>> {
        let is_built_in = self.built_in.as_deref() == Some(name);
        if let Some(target) = self.options.endpoints.get(name).filter(|_| !is_built_in).cloned() {
            return Ok(self.remotes.get(Endpoint {
                name: name.into(),
                package: String::new(),
                target,
                insecure: true,
            }));
        }
        let reference = ObjectRef { r#type: TypeRef::of::<package::Function>(), namespace: None, name: name.into() };
        let function = view.get(&reference).await.context("cannot be looked up")?.context("does not exist")?;
        let mut function: package::Function = decode(&function).context("cannot be read")?;
        if is_built_in {
            return Ok(plumb_builtins::named(&function.spec.package).context("has no built-in")?.function());
        }
        // What runs now says nothing of another version that the files ask for.
        let stored = view.stored(&reference).await?;
        let is_same_package = stored.is_some_and(|stored| stored["spec"]["package"] == *function.spec.package);
        let active = if is_same_package { active_revision(name, view).await? } else { None };
        if !is_same_package {
            function.status = package::PackageStatus::default();
            function.metadata.annotations.remove(plumb_api::names::annotation::RUNS_AS_PACKAGE);
        }
        match Serving::of(&function, active.as_ref(), &[]).map_err(|why| anyhow!(why))? {
            Serving::Builtin(builtin) => Ok(builtin.function()),
            Serving::Remote(endpoint) => self.connect(endpoint, view).await.context("cannot be reached"),
        }
    }

    /// A Service's name means nothing outside the cluster, so calls to one go through the API server.
    async fn connect(&self, endpoint: Endpoint, view: &ClusterView<'_>) -> Result<Arc<dyn Function>> {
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
