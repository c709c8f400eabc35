//! Runs a package through the command line of Docker or Podman.

use std::path::Path;
use std::process::Command;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use plumb_container::ContainerEngine;
use plumb_local::Process;
use serde_json::{Value, json};

use crate::files;
use crate::port::{Owner, Port, listeners};
use crate::program::{ImagePull, Launch, Program};
use crate::sources::data_of;
use crate::volumes::Mount;

const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

/// Which container engine runs packages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EngineChoice {
    /// The first of Docker and Podman that works.
    Auto,
    /// No engine is used.
    None,
    /// This program, which takes Docker's arguments.
    Program(String),
}

impl FromStr for EngineChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "" => Err("it must be auto, none or a program"),
            "auto" => Ok(Self::Auto),
            "none" => Ok(Self::None),
            program => Ok(Self::Program(program.to_owned())),
        }
    }
}

impl EngineChoice {
    /// An engine that answers, since a client may well be installed without one. Or else why there is none.
    pub(crate) async fn find(&self) -> Result<ContainerEngine> {
        let candidates = match self {
            Self::Auto => ContainerEngine::usual().into(),
            Self::None => bail!("--container-engine is none"),
            Self::Program(program) => vec![ContainerEngine::new(program)],
        };
        let mut failures = Vec::new();
        for engine in candidates {
            match tokio::time::timeout(PROBE_TIMEOUT, engine.run(&["info"])).await {
                Ok(Ok(_)) => return Ok(engine),
                _ if !engine.is_installed().await => failures.push(format!("{engine} is not installed")),
                _ => failures.push(format!("`{engine} info` fails")),
            }
        }
        bail!(failures.join(", and "))
    }
}

/// Has the engine pull an image that it lacks: with its own logins, and failing that with each pull Secret.
pub(crate) async fn obtain(engine: &ContainerEngine, pull: &ImagePull, folder: &Path) -> Result<()> {
    let image = pull.image.to_string();
    if engine.run(&["image", "inspect", &image]).await.is_ok() {
        return Ok(());
    }
    let arguments = ["pull", "--quiet", &image];
    let mut outcome = engine.run(&arguments).await;
    for secret in &pull.secrets {
        let Some(config) = data_of(secret)?.remove(".dockerconfigjson") else { continue };
        if outcome.is_ok() {
            continue;
        }
        // The rest of such a file could name programs for the engine to run.
        let logins = json!({"auths": serde_json::from_slice::<Value>(&config).unwrap_or_default()["auths"]});
        let folder = folder.join("login");
        let file = folder.join("config.json");
        files::write(&file, logins.to_string().as_bytes())?;
        outcome = engine.run_with(&arguments, &[("DOCKER_CONFIG", &folder), ("REGISTRY_AUTH_FILE", &file)]).await;
    }
    outcome.map(drop).map_err(|error| anyhow!(error))
}

/// Starts the container. The engine's client stays attached, so it passes on output, signals and the exit status.
pub(crate) fn start(engine: &ContainerEngine, pull: &ImagePull, launch: &Launch<'_>, api_port: u16) -> Result<Program> {
    // The port keeps the name apart from those of other clusters, which may run the same package.
    let name = format!("plumb-{}-{}", launch.workload.name(), launch.port);
    let mut command = engine.command();
    command.args(["run", "--rm", "--pull=never", "--label=plumbline.dev/up", &format!("--name={name}")]);
    command.args(security_flags(launch)).args(launch.mounts.iter().map(mount));
    let default_port = launch.workload.port().1;
    let default_port = if launch.workload.is_function {
        command.arg(format!("--publish=127.0.0.1:{}:{default_port}", launch.port));
        None
    } else {
        // From any other network, the API server's loopback is out of reach.
        command.args(["--network=host", "--env=KUBERNETES_SERVICE_HOST=127.0.0.1"]);
        command.arg(format!("--env=KUBERNETES_SERVICE_PORT={api_port}"));
        Some((default_port, Owner::NotAmong(listeners(default_port))))
    };
    pass_variables(&mut command, launch)?;
    if let Some(folder) = launch.workload.container()["workingDir"].as_str() {
        command.arg(format!("--workdir={folder}"));
    }
    if let Some(program) = launch.command.first() {
        command.arg(format!("--entrypoint={program}"));
    }
    command.arg(pull.image.to_string()).args(launch.command.iter().skip(1)).args(&launch.arguments);

    let remove = [&engine.to_string(), "rm", "--force", &name];
    let process = Process::spawn_with_cleanup("the package's container", &mut command, launch.log.clone(), &remove)?;
    Ok(Program {
        process,
        port: Port { offered: launch.port, default_port },
        description: format!("in a container of {engine}"),
    })
}

fn security_flags(launch: &Launch<'_>) -> Vec<String> {
    let contexts = [&launch.workload.container()["securityContext"], &launch.workload.pod()["securityContext"]];
    let id = |field| contexts.iter().find_map(|context| context[field].as_i64());
    let mut flags = Vec::new();
    if let Some(user) = id("runAsUser") {
        flags.push(format!("--user={user}:{}", id("runAsGroup").unwrap_or(0)));
    }
    flags.push("--security-opt=no-new-privileges".to_owned());
    flags
}

/// The `--mount` flag for a mount. Its value is CSV, so the paths are quoted.
fn mount(mount: &Mount) -> String {
    let field = |text: String| format!("\"{}\"", text.replace('"', "\"\""));
    let source = field(format!("src={}", mount.source.display()));
    let target = field(format!("dst={}", mount.target));
    format!("--mount=type=bind,{source},{target}{}", if mount.is_writable { "" } else { ",readonly" })
}

/// Any user of this machine can read a command line, and the client's own environment would let a package steer the
/// client. That leaves a file, which has no way to hold a line break.
fn pass_variables(command: &mut Command, launch: &Launch<'_>) -> Result<()> {
    let mut lines = String::new();
    for (name, value) in &launch.variables {
        if value.contains(['\n', '\r']) {
            bail!("its variable {name:?} has a line break, which a container cannot be given here; mount it as a file");
        }
        lines += &format!("{name}={value}\n");
    }
    let file = launch.folder.join("variables");
    files::write(&file, lines.as_bytes())?;
    command.arg(format!("--env-file={}", file.display()));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_add_options_to_its_mount() {
        let odd = Mount { source: "/my \"data\"".into(), target: "/a,src=/etc".into(), is_writable: false };
        assert_eq!(mount(&odd), r#"--mount=type=bind,"src=/my ""data""","dst=/a,src=/etc",readonly"#);
    }

    #[tokio::test]
    async fn a_client_without_an_engine_is_told_from_none() {
        let why = async |choice: &str| choice.parse::<EngineChoice>().unwrap().find().await.unwrap_err().to_string();
        assert_eq!(why("false").await, "`false info` fails");
        assert_eq!(why("/nonexistent/docker").await, "/nonexistent/docker is not installed");
    }
}
