//! The settings and clients that a node shares with its pods.

use std::sync::Arc;

use crate::api::Api;
use crate::routes::Routes;
use crate::{EngineChoice, Layout};

/// How packages may be run.
pub struct Settings {
    /// The container engine. It is probed only when there is a package to run.
    pub engine: EngineChoice,
    /// Whether a package may run as a local process if no engine works.
    pub allow_host_processes: bool,
    /// Is called with a line of text when a package begins to serve or fails.
    pub log: fn(String),
}

/// What all pods use.
pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) layout: Layout,
    pub(crate) api: Api,
    pub(crate) images: plumb_xpkg::Client,
    pub(crate) routes: Arc<Routes>,
    /// The API server's URL, port and authority.
    pub(crate) url: String,
    pub(crate) api_port: u16,
    pub(crate) authority: Vec<u8>,
}
