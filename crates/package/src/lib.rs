//! The package manager: Configurations, Functions and Providers.
//!
//! A package's reconciler resolves its tag and keeps its revisions. A revision's reconciler pulls the content, installs
//! its dependencies, establishes its objects and runs its workload. The Lock's reconciler only reports.

mod builtins;
mod certificates;
mod dependencies;
mod error;
mod json;
mod lock;
mod lock_reconciler;
mod package;
mod permanent_owner;
mod revision;
mod settings;
mod source;
mod status;
mod succession;
mod workload;
mod write;

use std::sync::Arc;

use anyhow::Context as _;
use plumb_api::package::{DeploymentRuntimeConfig, Lock, PackageKind};
use plumb_client::{ApiError, Cluster, Key};
use plumb_function::remote::Remotes;
use plumb_object::{Kind, OwnerReference, TypeRef};
use plumb_runtime::{Controller, Profile, Runtime};
use serde_json::json;
use tokio::sync::{Mutex, OnceCell, Semaphore};

pub use crate::builtins::{
    Blockers, BuiltinFunctions, BuiltinProvider, Builtins, FunctionBackend, HandOver, Inheritance, ProviderControllers,
    ProviderGuard,
};
pub use crate::certificates::ClientCertificate;
pub use crate::settings::Settings;

/// The version that packages' constraints on Crossplane are checked against.
pub const CROSSPLANE_VERSION: &str = "v2.4.3";

/// A package manager that has yet to be started.
pub struct Manager(Arc<Shared>);

/// What the reconcilers share.
struct Shared {
    settings: Settings,
    namespace: String,
    builtins: Builtins,
    registries: plumb_xpkg::Client,
    /// One permit for each object of a package that is being checked or written, which bounds memory.
    establishers: Semaphore,
    /// Keeps revisions from racing each other to issue the certificates that they share.
    issuing: Mutex<()>,
    /// Keeps revisions from racing each other to edit the Lock.
    locking: Mutex<()>,
    permanent_owner: OnceCell<OwnerReference>,
}

impl Manager {
    /// Makes no request yet. `namespace` is where packages run and where their Secrets are.
    pub fn new(settings: Settings, namespace: &str, user_agent: &str, builtins: Builtins) -> anyhow::Result<Self> {
        let mut options = plumb_xpkg::Options::new(settings.cache_dir());
        options.user_agent = user_agent.to_owned();
        if let Some(path) = settings.ca_bundle_path.as_ref().filter(|path| !path.as_os_str().is_empty()) {
            let bundle = std::fs::read(path);
            options.ca_bundle =
                Some(bundle.with_context(|| format!("cannot read --ca-bundle-path {}", path.display()))?);
        }
        Ok(Self(Arc::new(Shared {
            registries: plumb_xpkg::Client::new(options)?,
            establishers: Semaphore::new(settings.max_concurrent_package_establishers.into()),
            namespace: namespace.to_owned(),
            issuing: Mutex::default(),
            locking: Mutex::default(),
            permanent_owner: OnceCell::new(),
            settings,
            builtins,
        })))
    }

    /// The certificate that installed functions accept from their callers.
    pub fn client_certificate(&self, cluster: &Cluster) -> ClientCertificate {
        ClientCertificate::new(cluster.clone(), self.0.key(&self.0.settings.tls_client_secret_name))
    }

    /// Starts the controllers, which run until they are dropped. The core CRDs must be installed.
    pub async fn start(&self, runtime: &Runtime, remotes: Remotes) -> Result<Vec<Controller>, ApiError> {
        let cluster = runtime.cluster();
        create_if_absent::<DeploymentRuntimeConfig>(cluster, "default").await?;
        create_if_absent::<Lock>(cluster, Lock::NAME).await?;
        let profile = |r#type: &TypeRef, role, failure| {
            Profile::new(format!("packages/{}.{}", r#type.kind.to_lowercase(), r#type.group()), role, failure)
        };
        let api = cluster.api_of::<Lock>().await?;
        let mut controllers = vec![runtime.start(
            profile(api.r#type(), "Lock", "ResolveDependencies"),
            api,
            lock_reconciler::LockReconciler,
        )];
        controllers.extend(permanent_owner::start(runtime, &self.0).await?);
        for kind in PackageKind::ALL {
            let api = cluster.api(&kind.revision()).await?;
            let revisions = revision::RevisionReconciler { shared: self.0.clone(), kind };
            controllers.push(runtime.start(profile(api.r#type(), "PackageRevision", "SyncPackage"), api, revisions));

            let api = cluster.api(&kind.package()).await?;
            let profile = profile(api.r#type(), kind.name(), "InstallPackageRevision");
            controllers.push(match kind {
                PackageKind::Configuration => {
                    runtime.start(profile, api, package::ConfigurationReconciler { shared: self.0.clone() })
                }
                PackageKind::Function => runtime.start(
                    profile,
                    api,
                    package::FunctionReconciler { shared: self.0.clone(), remotes: remotes.clone() },
                ),
                PackageKind::Provider => {
                    runtime.start(profile, api, package::ProviderReconciler { shared: self.0.clone() })
                }
            });
        }
        Ok(controllers)
    }
}

impl Shared {
    /// The key of an object in the package manager's namespace.
    fn key(&self, name: &str) -> Key {
        Key::new(Some(&self.namespace), name)
    }
}

async fn create_if_absent<K: Kind>(cluster: &Cluster, name: &str) -> Result<(), ApiError> {
    let api = cluster.api_of::<K>().await?;
    if api.get(&Key::named(name)).await?.is_some() {
        return Ok(());
    }
    match api.create(&json!({"apiVersion": K::API_VERSION, "kind": K::KIND, "metadata": {"name": name}})).await {
        Err(error) if !error.is_conflict() => Err(error),
        _ => Ok(()),
    }
}
