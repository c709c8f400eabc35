//! A pod's container as the node sees it, to look at it and to harm it in ways that the API has no verb for.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::Object;
use crate::object::text;

/// Where containerd keeps the state of the kubelet's containers.
const TASKS: &str = "/run/containerd/io.containerd.runtime.v2.task/k8s.io";

/// The process of a running container.
#[derive(Clone, Copy, Debug)]
pub struct Container(Pid);

impl Container {
    /// A pod's first container, which must be running.
    #[track_caller]
    pub fn of(pod: &Value) -> Self {
        let id = text(&pod["status"]["containerStatuses"][0]["containerID"]).trim_start_matches("containerd://");
        let Ok(pid) = fs::read_to_string(format!("{TASKS}/{id}/init.pid")) else {
            panic!("pod {} does not run: {}", pod.name(), pod["status"]);
        };
        Self(Pid::from_raw(pid.trim().parse().unwrap()).unwrap())
    }

    /// Ends it without warning, as the kernel does when memory runs out.
    pub fn kill(self) {
        kill_process(self.0, Signal::KILL).unwrap();
    }

    /// Makes it hang.
    pub fn freeze(self) {
        kill_process(self.0, Signal::STOP).unwrap();
    }

    /// Lets it go on after [`Self::freeze`].
    pub fn thaw(self) {
        kill_process(self.0, Signal::CONT).unwrap();
    }

    /// The first value of a field of `/proc/PID/status`, such as `Uid`.
    pub fn status(self, field: &str) -> String {
        let status = self.read("status");
        let values = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        values.and_then(|values| values.split_whitespace().next()).unwrap_or_default().to_owned()
    }

    /// Whether its root filesystem is mounted read-only.
    pub fn has_read_only_root(self) -> bool {
        let is_read_only_root =
            |mount: &str| matches!(Vec::from_iter(mount.split([' ', ',']))[..], [_, "/", _, "ro", ..]);
        self.read("mounts").lines().any(is_read_only_root)
    }

    fn read(self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.0.as_raw_pid())).unwrap()
    }
}
