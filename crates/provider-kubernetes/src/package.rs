//! The built-in that stands in for the package provider-kubernetes, and the releases that it stands in for.

use std::sync::{Arc, Weak};

use plumb_api::package::PackageName;
use plumb_client::ApiError;
use plumb_managed::ManagedMetrics;
use plumb_runtime::{ReconcileContext, ReconcileError, Runtime};
use semver::Version;
use tokio::sync::Mutex;

use crate::access::Clients;
use crate::object::ReferentLocks;
use crate::serving::Serving;
use crate::settings::SecretValues;
use crate::{Context, Settings, identity};

const NAME: &str = "provider-kubernetes";
/// The newest release that the built-in stands in for, with its patch releases.
pub const BASELINE: &str = "v1.4.1";

/// What the built-in needs of the program that it runs in.
pub struct Host {
    /// Where its controllers run.
    pub runtime: Runtime,
    /// The program's own way to its cluster.
    pub config: kube::Config,
    /// The program's namespace.
    pub namespace: String,
    /// Where Objects are counted.
    pub managed_metrics: ManagedMetrics,
}

/// Runs the controllers for as long as some Provider wants them.
pub struct Builtin {
    runtime: Runtime,
    context: Arc<Context>,
    latest: Mutex<Started>,
}

/// The controllers that were started last.
#[derive(Default)]
struct Started {
    /// Each Provider that is served holds it, so several of them share one set of controllers.
    serving: Weak<Serving>,
    /// Where they run. Their last reconciles go on after `serving` has been dropped.
    runtime: Option<Runtime>,
}

impl Started {
    /// Returns once none of their reconciles is under way.
    async fn drain(&self) {
        if let Some(runtime) = &self.runtime {
            runtime.drain().await;
        }
    }
}

/// Whether an image is some build of provider-kubernetes.
pub fn is_package(image: &str) -> bool {
    PackageName::of(image).is_some_and(|package| package.name == NAME)
}

impl Builtin {
    /// Starts nothing yet.
    pub fn new(host: Host, settings: Settings) -> Self {
        let Host { runtime, config, namespace, managed_metrics } = host;
        let clients = Clients::new(config, &namespace, &settings.provider_service_account, runtime.cluster().clone());
        let context = Arc::new(Context {
            settings,
            namespace,
            clients,
            referent_locks: ReferentLocks::default(),
            metrics: managed_metrics,
        });
        Self { runtime, context, latest: Mutex::default() }
    }

    /// Installs the CRDs and starts the controllers, unless they run. They stop when nobody holds the result.
    pub async fn serve(&self) -> Result<Arc<Serving>, ApiError> {
        let mut latest = self.latest.lock().await;
        if let Some(serving) = latest.serving.upgrade() {
            return Ok(serving);
        }
        latest.drain().await;
        let runtime = latest.runtime.insert(self.runtime.child());
        let serving = Arc::new(Serving::start(runtime, &self.context).await?);
        latest.serving = Arc::downgrade(&serving);
        Ok(serving)
    }

    /// Does some work after the controllers' last write, and keeps them from starting meanwhile. While a Provider still
    /// holds them, it does nothing.
    pub async fn while_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let latest = self.latest.lock().await;
        if latest.serving.strong_count() > 0 {
            return None;
        }
        latest.drain().await;
        Some(work.await)
    }

    /// Why only the real provider can serve the cluster's configs, if so. The CRDs must be installed.
    pub async fn lack(&self, ctx: &ReconcileContext) -> Result<Option<String>, ReconcileError> {
        identity::first_needed(&self.context.settings, ctx).await
    }

    /// The service account that it acts as.
    pub fn service_account(&self) -> &str {
        &self.context.settings.provider_service_account
    }

    /// The variables that ask of the real provider what the flags ask of the built-in.
    pub fn environment(&self) -> &'static [(&'static str, &'static str)] {
        let sanitizes = self.context.settings.secret_values() == SecretValues::Dropped;
        if sanitizes { &[("SANITIZE_SECRETS", "true")] } else { &[] }
    }
}

/// Whether an image is a release that the built-in stands in for unasked.
pub fn is_known_release(image: &str) -> bool {
    let package = PackageName::of(image).filter(|package| package.name == NAME && package.is_well_known());
    let series = |tag: &str| {
        let version = Version::parse(tag.trim_start_matches('v')).ok().filter(|version| version.pre.is_empty())?;
        Some((version.major, version.minor))
    };
    package.and_then(|package| series(package.tag?)).is_some_and(|found| Some(found) <= series(BASELINE))
}
