//! Where a node keeps its things in a cluster's data folder.

use std::path::{Path, PathBuf};

use anyhow::Result;
use plumb_local::Folder;
use serde_json::json;

use crate::files;

/// Relative to the data folder, in which the API server runs. A socket's path may have only about a hundred bytes.
const SOCKET: &str = "packages/gateway.sock";

/// The files through which the API server and the controllers reach what a node runs.
#[derive(Clone, Debug)]
pub struct Layout(PathBuf);

impl Layout {
    /// Prepares a folder for a cluster that has yet to start.
    pub fn prepare(folder: &Folder) -> Result<Self> {
        let layout = Self(folder.path().to_owned());
        let egress = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{
                "name": "cluster",
                "connection": {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": SOCKET}}},
            }],
        });
        files::write(&layout.egress(), egress.to_string().as_bytes())?;
        files::write(&layout.address_book(), b"")?;
        Ok(layout)
    }

    /// Makes the API server call Services through the node.
    pub fn api_server_flag(&self) -> String {
        format!("--egress-selector-config-file={}", self.egress().display())
    }

    /// Lists, as lines of `host:port ip:port`, where each function's Service leads.
    pub fn address_book(&self) -> PathBuf {
        self.0.join("packages/addresses")
    }

    /// Where pulled images are kept.
    pub fn cache(&self) -> PathBuf {
        self.0.join("packages/cache")
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.0.join(SOCKET)
    }

    /// Has a folder for each Deployment, named by its UID.
    pub(crate) fn pods(&self) -> PathBuf {
        self.0.join("packages/pods")
    }

    pub(crate) fn log(&self, deployment: &str) -> PathBuf {
        self.0.join("logs/packages").join(Path::new(deployment).with_added_extension("log"))
    }

    fn egress(&self) -> PathBuf {
        self.0.join("packages/egress.json")
    }
}
