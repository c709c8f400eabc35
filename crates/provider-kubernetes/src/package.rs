//! The built-in that stands in for the package provider-kubernetes, and the releases that it stands in for.

use std::sync::{Arc, Weak};

use plumb_api::package::PackageName;
use plumb_client::ApiError;
use plumb_managed::ManagedMetrics;
use plumb_runtime::Runtime;
use semver::Version;
use tokio::sync::Mutex;

use crate::access::Clients;
use crate::object::ReferentLocks;
use crate::serving::Serving;
use crate::{Context, Settings};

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
    /// Each Provider that is served holds it, so several of them share one set of controllers.
    serving: Mutex<Weak<Serving>>,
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
        Self { runtime, context, serving: Mutex::default() }
    }

    /// Installs the CRDs and starts the controllers, unless they run. They stop when nobody holds the result.
    pub async fn serve(&self) -> Result<Arc<Serving>, ApiError> {
        let mut shared = self.serving.lock().await;
        if let Some(serving) = shared.upgrade() {
            return Ok(serving);
        }
        let serving = Arc::new(Serving::start(&self.runtime, &self.context).await?);
        *shared = Arc::downgrade(&serving);
        Ok(serving)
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
