//! Whether Plumbline can take a cluster over, and what would be different. Nothing here writes to it.

mod behaviour;
mod kinds;
mod packages;
mod platform;
mod setup;

use anyhow::Result;
use plumb_client::KubeContext;
use plumb_preview::FunctionOptions;

use crate::Findings;
use crate::installation::Installation;

/// How to check.
#[derive(Clone, Debug)]
pub struct CheckOptions {
    /// The namespace of Crossplane.
    pub namespace: String,
    /// The flags of `plumb run`. Those without effect are under the heading "No effect", and their help says why.
    pub run: clap::Command,
    /// How to call the cluster's functions.
    pub function_options: FunctionOptions,
}

/// Reads the cluster, and runs every composite with dry runs for writes.
pub async fn check(session: &KubeContext, options: &CheckOptions) -> Result<Findings> {
    let cluster = session.cluster();
    let mut findings = Findings::default();
    let installation = Installation::read(cluster, &options.namespace).await?;
    let is_supported = kinds::check(cluster, &mut findings).await?;
    setup::check(cluster, &installation, &options.run, &mut findings).await?;
    if is_supported {
        packages::check(cluster, &installation, &mut findings).await?;
        platform::check(cluster, &mut findings).await?;
        behaviour::check(session, &options.function_options, &mut findings).await?;
    }
    Ok(findings)
}
