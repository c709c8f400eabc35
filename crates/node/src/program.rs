//! What either way of running a package is given, and what it gives back.

use std::path::PathBuf;

use anyhow::Result;
use plumb_api::names::annotation::DIGEST;
use plumb_local::{Process, free_port};
use plumb_object::ObjectExt;
use plumb_object::json::{items, text};
use plumb_xpkg::Reference;
use serde_json::Value;

use crate::api::{Api, core};
use crate::environment::{self, Variables};
use crate::port::Port;
use crate::sources::Sources;
use crate::volumes::{ACCOUNT, Mount};
use crate::workload::Workload;

/// A container with everything looked up. Paths in it are those that a container would see.
pub(crate) struct Launch<'a> {
    pub(crate) workload: &'a Workload,
    pub(crate) command: Vec<String>,
    pub(crate) arguments: Vec<String>,
    pub(crate) variables: Variables,
    pub(crate) mounts: Vec<Mount>,
    /// A free port of loopback, for it to serve on.
    pub(crate) port: u16,
    /// The pod's own folder.
    pub(crate) folder: PathBuf,
    pub(crate) log: PathBuf,
}

impl<'a> Launch<'a> {
    pub(crate) fn new(
        workload: &'a Workload,
        sources: &Sources,
        mounts: Vec<Mount>,
        folder: PathBuf,
        log: PathBuf,
    ) -> Result<Self> {
        let container = workload.container();
        let port = free_port()?;
        let mut variables = environment::variables(workload, sources)?;
        let command = environment::words(&container["command"], &variables)?;
        let arguments = environment::words(&container["args"], &variables)?;
        variables.entry("KUBECONFIG".into()).or_insert_with(|| format!("{ACCOUNT}/kubeconfig"));
        if !workload.is_function {
            // No standard says how to move a provider's ports. Those that can be moved mostly read these.
            variables.insert("WEBHOOK_PORT".into(), port.to_string());
            for name in ["METRICS_BIND_ADDRESS", "HEALTH_PROBE_BIND_ADDRESS"] {
                variables.insert(name.into(), format!("127.0.0.1:{}", free_port()?));
            }
        }
        Ok(Self { workload, command, arguments, variables, mounts, port, folder, log })
    }
}

/// An image, and the Secrets that may give access to it.
pub(crate) struct ImagePull {
    pub(crate) image: Reference,
    pub(crate) secrets: Vec<Value>,
}

impl ImagePull {
    /// The revision's own image is pinned, so that a tag which has moved since does not change what runs.
    pub(crate) async fn of(workload: &Workload, api: &Api) -> Result<Self> {
        let revision = api.get(&workload.revision()).await?.unwrap_or_default();
        let mut image: Reference = text(&workload.container()["image"]).parse()?;
        // The registry may have been rewritten, or be spelt another way.
        let last_segment = |image: &Reference| image.to_string().rsplit('/').next().map(str::to_owned);
        if let Some(digest) = revision.annotation(DIGEST)
            && text(&revision["spec"]["image"]).parse().is_ok_and(|own| last_segment(&own) == last_segment(&image))
        {
            image = image.with_digest(&digest.parse()?);
        }
        // A tag beside a digest says nothing, and not every container engine accepts both.
        if let Some(digest) = image.digest().cloned() {
            image = image.with_digest(&digest);
        }

        let namespace = workload.namespace();
        let account =
            api.get(&core("ServiceAccount", namespace, workload.service_account())).await?.unwrap_or_default();
        let mut secrets = Vec::new();
        for secret in items(&workload.pod()["imagePullSecrets"]).iter().chain(items(&account["imagePullSecrets"])) {
            secrets.extend(api.get(&core("Secret", namespace, text(&secret["name"]))).await?);
        }
        Ok(Self { image, secrets })
    }
}

/// A package's program, running. Dropping it kills it.
pub(crate) struct Program {
    pub(crate) process: Process,
    pub(crate) port: Port,
    /// How it runs, such as "as a local process".
    pub(crate) description: String,
}
