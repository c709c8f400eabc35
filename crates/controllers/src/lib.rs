//! The controllers for Crossplane's core kinds.

mod backend;
mod claim;
mod composite;
mod composition;
mod crd;
mod definition;
mod functions;
mod managed;
mod operation;
pub mod rbac;
mod revision;
mod usage;
mod xrd;

use std::sync::Arc;
use std::time::Duration;

use plumb_api::composition::{Composition, CompositionRevision};
use plumb_api::xrd::{CrdStyle, Xrd};
use plumb_client::ApiError;
use plumb_function::remote::Remotes;
use plumb_runtime::{Controller, Profile, Runtime, Shard};

use crate::functions::Functions;
pub use crate::usage::UsageGuard;

/// How the controllers behave.
#[derive(Clone, Debug)]
pub struct Settings {
    /// How composites' CRDs are generated.
    pub crd_style: CrdStyle,
    /// How often every composite runs whether or not anything changed, if it should.
    pub poll_interval: Option<Duration>,

    /// Whether Usages are reconciled.
    pub usages: bool,
    /// Whether Operations, CronOperations and WatchOperations are.
    pub operations: bool,
    /// This deployment's part of the XRDs, if they are split.
    pub shard: Option<Shard>,
}

/// What the controllers share.
struct Context {
    runtime: Runtime,
    settings: Settings,
    functions: Functions,
}

/// Installs the core CRDs and starts their controllers, which run until they are dropped.
pub async fn start(runtime: &Runtime, settings: Settings, remotes: Remotes) -> Result<Vec<Controller>, ApiError> {
    let cluster = runtime.cluster();
    plumb_runtime::install_crds(cluster, &plumb_api::crds()).await?;
    let context = Arc::new(Context { runtime: runtime.clone(), settings, functions: Functions::new(remotes) });
    let mut controllers = vec![
        plumb_runtime::keep_crds(runtime, plumb_api::crds),
        runtime.start(
            Profile::new("revisions/composition.apiextensions.crossplane.io", "Composition", "CreateRevision"),
            cluster.api_of::<Composition>().await?,
            composition::Compositions,
        ),
        runtime.start(
            Profile::new(
                "revision/compositionrevision.apiextensions.crossplane.io",
                "CompositionRevision",
                "CheckCapabilities",
            ),
            cluster.api_of::<CompositionRevision>().await?,
            revision::Revisions,
        ),
    ];
    controllers.extend(xrd::start(&context, cluster.api_of::<Xrd>().await?));
    controllers.extend(managed::start(runtime).await?);
    if context.settings.usages {
        controllers.extend(usage::start(runtime).await?);
    }
    if context.settings.operations {
        controllers.extend(operation::start(&context).await?);
    }
    Ok(controllers)
}

/// Starts only what a shard other than the main one runs: the controllers of its XRDs. It waits for the main
/// deployment to install the core CRDs.
pub async fn start_shard(runtime: &Runtime, settings: Settings, remotes: Remotes) -> Option<Controller> {
    let context = Arc::new(Context { runtime: runtime.clone(), settings, functions: Functions::new(remotes) });
    loop {
        match runtime.cluster().api_of::<Xrd>().await {
            Ok(xrds) => return xrd::start(&context, xrds),
            Err(error) => tracing::warn!(%error, "waiting for the main deployment to install its CRDs"),
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}
