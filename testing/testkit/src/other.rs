//! A second cluster, which the engine reaches only through a kubeconfig that a test gives it.

use std::ops::Deref;

use plumb_local::{Cluster, Folder, Options, User};

use crate::{Client, Scratch, binaries, block_on};

/// A cluster of one test's own. It dereferences to an administrator's [`Client`].
pub struct OtherCluster {
    client: Client,
    cluster: Cluster,
    scratch: Scratch,
}

impl OtherCluster {
    /// Starts an empty one.
    pub fn start() -> Self {
        Self::start_in(Scratch::default())
    }

    fn start_in(scratch: Scratch) -> Self {
        let options = Options { etcd_flags: vec!["--unsafe-no-fsync".to_owned()], ..Options::default() };
        let folder = Folder::open(&scratch.join("cluster")).unwrap();
        let cluster = block_on(Cluster::start(&binaries(), folder, &options)).unwrap_or_else(|error| panic!("{error}"));
        Self { client: Client::new(cluster.client(User::Admin).unwrap(), cluster.url()), cluster, scratch }
    }

    /// The content of an administrator's kubeconfig.
    pub fn kubeconfig(&self) -> String {
        std::fs::read_to_string(self.cluster.kubeconfig(User::Admin)).unwrap()
    }

    /// Stops it, runs `meanwhile`, and starts it again with its data and port.
    #[must_use]
    pub fn restart_after(self, meanwhile: impl FnOnce()) -> Self {
        block_on(self.cluster.stop());
        meanwhile();
        Self::start_in(self.scratch)
    }
}

impl Deref for OtherCluster {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
