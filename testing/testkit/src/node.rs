//! A Kubernetes of one node whose pods really run, for the end-to-end tests. A test starts from a [`Site`].
//!
//! It is the control plane of every other test, with a scheduler, a kubelet, containerd, kube-proxy and DNS beside it.
//! It starts only under `scripts/confine`, where cgroups are read-only, so no pod's CPU or memory is limited.

mod container;
mod daemons;
mod image;
mod installation;
pub mod pod;
mod site;
mod tools;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;

use parking_lot::Mutex;
use plumb_local::{Authority, Cluster, Credentials, Folder, Options, Process, User};

pub use self::container::Container;
use self::daemons::Daemons;
use self::image::Images;
pub use self::installation::{FUNCTIONS, TAGS};
pub use self::site::Site;
use self::tools::Tools;
use crate::manifests::object;
use crate::{Client, Object, Registry, Scratch, binaries, block_on, pinned, tool, until};

const NAME: &str = "node";
const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 200, 0, 1);
const POD_RANGE: &str = "10.201.0.0/24";
/// The address of the Service `kubernetes`, which is the first in the range of every local cluster.
const API_SERVICE: &str = "10.96.0.1";
/// Made by `scripts/confine`, in a filesystem that nothing outside it sees.
const CONFINED: &str = "/run/confined";

/// Gets all that a node runs. It has to be done beforehand, since a confined process reaches no network.
pub fn download_tools() {
    binaries();
    pinned("helm");
    Tools::obtain();
}

struct Node {
    client: Client,
    registry: Registry,
    images: Images,
    daemons: Mutex<Vec<Process>>,
    cluster: Cluster,
    scratch: Scratch,
}

impl Node {
    /// Starts it, and waits until it takes pods. `programs` is the folder of Cargo's binaries.
    fn start(programs: &Path) -> Self {
        assert!(Path::new(CONFINED).exists(), "this test needs a node of its own: run it with `make e2e`");
        set_up_network();
        let scratch = Scratch::default();
        let authority = Authority::new(NAME).unwrap();
        let api_server = authority.issue(API_SERVICE, Some("system:masters"), &scratch.join("api-server")).unwrap();
        let cluster = start_control_plane(&scratch, &api_server);
        let client = Client::new(cluster.client(User::Admin).unwrap(), cluster.url());

        let (registry, images) = (Registry::with_tls_at(ADDRESS), Images::new(programs));
        let sandbox_image = registry.push("pause:v1", &images.pod().cmd(&["idle"])).reference;
        let daemons = Daemons {
            tools: Tools::obtain(),
            scratch: &scratch,
            kubeconfig: cluster.kubeconfig(User::Admin),
            authority: api_server.authority(),
        };
        let daemons = daemons.start(&registry, &sandbox_image).into();
        let node = Self { client, registry, images, daemons, cluster, scratch };
        until("the node takes pods", || {
            node.check_daemons();
            let takes_pods =
                |it: serde_json::Value| it.condition("Ready")["status"] == "True" && it["spec"]["taints"].is_null();
            node.client.find(&object("v1", "Node", NAME)).is_some_and(takes_pods)
        });
        node
    }

    fn kubeconfig(&self) -> PathBuf {
        self.cluster.kubeconfig(User::Admin)
    }

    /// Fails, with the end of its log, if one of the node's programs has ended.
    fn check_daemons(&self) {
        self.daemons.lock().iter_mut().try_for_each(Process::check).unwrap_or_else(|error| panic!("{error}"));
    }

    /// A command that knows of this cluster and no other.
    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("HOME", self.scratch.join("")).env("KUBECONFIG", self.kubeconfig());
        command
    }
}

/// Gives the node an address, and a default route so that packets for Services reach the rules of kube-proxy.
/// The other end of its link is in the same namespace, and answers nothing.
fn set_up_network() {
    let address = format!("address add {ADDRESS}/32 dev uplink");
    for words in [
        "link set lo up",
        "link add uplink up type veth peer name nowhere",
        "link set nowhere up",
        &address,
        "route add default dev uplink",
    ] {
        let output = tool("ip").args(words.split(' ')).output().unwrap();
        assert!(output.status.success(), "ip {words}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

/// A local cluster's control plane, opened to pods. Of two values for a flag, these programs take the last.
fn start_control_plane(scratch: &Scratch, identity: &Credentials) -> Cluster {
    let [authority, certificate, key] =
        [identity.authority(), identity.certificate(), identity.key()].map(|path| path.display().to_string());
    let options = Options {
        etcd_flags: vec!["--unsafe-no-fsync".to_owned()],
        api_server_flags: vec![
            "--bind-address=0.0.0.0".to_owned(),
            format!("--advertise-address={ADDRESS}"),
            "--endpoint-reconciler-type=lease".to_owned(),
            // Pods call the Service's address, which arrives as the node's.
            format!("--tls-sni-cert-key={certificate},{key}:{ADDRESS}"),
            format!("--kubelet-client-certificate={certificate}"),
            format!("--kubelet-client-key={key}"),
            "--kubelet-preferred-address-types=InternalIP".to_owned(),
        ],
        controller_manager_flags: vec![
            "--controllers=*".to_owned(),
            format!("--root-ca-file={authority}"),
            format!("--flex-volume-plugin-dir={}", scratch.join("volume-plugins").display()),
        ],
        ..Options::default()
    };
    let folder = Folder::open(&scratch.join("cluster")).unwrap();
    block_on(Cluster::start(&binaries(), folder, &options)).unwrap_or_else(|error| panic!("{error}"))
}
