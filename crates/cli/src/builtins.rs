//! The built-in functions and providers, as the package manager sees them.

use std::sync::Arc;

use async_trait::async_trait;
use plumb_api::package::{Function, FunctionRevision, ImageConfig};
use plumb_builtins::Serving;
use plumb_client::{ApiError, Cluster};
use plumb_migrate::provider;
use plumb_package::{
    Blockers, BuiltinFunctions, BuiltinProvider, Builtins, FunctionBackend, HandOver, Inheritance, ProviderControllers,
    ProviderGuard,
};
use plumb_provider_kubernetes as kubernetes;
use plumb_runtime::{ReconcileContext, ReconcileError};
use serde_json::Value;

/// The images that the built-in provider-kubernetes stands in for.
pub(crate) const PROVIDER_KUBERNETES: BuiltinProvider = BuiltinProvider {
    name: "provider-kubernetes",
    baseline: kubernetes::BASELINE,
    is_package: kubernetes::is_package,
    is_known_release: kubernetes::is_known_release,
};

/// Every built-in of this program.
pub(crate) fn registry(provider_kubernetes: kubernetes::Builtin, serve_operations: bool) -> Builtins {
    Builtins::new(Functions { serve_operations })
        .with_provider(PROVIDER_KUBERNETES, KubernetesControllers(provider_kubernetes))
}

struct Functions {
    serve_operations: bool,
}

impl BuiltinFunctions for Functions {
    fn backend(
        &self,
        function: &Function,
        active: Option<&FunctionRevision>,
        image_configs: &[Arc<ImageConfig>],
    ) -> Result<FunctionBackend, String> {
        Ok(match Serving::of(function, active, image_configs)? {
            Serving::Builtin(builtin) => FunctionBackend::Builtin(builtin.name()),
            Serving::BuiltinFirst { builtin, package } => {
                FunctionBackend::BuiltinFirst { builtin: builtin.name(), package }
            }
            Serving::Remote(endpoint) => FunctionBackend::Remote(endpoint),
        })
    }

    fn lack(&self, image: &str, input: &Value) -> Option<String> {
        plumb_builtins::for_package(image)?.lack(Some(&Arc::new(input.clone()))).map(|lack| lack.to_string())
    }

    fn serve_operations(&self) -> bool {
        self.serve_operations
    }

    fn is_known_release(&self, image: &str) -> bool {
        plumb_builtins::for_package(image).is_some()
    }

    fn baseline(&self, repository: &str) -> Option<String> {
        plumb_builtins::named(repository).map(|builtin| format!("v{}", builtin.versions().baseline()))
    }
}

struct KubernetesControllers(kubernetes::Builtin);

#[async_trait]
impl ProviderControllers for KubernetesControllers {
    async fn start(&self) -> Result<ProviderGuard, ApiError> {
        let guard: ProviderGuard = self.0.serve().await?;
        Ok(guard)
    }

    async fn lack(&self, ctx: &ReconcileContext) -> Result<Option<String>, ReconcileError> {
        self.0.lack(ctx).await
    }

    async fn blockers(&self, cluster: &Cluster) -> anyhow::Result<Blockers> {
        let provider::Blockers { losses, exposures } = provider::blockers(cluster).await?;
        Ok(Blockers { losses, exposures })
    }

    async fn hand_over(&self, cluster: &Cluster, is_forced: bool) -> anyhow::Result<HandOver> {
        Ok(match self.0.while_stopped(provider::hand_back(cluster, is_forced)).await.transpose()? {
            Some(provider::Outcome::Done(refusals)) => HandOver::Done { refusals },
            Some(provider::Outcome::Held(why)) => HandOver::Held(why),
            None => HandOver::StillServing,
        })
    }

    fn cleaned_fields(&self) -> &'static [&'static str] {
        &provider::CLEANED_FIELDS
    }

    fn inheritance(&self) -> Inheritance<'_> {
        Inheritance { service_account: self.0.service_account(), environment: self.0.environment() }
    }
}

#[cfg(test)]
mod tests {
    use plumb_api::names::annotation::RUNTIME;
    use plumb_api::package::Package;

    use super::*;

    #[test]
    fn provider_kubernetes_serves_its_known_releases_and_any_build_that_asks() {
        for (path, asks, expected) in [
            ("crossplane-contrib/provider-kubernetes:v1.2.1", false, true),
            ("upbound/provider-kubernetes:v0.18.0", false, true),
            ("crossplane-contrib/provider-kubernetes:v1.4.1", false, true),
            ("crossplane-contrib/provider-kubernetes:v1.5.0", false, false),
            ("fork/provider-kubernetes:v1.2.1", false, false),
            ("fork/provider-kubernetes:latest", true, true),
            ("crossplane-contrib/provider-helm:v1.0.0", true, false),
        ] {
            let mut provider = Package::default();
            provider.spec.package = format!("registry.example.org/{path}");
            if asks {
                provider.metadata.annotations.insert(RUNTIME.into(), "builtin".into());
            }
            assert_eq!(PROVIDER_KUBERNETES.serves(&provider), expected, "{path}");
        }
    }
}
