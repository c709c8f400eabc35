//! Runs a function's package through the command line of Docker or Podman, as `crossplane render`'s annotations say.

use std::net::IpAddr;
use std::process::Stdio;
use std::time::Duration;

use plumb_api::package;
use plumb_container::ContainerEngine;
use plumb_function::protocol::Request;
use plumb_function::remote::Remote;
use plumb_function::{CallError, Function};

const PREFIX: &str = "render.crossplane.io/runtime-docker-";
pub(super) const IMAGE: &str = "render.crossplane.io/runtime-docker-image";
const PORT: u16 = 9443;
const POLL: Duration = Duration::from_millis(250);

/// How to start a container, and what to do with it afterwards.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ContainerSpec {
    image: String,
    name: Option<String>,
    network: Option<String>,
    /// The host to call, if it is not the address that the port is published on.
    host: Option<String>,
    address: IpAddr,
    pull: &'static str,
    environment: Vec<String>,
    /// The engine's command that ends it. Without one it keeps running.
    clean_up: Option<&'static [&'static str]>,
}

impl ContainerSpec {
    pub(super) fn of(function: &package::Function) -> Result<Self, String> {
        let annotated =
            |key: &str| function.metadata.annotations.get(&format!("{PREFIX}{key}")).filter(|value| !value.is_empty());
        let invalid = |key: &str, allowed: &str| format!("{PREFIX}{key} must be {allowed}");
        let pull = match annotated("pull-policy").map(String::as_str) {
            None | Some("IfNotPresent") => "missing",
            Some("Always") => "always",
            Some("Never") => "never",
            Some(_) => return Err(invalid("pull-policy", "IfNotPresent, Always or Never")),
        };
        let clean_up: Option<&[&str]> = match annotated("cleanup").map(String::as_str) {
            None | Some("Remove") => Some(&["rm", "--force"]),
            Some("Stop") => Some(&["stop"]),
            Some("Orphan") => None,
            Some(_) => return Err(invalid("cleanup", "Remove, Stop or Orphan")),
        };
        let environment: Vec<String> = annotated("env").iter().flat_map(|all| all.split(',')).map(Into::into).collect();
        // A name alone would hand the container that variable of the user's own environment.
        if environment.iter().any(|pair| !pair.contains('=')) {
            return Err(invalid("env", "KEY=VALUE pairs, separated by commas"));
        }
        let address = annotated("publish-address").map_or("127.0.0.1", String::as_str).parse();
        let image = annotated("image").unwrap_or(&function.spec.package).clone();
        let name = annotated("name").cloned();
        if let Some(option) = name.iter().chain([&image]).find(|word| word.starts_with('-') || word.is_empty()) {
            return Err(format!("{option:?} is not the name of an image or container"));
        }
        let address = address.map_err(|_| invalid("publish-address", "an IP address"))?;
        let network = annotated("network").cloned();
        let host = annotated("target").cloned();
        Ok(Self { image, name, network, host, address, pull, environment, clean_up })
    }

    fn run_arguments(&self) -> Vec<String> {
        let mut arguments = vec!["run".into(), "--detach".into(), format!("--pull={}", self.pull)];
        arguments.push(match &self.network {
            Some(network) => format!("--network={network}"),
            None => format!("--publish={}::{PORT}", bracketed(self.address)),
        });
        if let Some(name) = &self.name {
            arguments.push(format!("--name={name}"));
        }
        arguments.extend(self.environment.iter().map(|pair| format!("--env={pair}")));
        arguments.extend([self.image.clone(), "--insecure".into()]);
        arguments
    }
}

fn bracketed(address: IpAddr) -> String {
    if address.is_ipv6() { format!("[{address}]") } else { address.to_string() }
}

/// A container that has been started.
pub(super) struct Container {
    pub(super) spec: ContainerSpec,
    /// Its `host:port`.
    pub(super) target: String,
    engine: ContainerEngine,
    id: String,
}

impl Container {
    /// Starts a container. If the spec names one that exists, that is used again.
    pub(super) async fn start(spec: ContainerSpec) -> Result<Self, String> {
        let engine = installed_engine().await?;
        let id = match &spec.name {
            Some(name) if engine.run(&["start", name]).await.is_ok() => name.clone(),
            _ => engine.run(&spec.run_arguments()).await?,
        };
        let mut container = Self { spec, target: String::new(), engine, id };
        container.target = container.find_target().await?;
        Ok(container)
    }

    async fn find_target(&self) -> Result<String, String> {
        if self.spec.network.is_some() {
            return Ok(format!("{}:{PORT}", self.inspect("{{.Name}}").await?.trim_start_matches('/')));
        }
        let published = self.engine.run(&["port", &self.id, &format!("{PORT}/tcp")]).await?;
        let (_, port) = published.rsplit_once(':').ok_or("its port was not published")?;
        let address = Some(self.spec.address).filter(|address| !address.is_unspecified());
        let named = self.spec.host.as_ref().map(|host| host.parse().map_or_else(|_| host.clone(), bracketed));
        let host = named.or(address.map(bracketed));
        Ok(format!("{}:{port}", host.as_deref().unwrap_or("localhost")))
    }

    /// An engine accepts connections before the function does, so only an answer shows that it has started.
    pub(super) async fn wait_until_serving(&self, remote: &Remote) -> Result<(), String> {
        while let Err(CallError::Unreachable { .. }) = remote.run(&Request::default()).await {
            if self.inspect("{{.State.Running}}").await? != "true" {
                return Err(format!(
                    "that has exited: run `{} run {} --insecure` to see why",
                    self.engine, self.spec.image
                ));
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    async fn inspect(&self, template: &str) -> Result<String, String> {
        self.engine.run(&["inspect", "--format", template, &self.id]).await
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if let Some(arguments) = self.spec.clean_up {
            // The outcome has been decided, and a container that stays does not change it.
            drop(self.engine.command().args(arguments).arg(&self.id).stdin(Stdio::null()).output());
        }
    }
}

async fn installed_engine() -> Result<ContainerEngine, String> {
    let usual = ContainerEngine::usual();
    for engine in &usual {
        if engine.is_installed().await {
            return Ok(engine.clone());
        }
    }
    Err(format!("neither {} nor {} is installed", usual[0], usual[1]))
}
