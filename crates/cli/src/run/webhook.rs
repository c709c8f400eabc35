//! The webhook of `plumb run`: its flags, and where the API server is told to find it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use plumb_client::{Cluster, Key};
use plumb_controllers::UsageGuard;
use plumb_runtime::program::listen;
use plumb_runtime::webhook::{Address, Webhook};

/// Not Crossplane's Secret, which it needs unchanged if the cluster is handed back.
const SECRET: &str = "plumbline-webhook-tls";
/// The name that Crossplane's chart gives it.
const DEFAULT_SERVICE: &str = "crossplane-webhooks";

#[derive(clap::Args)]
#[command(next_help_heading = "Webhook")]
pub(super) struct WebhookArgs {
    /// Serve the webhook that refuses to let resources in use be deleted
    #[arg(long, env = "ENABLE_WEBHOOKS", default_value_t = true)]
    enable_webhooks: bool,

    /// Its older name
    #[arg(long, env = "WEBHOOK_ENABLED", default_value_t = true, hide = true)]
    webhook_enabled: bool,

    /// The port that it listens on; 0 takes any that is free
    #[arg(long, env = "WEBHOOK_PORT", default_value_t = 9443, value_name = "PORT")]
    webhook_port: u16,

    /// The Service in --namespace that leads to it [default in a pod: crossplane-webhooks]
    #[arg(long, env = "WEBHOOK_SERVICE_NAME", value_name = "NAME", value_parser = host)]
    webhook_service_name: Option<String>,

    /// The port of that Service [default: --webhook-port]
    #[arg(long, env = "WEBHOOK_SERVICE_PORT", value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    webhook_service_port: Option<u16>,

    /// The name or IP address at which the API server reaches it without a Service [default outside a pod: --bind-address, or 127.0.0.1]
    #[arg(long, value_name = "HOST", value_parser = host)]
    webhook_host: Option<String>,
}

impl WebhookArgs {
    fn address(&self, namespace: &str, bound: SocketAddr, is_in_pod: bool) -> Address {
        let port = bound.port();
        let own = if bound.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { bound.ip() };
        let service = self.webhook_service_name.as_deref().or(is_in_pod.then_some(DEFAULT_SERVICE));
        match (&self.webhook_host, service) {
            (None, Some(name)) => {
                Address::Service(Key::new(Some(namespace), name), self.webhook_service_port.unwrap_or(port))
            }
            (host, _) => Address::Host(host.clone().unwrap_or_else(|| own.to_string()), port),
        }
    }
}

/// Starts answering, unless the flags turn it off. `ungated` is a client that may write without being the leader.
pub(super) async fn serve(
    flags: &WebhookArgs,
    bind_address: IpAddr,
    namespace: &str,
    cluster: &Cluster,
    ungated: Cluster,
) -> anyhow::Result<Option<Webhook>> {
    if !(flags.enable_webhooks && flags.webhook_enabled) {
        return Ok(None);
    }
    let listener = listen((bind_address, flags.webhook_port), "--webhook-port").await?;
    let is_in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    let address = flags.address(namespace, listener.local_addr()?, is_in_pod);
    let secret = Key::new(Some(namespace), SECRET);
    Ok(Some(Webhook::serve(listener, cluster.clone(), secret, &address, UsageGuard::new(ungated))))
}

fn host(text: &str) -> Result<String, &'static str> {
    let is_label = |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let is_host = text.parse::<IpAddr>().is_ok() || text.split('.').all(is_label);
    is_host.then(|| text.to_owned()).ok_or("it must be a name or an IP address, without a scheme or a port")
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    #[test]
    fn outside_a_pod_the_api_server_is_sent_to_the_address_that_is_listened_on() {
        let matches = WebhookArgs::augment_args(Command::new("run")).get_matches_from(["run"]);
        let flags = WebhookArgs::from_arg_matches(&matches).unwrap();
        for (bound, host) in [("[::]:1", "127.0.0.1"), ("0.0.0.0:1", "127.0.0.1"), ("[::1]:1", "::1")] {
            assert_eq!(flags.address("system", bound.parse().unwrap(), false), Address::Host(host.into(), 1));
        }
    }
}
