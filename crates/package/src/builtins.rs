//! The registry of functions and providers that run in-process in place of their packages.
//!
//! The package manager knows none of them itself. The program that starts it fills in [`Builtins`].

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use plumb_api::package::{Function, FunctionRevision, ImageConfig};
use plumb_client::{ApiError, Cluster};
use plumb_function::remote::Endpoint;
use plumb_runtime::{ReconcileContext, ReconcileError};
use serde_json::Value;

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

    /// What a step's input needs that the built-in of an image lacks. Input that is merely wrong lacks nothing.
    fn lack(&self, image: &str, input: &Value) -> Option<String>;

    /// Whether Operations are run, and so may need a package.
    fn serve_operations(&self) -> bool;

    /// Whether an image is a release that a built-in stands in for unasked.
    fn is_known_release(&self, image: &str) -> bool;

    /// The tag of the release that the built-in of a repository behaves like, if the repository has a built-in.
    fn baseline(&self, repository: &str) -> Option<String>;
}

/// What answers a Function's calls.
pub enum FunctionBackend {
    /// The built-in of this name.
    Builtin(&'static str),
    /// A built-in, but for the steps that need what it lacks.
    BuiltinFirst {
        /// The built-in's name.
        builtin: &'static str,
        /// Where the package listens, if it is running.
        package: Option<Endpoint>,
    },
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

    /// Why only the package can serve what the cluster has, if so. The controllers must have been started.
    async fn lack(&self, ctx: &ReconcileContext) -> Result<Option<String>, ReconcileError>;

    /// What stands against the package's taking over now.
    async fn blockers(&self, cluster: &Cluster) -> anyhow::Result<Blockers>;

    /// Once the controllers have stopped, removes all of theirs that the package would trip over or never update. It
    /// does only what is left to do, so it can be called at any time before the package runs.
    async fn hand_over(&self, cluster: &Cluster, is_forced: bool) -> anyhow::Result<HandOver>;

    /// The fields of its kinds that the hand-over takes care of, so that the package's CRDs need not have them.
    fn cleaned_fields(&self) -> &'static [&'static str];

    /// What a package that takes over inherits.
    fn inheritance(&self) -> Inheritance<'_>;
}

/// Why a package should not take over from its built-in now. Each line names some objects.
pub struct Blockers {
    /// What it would destroy or do again, each with what to do about it.
    pub losses: Vec<String>,
    /// What the built-in protects and it would not. Whoever asks for the package by annotation accepts these.
    pub exposures: Vec<String>,
}

/// How far a built-in provider has made way for its package.
pub enum HandOver {
    /// Some Provider still holds its controllers, so nothing was done.
    StillServing,
    /// The package would do harm, for this reason. A hand-over that is forced never says so.
    Held(String),
    /// The package may start.
    Done {
        /// The edits that objects refused.
        refusals: Vec<String>,
    },
}

/// The settings of a built-in provider that go on holding for its package.
#[derive(Clone, Copy, Debug)]
pub struct Inheritance<'a> {
    /// The service account to which users have given the provider's rights.
    pub service_account: &'a str,
    /// Variables for the package's container.
    pub environment: &'a [(&'a str, &'a str)],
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
