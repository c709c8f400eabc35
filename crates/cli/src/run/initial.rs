//! What `plumb run` is told to install as it starts: packages, and the default activation policy.
//!
//! A chart cannot hold these. Their CRDs come later than it, and uninstalling it would delete the packages with all
//! their resources. The flags are those of `crossplane core init`.

use anyhow::Context;
use plumb_api::managed::ActivationPolicy;
use plumb_api::package::PackageKind;
use plumb_client::{ApiError, Cluster, Key, Object, Selector};
use plumb_object::Kind;
use plumb_xpkg::{Reference, dns_label};
use serde_json::json;

const POLICY: &str = "default";

#[derive(clap::Args)]
#[command(next_help_heading = "At the start")]
pub(super) struct Initial {
    /// Install this Provider, or move the one from its repository to this version
    #[arg(long, value_name = "REFERENCE")]
    provider: Vec<Reference>,

    /// Install this Configuration, or move the one from its repository to this version
    #[arg(long, value_name = "REFERENCE")]
    configuration: Vec<Reference>,

    /// Install this Function, or move the one from its repository to this version
    #[arg(long, value_name = "REFERENCE")]
    function: Vec<Reference>,

    /// A pattern for the ManagedResourceActivationPolicy "default", which is made if there is none
    #[arg(long, value_name = "PATTERN")]
    activation: Vec<String>,
}

impl Initial {
    /// The core CRDs must be installed. What is refused is logged: one package must not keep all else from running.
    pub(super) async fn install(&self, cluster: &Cluster) {
        let warn = |outcome: anyhow::Result<()>| {
            outcome.unwrap_or_else(|error| tracing::error!("{error:#}; it is tried again at the next start"));
        };
        warn(self.activate(cluster).await.context("cannot create the default activation policy"));
        let kinds = [PackageKind::Provider, PackageKind::Configuration, PackageKind::Function];
        for (kind, references) in kinds.into_iter().zip([&self.provider, &self.configuration, &self.function]) {
            for reference in references {
                warn(install(cluster, kind, reference).await.with_context(|| format!("cannot install {reference}")));
            }
        }
    }

    async fn activate(&self, cluster: &Cluster) -> Result<(), ApiError> {
        if self.activation.is_empty() {
            return Ok(());
        }
        let api = cluster.api_of::<ActivationPolicy>().await?;
        if api.get(&Key::named(POLICY)).await?.is_none() {
            let policy = json!({
                "apiVersion": ActivationPolicy::API_VERSION,
                "kind": ActivationPolicy::KIND,
                "metadata": {"name": POLICY},
                "spec": {"activate": self.activation},
            });
            api.create(&policy).await?;
        }
        Ok(())
    }
}

async fn install(cluster: &Cluster, kind: PackageKind, wanted: &Reference) -> anyhow::Result<()> {
    let api = cluster.api(&kind.package()).await?;
    let name = dns_label(wanted.repository());
    let spec = json!({"package": wanted.to_string()});
    let present = api.list(&Selector::default()).await?;
    let of_its_repository =
        present.iter().find(|package| reference(package).is_some_and(|image| image.source() == wanted.source()));
    // By its name, it is also found after a move to another registry.
    match of_its_repository.or_else(|| present.iter().find(|package| package.key().name() == name)) {
        Some(package) if reference(package).as_ref() == Some(wanted) => {}
        Some(package) => api.merge_regardless(package.key(), package.uid(), json!({"spec": spec})).await?,
        None => {
            let version = &api.r#type().api_version;
            let metadata = json!({"name": name});
            api.create(&json!({"apiVersion": version, "kind": kind.name(), "metadata": metadata, "spec": spec}))
                .await?;
        }
    }
    Ok(())
}

fn reference(package: &Object) -> Option<Reference> {
    package.json().ok()?["spec"]["package"].as_str()?.parse().ok()
}
