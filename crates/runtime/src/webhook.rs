//! A validating admission webhook that looks after its own certificate and registration.
//!
//! Every replica serves it, with the certificate that it finds in a Secret. Only the leader writes that Secret and the
//! ValidatingWebhookConfiguration, so a replica that stands by takes nothing from whoever leads.

mod certificates;
mod drain;
mod review;
mod rotator;
mod server;

use std::sync::Arc;

use plumb_client::{Cluster, Key};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use self::drain::Drain;
pub use self::review::{Admission, Denial};
use self::rotator::CertRotator;
pub use self::rotator::configuration_type;

/// Decides about the requests that a webhook is asked to admit.
pub trait Validator: Send + Sync + 'static {
    /// The name of the ValidatingWebhookConfiguration.
    const CONFIGURATION: &str;
    /// The path that the API server posts to.
    const PATH: &str;

    /// The configuration's one webhook, without `clientConfig`. It must spell out the defaults within its fields.
    fn registration() -> Value;

    /// Admits a request, or says why not.
    fn validate(&self, admission: &Admission) -> impl Future<Output = Result<(), Denial>> + Send;
}

/// Where the API server finds a webhook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// At a port of a Service.
    Service(Key, u16),
    /// At a port of a host, given by its name or IP address.
    Host(String, u16),
}

impl Address {
    /// The name that the API server expects in the certificate.
    fn host(&self) -> String {
        match self {
            Self::Service(key, _) => format!("{}.{}.svc", key.name(), key.namespace().unwrap_or_default()),
            Self::Host(host, _) => host.clone(),
        }
    }

    fn client_config(&self, path: &str) -> Value {
        match self {
            Self::Service(key, port) => {
                json!({"service": {"namespace": key.namespace(), "name": key.name(), "port": port, "path": path}})
            }
            Self::Host(host, port) if host.contains(':') => json!({"url": format!("https://[{host}]:{port}{path}")}),
            Self::Host(host, port) => json!({"url": format!("https://{host}:{port}{path}")}),
        }
    }
}

/// A webhook that is being served. It stops when dropped.
pub struct Webhook {
    rotator: Arc<CertRotator>,
    drain: Arc<Drain>,
    is_behind_service: bool,
    _tasks: [AbortOnDropHandle<()>; 2],
}

impl Webhook {
    /// Answers in the background, as soon as `secret` holds a certificate.
    pub fn serve<V: Validator>(
        listener: TcpListener,
        cluster: Cluster,
        secret: Key,
        address: &Address,
        validator: V,
    ) -> Self {
        let (identity, served) = watch::channel(None);
        let mut registration = V::registration();
        registration["clientConfig"] = address.client_config(V::PATH);
        let rotator = Arc::new(CertRotator {
            cluster,
            secret,
            host: address.host(),
            configuration: Key::named(V::CONFIGURATION),
            registration,
            identity,
            waker: Arc::default(),
            leads: false.into(),
        });
        let drain = Arc::<Drain>::default();
        let server = server::run(listener, served, validator, drain.clone());
        let tasks = [tokio::spawn(rotator.clone().run()), tokio::spawn(server)];
        let is_behind_service = matches!(address, Address::Service(..));
        Self { rotator, drain, is_behind_service, _tasks: tasks.map(AbortOnDropHandle::new) }
    }

    /// Makes this replica the one that issues the certificate and registers the webhook. Returns after the first try.
    pub async fn lead(&self) {
        self.rotator.lead().await;
    }

    /// Stops answering, once its Service has stopped leading here.
    pub async fn shut_down(self) {
        if self.is_behind_service {
            self.drain.run().await;
        }
    }
}
