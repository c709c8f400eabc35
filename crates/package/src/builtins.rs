//! The registry of functions and providers that run in-process in place of their packages.
//!
//! The package manager knows none of them itself. The program that starts it fills in [`Builtins`].

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use plumb_api::package::{Function, FunctionRevision, ImageConfig};
use plumb_client::ApiError;
use plumb_function::remote::Endpoint;

/// The built-ins of a program.
pub struct Builtins {
    pub(crate) functions: Box<dyn BuiltinFunctions>,
    providers: Vec<RegisteredProvider>,
}

/// What the package manager asks about built-in functions.
pub trait BuiltinFunctions: Send + Sync {
    /// What answers a Function's calls. An error completes a sentence that starts with the Function's name.
    fn backend(
        &self,
        function: &Function,
        active: Option<&FunctionRevision>,
        image_configs: &[Arc<ImageConfig>],
    ) -> Result<FunctionBackend, String>;

    /// Whether an image is a release that a built-in stands in for unasked.
    fn is_known_release(&self, image: &str) -> bool;

    /// The tag of the release that the built-in of a repository behaves like, if the repository has a built-in.
    fn baseline(&self, repository: &str) -> Option<String>;
}

/// What answers a Function's calls.
pub enum FunctionBackend {
    /// The built-in of this name.
    Builtin(&'static str),
    /// A server elsewhere.
    Remote(Endpoint),
}

/// The images that a built-in provider stands in for.
#[derive(Clone, Copy, Debug)]
pub struct BuiltinProvider {
    /// The package's name, such as `provider-kubernetes`.
    pub name: &'static str,
    /// The tag of the release that it behaves like.
    pub baseline: &'static str,
    /// Whether an image is any build of the package. A Provider with such an image may ask for the built-in.
    pub is_package: fn(&str) -> bool,
    /// Whether an image is a release that it stands in for unasked.
    pub is_known_release: fn(&str) -> bool,
}

/// Runs a built-in provider.
#[async_trait]
pub trait ProviderControllers: Send + Sync {
    /// Installs the provider's CRDs and starts its controllers, unless they are running.
    async fn start(&self) -> Result<ProviderGuard, ApiError>;
}

/// Keeps a built-in provider's controllers running. They stop when the last guard is dropped.
pub type ProviderGuard = Arc<dyn Any + Send + Sync>;

pub(crate) struct RegisteredProvider {
    pub(crate) images: BuiltinProvider,
    pub(crate) controllers: Box<dyn ProviderControllers>,
}

impl Builtins {
    /// A registry with these functions, and no provider.
    pub fn new(functions: impl BuiltinFunctions + 'static) -> Self {
        Self { functions: Box::new(functions), providers: Vec::new() }
    }

    /// Adds a provider.
    #[must_use]
    pub fn with_provider(mut self, images: BuiltinProvider, controllers: impl ProviderControllers + 'static) -> Self {
        self.providers.push(RegisteredProvider { images, controllers: Box::new(controllers) });
        self
    }

    /// The built-in provider of whose package an image is some build.
    pub(crate) fn provider(&self, image: &str) -> Option<&RegisteredProvider> {
        self.providers.iter().find(|provider| (provider.images.is_package)(image))
    }

    /// The tag of the release that the built-in of a repository behaves like, if the repository has a built-in.
    pub(crate) fn baseline(&self, repository: &str) -> Option<String> {
        for RegisteredProvider { images, .. } in &self.providers {
            if (images.is_known_release)(&format!("{repository}:{}", images.baseline)) {
                return Some(images.baseline.into());
            }
        }
        self.functions.baseline(repository)
    }
}
