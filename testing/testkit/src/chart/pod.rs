//! One of the chart's pods, as a process on loopback.

use std::path::{Path, PathBuf};
use std::process::Command;

use plumb_local::{Process, free_port};
use serde_json::{Value, json};

use super::{Release, arguments};
use crate::manifests::object;
use crate::object::{items, text};
use crate::wait::TIMEOUT;
use crate::{block_on, until};

/// It has its Deployment's arguments and variables, and a token of its account. Dropping it kills it.
pub struct Pod {
    process: Process,
    readiness_url: String,
    http: reqwest::Client,
}

impl Release {
    /// Starts a pod of a Deployment that runs `plumb`. It must not be asked for admission: its Service leads nowhere.
    #[track_caller]
    pub fn start(&self, deployment: &str, plumb: impl AsRef<Path>) -> Pod {
        let spec = self.pod_spec(deployment);
        let (container, probes_port) = (&spec["containers"][0], free_port().unwrap());
        let mut command = Command::new(plumb.as_ref());
        command.env_clear().env("KUBECONFIG", self.token_kubeconfig(text(&spec["serviceAccountName"])));
        let is_mounted = |path: &str| items(&container["volumeMounts"]).iter().any(|mount| mount["mountPath"] == path);
        for variable in items(&container["env"]) {
            let (name, value) = (text(&variable["name"]), text(&variable["value"]));
            command.env(name, if is_mounted(value) { self.scratch.join(name) } else { value.into() });
        }
        command.args(arguments(&spec));
        command.args(["--bind-address=127.0.0.1", "--metrics-port=0", &format!("--health-probe-port={probes_port}")]);
        if arguments(&spec).any(|argument| argument.starts_with("--webhook-port=")) {
            command.arg("--webhook-port=0");
        }

        let log = self.scratch.join(format!("{deployment}-{probes_port}.log"));
        let probe = text(&container["readinessProbe"]["httpGet"]["path"]);
        Pod {
            process: Process::spawn("plumb", &mut command, log).unwrap(),
            readiness_url: format!("http://127.0.0.1:{probes_port}{probe}"),
            http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
        }
    }

    fn token_kubeconfig(&self, account: &str) -> PathBuf {
        let path = format!("{}/token", self.client.path(&Self::handle("v1", "ServiceAccount", account)));
        let issued = self.client.post_path(&path, &object("authentication.k8s.io/v1", "TokenRequest", account));
        let mut config: Value = serde_json::from_slice(&std::fs::read(&self.kubeconfig).unwrap()).unwrap();
        config["users"][0]["user"] = json!({"token": issued.unwrap()["status"]["token"]});
        let (partial, whole) = (self.scratch.write("partial", config.to_string()), self.scratch.join(account));
        // Another pod of the account may be reading it.
        std::fs::rename(partial, &whole).unwrap();
        whole
    }
}

impl Pod {
    /// Waits until it passes its readiness probe.
    #[track_caller]
    #[must_use]
    pub fn ready(mut self) -> Self {
        until("the pod is ready", || {
            self.process.check().unwrap_or_else(|error| panic!("{error}"));
            let answer = block_on(async { self.http.get(&self.readiness_url).send().await });
            answer.is_ok_and(|answer| answer.status().is_success())
        });
        self
    }

    /// All that it has logged.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.process.log()).unwrap()
    }

    /// Sends SIGTERM, and fails unless it ends well. Returns its log.
    #[track_caller]
    pub fn terminate(mut self) -> String {
        let status = block_on(self.process.stop(TIMEOUT));
        assert!(status.is_some_and(|status| status.success()), "{}", self.log());
        self.log()
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("The end of a pod's log:\n{}", lines[lines.len().saturating_sub(15)..].join("\n"));
        }
    }
}
