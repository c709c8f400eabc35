//! Decides who serves a Provider, the built-in or the real package, and says so on it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use plumb_api::TypeRef;
use plumb_api::names::{annotation, label};
use plumb_api::package::{DesiredState, PackageName, Provider, ProviderRevision};
use plumb_managed::ManagedMetrics;
use plumb_runtime::{
    ApiError, Controller, Halt, Interest, Metrics, Object, Pass, Profile, Reconciler, Runtime, Selector, Watch,
};
use plumb_status::{Condition, Report};
use semver::Version;
use tokio::sync::Mutex;

use crate::access::Clients;
use crate::serving::Serving;
use crate::{Context, Settings};

const NAME: &str = "provider-kubernetes";
/// The newest release that the built-in stands in for, with its patch releases.
pub const BASELINE: &str = "v1.2.1";
const REVISIONS: Watch = Watch { role: "ProviderRevision", interest: Interest::Everything };
/// Watching every Deployment would cost too much for something that happens once.
const DEPLOYMENT_POLL: Duration = Duration::from_secs(5);

/// What the built-in needs of the program that it runs in.
pub struct Host {
    /// Where its controllers run.
    pub runtime: Runtime,
    /// The program's own way to its cluster.
    pub config: kube::Config,
    /// The program's namespace.
    pub namespace: String,
    /// Where requests are counted.
    pub metrics: Arc<Metrics>,
    /// Where Objects are counted.
    pub managed_metrics: ManagedMetrics,
}

/// The reconciler of Providers.
pub struct Builtin {
    runtime: Runtime,
    namespace: String,
    context: Arc<Context>,
    /// Each Provider that is served holds it, so several of them share one set of controllers.
    serving: Mutex<Weak<Serving>>,
}

/// Whether an image is some build of provider-kubernetes.
pub fn is_package(image: &str) -> bool {
    PackageName::of(image).is_some_and(|package| package.name == NAME)
}

impl Builtin {
    /// Starts reconciling Providers, whose CRD must be installed.
    pub async fn start(host: Host, settings: Settings) -> Result<Controller, ApiError> {
        let Host { runtime, config, namespace, metrics, managed_metrics } = host;
        let clients = Clients::new(config, &namespace, &settings.provider_service_account, metrics);
        let context = Arc::new(Context { settings, clients, turns: Default::default(), metrics: managed_metrics });
        let builtin = Self { runtime: runtime.clone(), namespace, context, serving: Mutex::default() };
        let profile = Profile::new("packages/provider.pkg.crossplane.io", "Provider", "InstallPackageRevision");
        Ok(runtime.start(profile, runtime.cluster().api_of::<Provider>().await?, builtin))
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

    /// A Deployment of the real provider that has pods or is about to.
    async fn deployment_of(&self, pass: &Pass, revisions: &[Arc<ProviderRevision>]) -> Result<Option<String>, Halt> {
        if revisions.is_empty() {
            return Ok(None);
        }
        pass.run_again_within(DEPLOYMENT_POLL);
        let api = pass.cluster().api(&TypeRef::new("apps/v1", "Deployment")).await?;
        let here = Selector { namespace: Some(self.namespace.clone()), ..Selector::default() };
        let is_theirs = |deployment: &&Arc<Object>| {
            let owners = &deployment.metadata().owner_references;
            owners.iter().any(|owner| revisions.iter().any(|revision| revision.metadata.uid == owner.uid))
        };
        for deployment in api.list(&here).await?.iter().filter(is_theirs) {
            let json = deployment.json()?;
            if ["spec", "status"].iter().any(|part| json[part]["replicas"].as_i64() > Some(0)) {
                return Ok(Some(deployment.key().to_string()));
            }
        }
        Ok(None)
    }
}

impl Reconciler for Builtin {
    type Memory = Option<Arc<Serving>>;
    /// Pausing a package does not stop what it runs.
    const PAUSABLE: bool = false;

    async fn reconcile(&self, pass: &Pass, serving: &mut Self::Memory) -> Result<Report, Halt> {
        let provider = pass.subject().view::<Provider>()?;
        let active = active_revisions(pass, &provider).await?;
        let aside = match choose(&provider, active.first().map(Arc::as_ref)) {
            Choice::Builtin => self.deployment_of(pass, &active).await?.map(|deployment| {
                unhealthy(&format!("the built-in waits until Deployment {deployment} is scaled to zero"), true)
            }),
            Choice::Package(revision) => Some(left_to(revision)),
            Choice::Neither(why) => Some(unhealthy(&why, false)),
        };
        if let Some(report) = aside {
            *serving = None;
            return Ok(report);
        }
        let started = pass.patiently(|| "its CRDs".into(), self.serve()).await?;
        *serving = Some(started.map_err(|error| Halt::from(error).while_trying_to("install its CRDs"))?);
        Ok(healthy(&format!("served by the built-in {NAME}")))
    }
}

/// Those of this Provider and, since two could only fight over the same Objects, of any other provider-kubernetes.
async fn active_revisions(pass: &Pass, provider: &Provider) -> Result<Vec<Arc<ProviderRevision>>, Halt> {
    let api = pass.cluster().api_of::<ProviderRevision>().await?;
    let all = pass.select(&api, Selector::default(), REVISIONS).await?;
    let mut revisions =
        all.iter().map(|revision| revision.view()).collect::<Result<Vec<Arc<ProviderRevision>>, _>>()?;
    revisions.retain(|revision| {
        let is_own = revision.metadata.labels.get(label::PACKAGE) == Some(&provider.metadata.name);
        let is_rival = is_package(&provider.spec.package) && is_package(&revision.spec.image);
        revision.spec.desired_state == DesiredState::Active && (is_own || is_rival)
    });
    Ok(revisions)
}

#[derive(Debug, PartialEq)]
enum Choice<'a> {
    Builtin,
    Package(&'a ProviderRevision),
    Neither(String),
}

/// An annotation decides. Without one, a package that runs or is configured to is preferred to the built-in.
fn choose<'a>(provider: &Provider, active: Option<&'a ProviderRevision>) -> Choice<'a> {
    let (image, key) = (&provider.spec.package, annotation::RUNTIME);
    match (provider.metadata.annotations.get(key).map(String::as_str), active) {
        (Some("builtin"), _) if is_package(image) => Choice::Builtin,
        (Some("builtin"), _) => Choice::Neither(format!("it asks for a built-in, and there is none for {image}")),
        (Some(other), _) if other != "package" => {
            Choice::Neither(format!("it has {key}: {other:?}, which must be builtin or package"))
        }
        (_, Some(revision)) => Choice::Package(revision),
        (None, None) if is_known_release(image) && !provider.spec.is_configured() => Choice::Builtin,
        _ if is_package(image) => Choice::Neither(format!("it is not running: use the built-in with {key}: builtin")),
        _ => Choice::Neither("it is not running: Plumbline does not install packages".into()),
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

fn left_to(revision: &ProviderRevision) -> Report {
    let (name, conditions) = (&revision.metadata.name, &revision.status.conditions);
    match conditions.iter().find(|condition| condition.r#type.ends_with("Healthy") && !condition.is_true()) {
        Some(bad) => unhealthy(&format!("ProviderRevision {name}: {}", bad.explanation()), true),
        None if conditions.is_empty() => unhealthy(&format!("ProviderRevision {name} reports nothing"), true),
        None => healthy(&format!("served by ProviderRevision {name}")),
    }
}

fn healthy(how: &str) -> Report {
    Report::ready().with(Condition::new("Healthy", true, "HealthyPackageRevision").because(how)).with(installed(true))
}

fn unhealthy(why: &str, is_installed: bool) -> Report {
    let health = Condition::new("Healthy", false, "UnhealthyPackageRevision").because(why);
    Report::waiting(why).with(health).with(installed(is_installed))
}

fn installed(is_so: bool) -> Condition {
    Condition::new("Installed", is_so, if is_so { "ActivePackageRevision" } else { "InactivePackageRevision" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_serves_known_releases_that_nothing_else_runs_and_any_that_ask() {
        let revision = ProviderRevision::default();
        for (path, runtime, runs, expected) in [
            ("crossplane-contrib/provider-kubernetes:v1.2.1", None, false, true),
            ("upbound/provider-kubernetes:v0.18.0", None, false, true),
            ("crossplane-contrib/provider-kubernetes:v1.2.1", None, true, false),
            ("crossplane-contrib/provider-kubernetes:v1.2.1", Some("package"), false, false),
            ("crossplane-contrib/provider-kubernetes:v1.3.0", None, false, false),
            ("fork/provider-kubernetes:v1.2.1", None, false, false),
            ("fork/provider-kubernetes:latest", Some("builtin"), true, true),
            ("crossplane-contrib/provider-helm:v1.0.0", Some("builtin"), false, false),
        ] {
            let mut provider = Provider::default();
            provider.spec.package = format!("registry.example.org/{path}");
            provider.metadata.annotations.extend(runtime.map(|it: &str| (annotation::RUNTIME.into(), it.into())));
            assert_eq!(choose(&provider, runs.then_some(&revision)) == Choice::Builtin, expected, "{path} {runtime:?}");
        }
    }
}
