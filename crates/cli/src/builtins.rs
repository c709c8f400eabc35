//! The built-in functions and providers, as the package manager sees them.

use std::sync::Arc;

use async_trait::async_trait;
use plumb_api::package::{Function, FunctionRevision, ImageConfig};
use plumb_builtins::Serving;
use plumb_client::ApiError;
use plumb_package::{BuiltinFunctions, BuiltinProvider, Builtins, FunctionBackend, ProviderControllers, ProviderGuard};
use plumb_provider_kubernetes as kubernetes;

/// The images that the built-in provider-kubernetes stands in for.
pub(crate) const PROVIDER_KUBERNETES: BuiltinProvider = BuiltinProvider {
    name: "provider-kubernetes",
    baseline: kubernetes::BASELINE,
    is_package: kubernetes::is_package,
    is_known_release: kubernetes::is_known_release,
};

/// Every built-in of this program.
pub(crate) fn registry(provider_kubernetes: kubernetes::Builtin) -> Builtins {
    Builtins::new(Functions).with_provider(PROVIDER_KUBERNETES, KubernetesControllers(provider_kubernetes))
}

struct Functions;

impl BuiltinFunctions for Functions {
    fn backend(
        &self,
        function: &Function,
        active: Option<&FunctionRevision>,
        image_configs: &[Arc<ImageConfig>],
    ) -> Result<FunctionBackend, String> {
        Ok(match Serving::of(function, active, image_configs)? {
            Serving::Builtin(builtin) => FunctionBackend::Builtin(builtin.name()),
            Serving::Remote(endpoint) => FunctionBackend::Remote(endpoint),
        })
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
