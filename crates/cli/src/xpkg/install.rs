//! `plumb xpkg install`.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use plumb_client::{Api, Connection, Object};
use plumb_object::TypeRef;
use plumb_status::Condition;
use plumb_xpkg::{PackageKind, Reference, dns_label};
use serde_json::{Value, json};

use crate::output::print_line;

const API_VERSION: &str = "pkg.crossplane.io/v1";
const POLL: Duration = Duration::from_millis(500);

const EXAMPLES: &str = "Examples:
  plumb xpkg install provider xpkg.crossplane.io/crossplane-contrib/provider-nop:v0.5.0 --wait 2m
  plumb xpkg install function registry.example.org/acme/function:v1.0.0 naming --package-pull-secrets acme";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// provider, function or configuration
    kind: PackageKind,

    /// The package, with a tag or a digest
    #[arg(value_name = "REGISTRY/REPOSITORY:TAG")]
    package: Reference,

    /// Its name in the cluster [default: made from the repository]
    name: Option<String>,

    /// The DeploymentRuntimeConfig to run it with
    #[arg(long, value_name = "NAME")]
    runtime_config: Option<String>,

    /// Leave its revisions inactive until someone activates them
    #[arg(short, long)]
    manual_activation: bool,

    /// Secrets to pull it with, in the controllers' namespace
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    package_pull_secrets: Vec<String>,

    /// How many inactive revisions to keep; 0 keeps all
    #[arg(short, long, value_name = "LIMIT", default_value_t = 0)]
    revision_history_limit: u32,

    /// How long to wait for it to be Healthy
    #[arg(short, long, value_name = "DURATION", default_value = "0s", value_parser = plumb_api::parse_duration)]
    wait: Duration,

    #[command(flatten)]
    connection: Connection,
}

pub(super) async fn run(args: Args) -> Result<()> {
    let package = args.object()?;
    let session = args.connection.open().await?;
    let api = session.cluster().api(&TypeRef::new(API_VERSION, args.kind.as_str())).await?;
    let title = format!("{}/{}", args.kind.as_str().to_lowercase(), args.name());
    let created = api.create(&package).await.with_context(|| format!("cannot create {title}"))?;
    print_line(format!("{title} created"));
    if !args.wait.is_zero() {
        let mut state = "nothing has reported on it; is `plumb run` running?".to_owned();
        match tokio::time::timeout(args.wait, until_healthy(&api, &created, &mut state)).await {
            Ok(outcome) => outcome.with_context(|| title.clone())?,
            Err(_) => bail!("{title} is not healthy after {:?}: {state}", args.wait),
        }
        print_line(format!("{title} is healthy"));
    }
    Ok(())
}

impl Args {
    fn name(&self) -> String {
        self.name.clone().unwrap_or_else(|| dns_label(self.package.repository()))
    }

    fn object(&self) -> Result<Value> {
        let Self { kind, package, .. } = self;
        ensure!(package.tag().is_some() || package.digest().is_some(), "{package} needs a tag or a digest");
        let mut spec = json!({
            "package": package.to_string(),
            "revisionActivationPolicy": if self.manual_activation { "Manual" } else { "Automatic" },
            "revisionHistoryLimit": self.revision_history_limit,
        });
        if !self.package_pull_secrets.is_empty() {
            spec["packagePullSecrets"] = self.package_pull_secrets.iter().map(|name| json!({"name": name})).collect();
        }
        if let Some(name) = &self.runtime_config {
            ensure!(
                *kind != PackageKind::Configuration,
                "a Configuration runs nothing, so it takes no --runtime-config"
            );
            spec["runtimeConfigRef"] = json!({"name": name});
        }
        Ok(json!({"apiVersion": API_VERSION, "kind": kind.as_str(), "metadata": {"name": self.name()}, "spec": spec}))
    }
}

/// Waits until the package is Healthy, and meanwhile keeps in `state` the latest reason why it is not.
async fn until_healthy(api: &Api, created: &Object, state: &mut String) -> Result<()> {
    loop {
        match api.get(created.key()).await {
            Ok(Some(package)) if package.uid() == created.uid() => {
                let generation = package.generation();
                let package = package.json()?;
                let is_current =
                    |condition: &Condition| condition.observed_generation.is_none_or(|seen| seen == generation);
                if Condition::of(&package, "Healthy").is_some_and(|healthy| healthy.is_true() && is_current(&healthy)) {
                    return Ok(());
                }
                if let Some(reasons) = reasons(&package) {
                    *state = reasons;
                }
            }
            Ok(_) => bail!("it was deleted"),
            Err(error) => *state = error.to_string(),
        }
        tokio::time::sleep(POLL).await;
    }
}

fn reasons(package: &Value) -> Option<String> {
    let unmet = ["Installed", "Healthy"]
        .iter()
        .filter_map(|name| Condition::of(package, name))
        .filter(|condition| !condition.is_true());
    let mut reasons = Vec::from_iter(unmet.map(|condition| condition.explanation().to_owned()));
    reasons.dedup();
    (!reasons.is_empty()).then(|| reasons.join("; "))
}
