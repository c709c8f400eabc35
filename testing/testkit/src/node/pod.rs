//! The program of every pod that is not Plumbline's. Its arguments say what it is.
//!
//! | Arguments | It |
//! |---|---|
//! | `idle` | Does nothing, as a sandbox should |
//! | `serve` | Listens on [`SERVING_PORT`], for a probe to find |
//! | `exit CODE` | Ends |
//! | `gated ...` | Waits until a test [opens its gate](super::Site::open_gate), and then goes on with the rest |
//! | `function` | Composes a ConfigMap that holds the composite's `text`, and logs each call |
//! | `provider VERSION` | Reconciles and converts the kind of [`gadget_crd`] |
//! | `core start` | Looks like Crossplane to `plumb migrate`. Once it is told to stop, it ends only through its gate |

mod provider;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::exit;

use plumb_local::Credentials;
use tokio::signal::unix::{SignalKind, signal};

pub use self::provider::gadget_crd;
use crate::manifests::config_map;
use crate::object::text;
use crate::server::{Server, acceptor};
use crate::{Call, RUNTIME, block_on, function};

/// Where `serve` listens.
pub const SERVING_PORT: u16 = 8080;
pub(super) const GATE_PORT: u16 = 9000;
/// Where the package manager's Services expect a function, or a provider's webhook.
const PACKAGE_PORT: u16 = 9443;

/// Runs the program, and never returns.
pub fn run(arguments: &[&str]) -> ! {
    // The kernel drops a SIGTERM for which a container's first process has no handler.
    let mut terminate = block_on(async { signal(SignalKind::terminate()) }).unwrap();
    if arguments == ["core", "start"] {
        block_on(terminate.recv());
        act(&["gated", "exit", "0"]);
    }
    RUNTIME.spawn(async move {
        terminate.recv().await;
        exit(0);
    });
    act(arguments)
}

fn act(arguments: &[&str]) -> ! {
    match arguments {
        ["idle"] => idle(),
        ["serve"] => {
            let listener = TcpListener::bind(everywhere(SERVING_PORT)).unwrap();
            loop {
                drop(listener.accept());
            }
        }
        ["exit", code] => exit(code.parse().unwrap()),
        ["gated", rest @ ..] => {
            TcpListener::bind(everywhere(GATE_PORT)).unwrap().accept().unwrap();
            act(rest)
        }
        ["function"] => {
            let tls = acceptor(&server_credentials());
            let _server = Server::listen(everywhere(PACKAGE_PORT), Some(tls), function::handler(compose));
            idle()
        }
        ["provider", version] => provider::run(version),
        _ => panic!("unknown arguments: {arguments:?}"),
    }
}

fn compose(call: &mut Call) {
    println!("composing {}", text(&call.spec("text")));
    call.compose("map", config_map(call.spec("text")));
}

fn idle() -> ! {
    loop {
        std::thread::park();
    }
}

fn everywhere(port: u16) -> SocketAddr {
    (Ipv4Addr::UNSPECIFIED, port).into()
}

/// The certificate that the package manager has issued and mounted.
fn server_credentials() -> Credentials {
    Credentials::at(std::env::var_os("TLS_SERVER_CERTS_DIR").unwrap().into())
}
