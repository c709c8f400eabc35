//! A client's settings.

use std::path::PathBuf;
use std::time::Duration;

use crate::Limits;

/// How to reach registries, and where to keep what they give.
#[derive(Clone, Debug)]
pub struct Options {
    /// The cache's folder. It is made when something is first kept.
    pub cache_dir: PathBuf,
    /// Past this size, the least recently used entries go.
    pub max_cache_bytes: u64,
    /// Certificates in PEM to trust beside the system's.
    pub ca_bundle: Option<Vec<u8>>,
    /// Whether any certificate will do.
    pub insecure_skip_tls_verify: bool,
    /// How long a registry may be silent.
    pub timeout: Duration,
    /// What we call ourselves.
    pub user_agent: String,
    /// What is too large.
    pub limits: Limits,
}

impl Options {
    /// The defaults.
    pub fn new(cache_dir: impl Into<PathBuf>) -> Self {
        Self {
            cache_dir: cache_dir.into(),
            max_cache_bytes: 2 << 30,
            ca_bundle: None,
            insecure_skip_tls_verify: false,
            timeout: Duration::from_secs(30),
            user_agent: concat!("plumbline/", env!("CARGO_PKG_VERSION")).into(),
            limits: Limits::default(),
        }
    }
}
