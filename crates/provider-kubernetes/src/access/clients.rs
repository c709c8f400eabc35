//! One client for each kubeconfig, so that all who use it share its connections, discovery and watches.
//!
//! Different credentials never share, even for one cluster: a cache filled with the one's rights would leak to the other.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use plumb_client::Cluster;
use plumb_managed::Failure;
use tokio::sync::OnceCell;

use super::invalid;
use super::kubeconfig::CurrentContext;
use crate::settings::Permission;

pub(crate) struct Clients {
    /// Plumbline's own cluster. The other clients may write only while its client may.
    home: Cluster,
    /// Plumbline's own way to its cluster, but as the provider's service account.
    impersonating: kube::Config,
    injected: OnceLock<Result<Cluster, Failure>>,
    by_kubeconfig: Mutex<HashMap<Vec<u8>, Weak<SharedClient>>>,
}

/// A client, which stays shared for as long as someone holds it.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) cluster: Cluster,
    shared: Option<Arc<SharedClient>>,
}

struct SharedClient {
    kubeconfig: CurrentContext,
    permissions: Vec<(Permission, &'static str)>,
    cluster: OnceCell<Cluster>,
    expired: AtomicBool,
}

impl Client {
    /// Whether it leads to Plumbline's own cluster, as the provider's service account.
    pub(super) fn is_injected(&self) -> bool {
        self.shared.is_none()
    }

    /// Has the credentials loaded again after the server has refused them, if they come from a file or a plugin.
    pub(crate) fn expire(&self) {
        if let Some(shared) = &self.shared
            && !shared.permissions.is_empty()
        {
            shared.expired.store(true, Ordering::Relaxed);
        }
    }
}

impl Clients {
    pub(crate) fn new(mut own: kube::Config, namespace: &str, account: &str, home: Cluster) -> Self {
        let user = &mut own.auth_info;
        user.impersonate = Some(format!("system:serviceaccount:{namespace}:{account}"));
        user.impersonate_groups = None;
        user.impersonate_uid = None;
        user.impersonate_user_extra = None;
        Self { home, impersonating: own, injected: OnceLock::new(), by_kubeconfig: Mutex::default() }
    }

    /// The client for Plumbline's own cluster, with the rights of the provider's service account.
    pub(crate) fn injected(&self) -> Result<Client, Failure> {
        let cluster = self.injected.get_or_init(|| Ok(self.home.as_another(self.impersonating.clone())?));
        Ok(Client { cluster: cluster.clone()?, shared: None })
    }

    /// The client for a kubeconfig. `permit` is asked on every use, and before anything is read or run.
    pub(super) async fn for_kubeconfig(
        &self,
        kubeconfig: Vec<u8>,
        permit: impl Fn(Permission, &str) -> Result<(), Failure>,
    ) -> Result<Client, Failure> {
        let shared = self.share(kubeconfig).map_err(|why| invalid(unusable(&why)))?;
        for (permission, action) in &shared.permissions {
            permit(*permission, action)?;
        }
        let cluster = shared.cluster.get_or_try_init(|| self.build(&shared)).await?.clone();
        Ok(Client { cluster, shared: Some(shared) })
    }

    fn share(&self, text: Vec<u8>) -> Result<Arc<SharedClient>, String> {
        let is_good = |shared: &Arc<SharedClient>| !shared.expired.load(Ordering::Relaxed);
        let mut known = self.by_kubeconfig.lock();
        if let Some(shared) = known.get(&text).and_then(Weak::upgrade).filter(is_good) {
            return Ok(shared);
        }
        let kubeconfig = CurrentContext::parse(&text)?;
        let permissions = kubeconfig.permissions();
        let shared =
            Arc::new(SharedClient { kubeconfig, permissions, cluster: OnceCell::new(), expired: false.into() });
        known.retain(|_, other| other.strong_count() > 0);
        known.insert(text, Arc::downgrade(&shared));
        Ok(shared)
    }

    async fn build(&self, shared: &SharedClient) -> Result<Cluster, Failure> {
        if shared.kubeconfig.uses_pod_token() {
            return Err(invalid(unusable("its tokenFile is Plumbline's own token; use the source InjectedIdentity")));
        }
        let mut config = shared.kubeconfig.clone().load().await.map_err(|why| Failure::retryable(unusable(&why)))?;
        config.headers.extend(self.impersonating.headers.iter().filter(|(name, _)| name == "user-agent").cloned());
        // The library's error would quote a plugin's environment and output.
        let why = if shared.permissions.iter().any(|(permission, _)| *permission == Permission::Exec) {
            "its exec plugin or auth-provider gave no credentials"
        } else {
            "its user's certificate, key or token cannot be loaded"
        };
        let home = self.home.clone();
        let built = tokio::task::spawn_blocking(move || home.remote(config)).await;
        built.ok().and_then(Result::ok).ok_or_else(|| Failure::retryable(unusable(why)))
    }
}

fn unusable(why: &str) -> String {
    format!("the kubeconfig is unusable: {why}")
}
