//! One client for each kubeconfig, so that all who use it share its connections, discovery and watches.
//!
//! Different credentials never share, even for one cluster: a cache filled with the one's rights would leak to the other.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use plumb_managed::Failure;
use plumb_runtime::Cluster;
use tokio::sync::OnceCell;

use super::invalid;
use super::kubeconfig::Described;
use crate::settings::Liberty;

pub(crate) struct Clients {
    /// Whose right to write they share.
    home: Cluster,
    /// Plumbline's own way to its cluster, but as the provider's service account.
    impersonating: kube::Config,
    injected: OnceLock<Result<Cluster, Failure>>,
    described: Mutex<HashMap<Vec<u8>, Weak<Shared>>>,
}

/// A client, which stays shared for as long as someone holds it.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) cluster: Cluster,
    shared: Option<Arc<Shared>>,
}

struct Shared {
    kubeconfig: Described,
    liberties: Vec<(Liberty, &'static str)>,
    cluster: OnceCell<Cluster>,
    expired: AtomicBool,
}

impl Client {
    /// Whether it leads to Plumbline's own cluster, as the provider's service account.
    pub(super) fn is_injected(&self) -> bool {
        self.shared.is_none()
    }

    /// After the server has refused the credentials. Those from a file or a plugin may be better when loaded again.
    pub(crate) fn expire(&self) {
        if let Some(shared) = self.shared.as_ref().filter(|shared| !shared.liberties.is_empty()) {
            shared.expired.store(true, Ordering::Relaxed);
        }
    }
}

impl Clients {
    pub(crate) fn new(mut own: kube::Config, namespace: &str, account: &str, home: Cluster) -> Self {
        let user = &mut own.auth_info;
        user.impersonate = Some(format!("system:serviceaccount:{namespace}:{account}"));
        (user.impersonate_groups, user.impersonate_uid, user.impersonate_user_extra) = (None, None, None);
        Self { home, impersonating: own, injected: OnceLock::new(), described: Mutex::default() }
    }

    /// The client for Plumbline's own cluster, with the rights of the provider's service account.
    pub(crate) fn injected(&self) -> Result<Client, Failure> {
        let cluster = self.injected.get_or_init(|| Ok(self.home.as_another(self.impersonating.clone())?));
        Ok(Client { cluster: cluster.clone()?, shared: None })
    }

    /// The client for a kubeconfig. `permit` is asked on every use, and before anything is read or run.
    pub(super) async fn described_by(
        &self,
        kubeconfig: Vec<u8>,
        permit: impl Fn(Liberty, &str) -> Result<(), Failure>,
    ) -> Result<Client, Failure> {
        let shared = self.share(kubeconfig).map_err(|why| invalid(unusable(&why)))?;
        shared.liberties.iter().try_for_each(|(liberty, deed)| permit(*liberty, deed))?;
        let cluster = shared.cluster.get_or_try_init(|| self.build(&shared)).await?.clone();
        Ok(Client { cluster, shared: Some(shared) })
    }

    fn share(&self, text: Vec<u8>) -> Result<Arc<Shared>, String> {
        let is_good = |shared: &Arc<Shared>| !shared.expired.load(Ordering::Relaxed);
        let mut known = self.described.lock();
        if let Some(shared) = known.get(&text).and_then(Weak::upgrade).filter(is_good) {
            return Ok(shared);
        }
        let kubeconfig = Described::parse(&text)?;
        let liberties = kubeconfig.liberties();
        let shared = Arc::new(Shared { kubeconfig, liberties, cluster: OnceCell::new(), expired: false.into() });
        known.retain(|_, other| other.strong_count() > 0);
        known.insert(text, Arc::downgrade(&shared));
        Ok(shared)
    }

    async fn build(&self, shared: &Shared) -> Result<Cluster, Failure> {
        if shared.kubeconfig.borrows_the_pods_token() {
            return Err(invalid(unusable("its tokenFile is Plumbline's own token; use the source InjectedIdentity")));
        }
        let mut config = shared.kubeconfig.clone().load().await.map_err(|why| Failure::retryable(unusable(&why)))?;
        config.headers.extend(self.impersonating.headers.iter().filter(|(name, _)| name == "user-agent").cloned());
        // The library's error would quote a plugin's environment and output.
        let why = match shared.liberties.iter().any(|(liberty, _)| *liberty == Liberty::Exec) {
            true => "its exec plugin or auth-provider gave no credentials",
            false => "its user's certificate, key or token cannot be loaded",
        };
        let home = self.home.clone();
        let built = tokio::task::spawn_blocking(move || home.remote(config)).await;
        built.ok().and_then(Result::ok).ok_or_else(|| Failure::retryable(unusable(why)))
    }
}

fn unusable(why: &str) -> String {
    format!("the kubeconfig is unusable: {why}")
}
