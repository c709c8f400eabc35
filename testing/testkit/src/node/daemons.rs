//! Configures and starts the programs that turn a control plane into a cluster with a node.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use plumb_local::Process;
use serde_json::json;

use super::{ADDRESS, NAME, POD_RANGE, Tools};
use crate::{Registry, Scratch};

const RUNTIME_SOCKET: &str = "/run/containerd/containerd.sock";

pub(super) struct Daemons<'a> {
    pub(super) tools: Tools,
    pub(super) scratch: &'a Scratch,
    /// An administrator's.
    pub(super) kubeconfig: PathBuf,
    /// Vouches for the API server when that calls the kubelet.
    pub(super) authority: PathBuf,
}

impl Daemons<'_> {
    pub(super) fn start(&self, registry: &Registry, sandbox_image: &str) -> Vec<Process> {
        let containerd = self.containerd(registry, sandbox_image);
        // The kubelet ends at once if it finds no runtime.
        crate::until("containerd listens", || fs::exists(RUNTIME_SOCKET).unwrap());
        vec![containerd, self.kubelet(), self.scheduler(), self.proxy(), self.dns()]
    }

    fn containerd(&self, registry: &Registry, sandbox_image: &str) -> Process {
        let hosts = format!("registries/{}", registry.host());
        for folder in [&hosts, "cni"] {
            fs::create_dir_all(self.scratch.join(folder)).unwrap();
        }
        self.scratch.write(&format!("{hosts}/ca.crt"), registry.ca_pem());
        // Each pod is routed over a link of its own. A bridge would hide replies from kube-proxy's rules, unless the
        // machine had loaded br_netfilter.
        let addresses = json!({"type": "host-local", "subnet": POD_RANGE, "routes": [{"dst": "0.0.0.0/0"}]});
        let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]});
        self.scratch.write("cni/pods.conflist", network.to_string());

        let [plugins, networks, registries] =
            [self.tools.network_plugins(), self.scratch.join("cni"), self.scratch.join("registries")];
        // Cgroups, AppArmor profiles and a lower OOM score are all the machine's to give.
        let config = format!(
            r#"
            version = 2
            disabled_plugins = ["io.containerd.internal.v1.opt"]

            [plugins."io.containerd.grpc.v1.cri"]
            disable_cgroup = true
            disable_apparmor = true
            restrict_oom_score_adj = true
            sandbox_image = {sandbox_image:?}
            cni.bin_dir = {plugins:?}
            cni.conf_dir = {networks:?}
            registry.config_path = {registries:?}
            "#
        );
        self.spawn("containerd", &[self.config_flag("--config", "containerd.toml", &config)])
    }

    fn kubelet(&self) -> Process {
        let config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": format!("unix://{RUNTIME_SOCKET}"),
            "authentication": {"x509": {"clientCAFile": self.authority}},
            "clusterDNS": [ADDRESS.to_string()],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            "volumePluginDir": self.scratch.join("volume-plugins"),
            // It then carries on where it may not change a kernel setting.
            "featureGates": {"KubeletInUserNamespace": true},
            "cgroupsPerQOS": false,
            "enforceNodeAllocatable": [],
            // The machine's memory and disks are not the node's alone, so no pod or image goes for want of them.
            "failSwapOn": false,
            "evictionHard": {"memory.available": "0%"},
            "imageGCHighThresholdPercent": 100,
        });
        let config = self.config_flag("--config", "kubelet.json", &config.to_string());
        let (name, address) = (format!("--hostname-override={NAME}"), format!("--node-ip={ADDRESS}"));
        self.spawn("kubelet", &[config, self.kubeconfig_flag(), name, address])
    }

    fn scheduler(&self) -> Process {
        self.spawn("kube-scheduler", &[self.kubeconfig_flag(), "--leader-elect=false".into(), "--secure-port=0".into()])
    }

    fn proxy(&self) -> Process {
        let config = json!({
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
            "kind": "KubeProxyConfiguration",
            "clientConnection": {"kubeconfig": self.kubeconfig},
            "hostnameOverride": NAME,
            "clusterCIDR": POD_RANGE,
            // Zero leaves each of these kernel settings as it is.
            "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
        });
        self.spawn("kube-proxy", &[self.config_flag("--config", "kube-proxy.json", &config.to_string())])
    }

    /// It knows the cluster's names, and forwards no question.
    fn dns(&self) -> Process {
        let kubeconfig = self.kubeconfig.display();
        let config = format!(
            ". {{
                bind {ADDRESS}
                kubernetes cluster.local {{
                    kubeconfig {kubeconfig}
                }}
            }}"
        );
        self.spawn("coredns", &[self.config_flag("-conf", "Corefile", &config)])
    }

    fn config_flag(&self, flag: &str, file: &str, content: &str) -> String {
        format!("{flag}={}", self.scratch.write(file, content).display())
    }

    fn kubeconfig_flag(&self) -> String {
        format!("--kubeconfig={}", self.kubeconfig.display())
    }

    fn spawn(&self, program: &'static str, flags: &[String]) -> Process {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", self.tools.path()).args(flags);
        let log = self.scratch.join(format!("{program}.log"));
        Process::spawn(program, &mut command, log).unwrap_or_else(|error| panic!("{error}"))
    }
}
