//! The flags of `plumb run` that have an effect. Those of `crossplane core start` keep their names and variables.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use plumb_api::xrd::CrdStyle;
use plumb_runtime::Shard;
use plumb_runtime::program::switch_takes_a_value;

use super::ignored::Ignored;
use super::initial::Initial;
use super::replicas::ReplicaArgs;
use super::webhook::WebhookArgs;

const EXAMPLES: &str = "Examples:
  plumb run                                    In a pod, or against $KUBECONFIG
  plumb run --kubeconfig dev.yaml --debug      Against another cluster, logging every event";

#[derive(clap::Args)]
#[command(mut_args = switch_takes_a_value, args_override_self = true, after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,

    /// Log every event, and not only warnings
    #[arg(short, long)]
    pub(super) debug: bool,

    /// The User-Agent of requests to the API server
    #[arg(long, env = "USER_AGENT", default_value = concat!("plumbline/", env!("CARGO_PKG_VERSION")))]
    pub(super) user_agent: String,

    /// The namespace that Plumbline runs in
    #[arg(short, long, env = "POD_NAMESPACE", default_value = "crossplane-system")]
    pub(super) namespace: String,

    /// Send traces of reconciles to this collector, by OTLP over gRPC [default: as the OTEL_* variables say, or nowhere]
    #[arg(long, value_name = "URL", value_parser = collector)]
    pub(super) otlp_endpoint: Option<String>,

    /// The address to serve probes, metrics and the webhook on; :: is all of IPv4 and IPv6
    #[arg(long, default_value = "::", value_name = "IP")]
    pub(super) bind_address: IpAddr,

    /// The port of /metrics
    #[arg(long, env = "METRICS_PORT", default_value_t = 8080, value_name = "PORT")]
    pub(super) metrics_port: u16,

    /// The port of /healthz and /readyz
    #[arg(long, env = "HEALTH_PROBE_PORT", default_value_t = 8081, value_name = "PORT")]
    pub(super) health_probe_port: u16,

    /// Generate composites' CRDs as Crossplane does, without status.observedGeneration; only descriptions differ
    #[arg(long)]
    exact_crds: bool,

    /// Write no events about cluster-scoped objects, which would go into the namespace "default"
    #[arg(long)]
    restrict_namespaced_events: bool,

    /// Reconcile Usages, and serve their webhook
    #[arg(long, default_value_t = true)]
    pub(super) enable_usages: bool,

    /// Run Operations, CronOperations and WatchOperations
    #[arg(long, default_value_t = true)]
    enable_operations: bool,

    /// The longest that an object goes without a reconcile
    #[arg(short, long, default_value = "1h", value_parser = interval, help_heading = SCHEDULING)]
    sync_interval: Duration,

    /// Run composites only when something changes; if false, also every --poll-interval
    #[arg(long, alias = "enable-realtime-composition", default_value_t = true, help_heading = SCHEDULING)]
    enable_realtime_compositions: bool,

    /// How often composites run when real time is off, give or take a tenth
    #[arg(long, default_value = "1m", value_parser = interval, help_heading = SCHEDULING)]
    poll_interval: Duration,

    /// The shortest interval that the annotation crossplane.io/poll-interval can ask for
    #[arg(long, default_value = "1s", value_parser = plumb_api::parse_duration, help_heading = SCHEDULING)]
    min_poll_interval: Duration,

    /// How many reconciles of one controller work at once, not counting those that wait for a slow function
    #[arg(long, alias = "max-reconcile-rate", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..), help_heading = SCHEDULING)]
    max_concurrent_reconciles: u16,

    /// What all reconciles may hold at once, such as 256Mi [default: an eighth of the container's memory limit, or 64Mi]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = SCHEDULING)]
    memory_budget: Option<usize>,

    /// How many reconciles in quick succession one object may have
    #[arg(long, default_value_t = 100.0, value_parser = positive, help_heading = SCHEDULING)]
    circuit_breaker_burst: f64,

    /// How many reconciles a second it has after that; changes wait, and are never dropped
    #[arg(long, default_value_t = 1.0, value_parser = positive, help_heading = SCHEDULING)]
    circuit_breaker_refill_rate: f64,

    /// The folder with tls.crt, tls.key and ca.crt for calling functions
    #[arg(long, env = "TLS_CLIENT_CERTS_DIR", value_name = "DIR", help_heading = FUNCTIONS)]
    tls_client_certs_dir: Option<PathBuf>,

    /// A file of lines like "host:port ip:port", by which `plumb up` stands in for the cluster's DNS
    #[arg(long, value_name = "FILE", hide = true)]
    pub(super) function_addresses: Option<PathBuf>,

    /// How long one call of a function may take
    #[arg(long, default_value = "2m", value_parser = interval, help_heading = FUNCTIONS)]
    function_timeout: Duration,

    /// Reuse a function's response to an identical request until its TTL ends
    #[arg(long, help_heading = FUNCTIONS)]
    enable_function_response_cache: bool,

    /// The longest that a response is reused
    #[arg(long, env = "XFN_CACHE_MAX_TTL", default_value = "24h", value_parser = interval, help_heading = FUNCTIONS)]
    xfn_cache_max_ttl: Duration,

    #[command(flatten)]
    pub(super) replicas: ReplicaArgs,

    #[command(flatten)]
    pub(super) initial: Initial,

    #[command(flatten)]
    pub(super) webhook: WebhookArgs,

    #[command(flatten)]
    pub(super) packages: plumb_package::Settings,

    #[command(flatten)]
    pub(super) objects: plumb_provider_kubernetes::Settings,

    #[command(flatten)]
    pub(super) ignored: Ignored,
}

const SCHEDULING: &str = "Scheduling";
const FUNCTIONS: &str = "Functions";

impl Args {
    pub(super) fn runtime_settings(&self) -> plumb_runtime::Settings {
        plumb_runtime::Settings {
            sync_interval: self.sync_interval,
            min_poll_interval: self.min_poll_interval,
            concurrency: self.max_concurrent_reconciles.into(),
            memory_budget: self.memory_budget.unwrap_or_else(plumb_runtime::default_memory_budget),
            burst: self.circuit_breaker_burst,
            reconciles_per_second: self.circuit_breaker_refill_rate,
            cluster_scoped_events: !self.restrict_namespaced_events,
        }
    }

    pub(super) fn controller_settings(&self, shard: Option<Shard>) -> plumb_controllers::Settings {
        plumb_controllers::Settings {
            crd_style: if self.exact_crds { CrdStyle::Exact } else { CrdStyle::Contract },
            poll_interval: (!self.enable_realtime_compositions).then_some(self.poll_interval),

            usages: self.enable_usages,
            operations: self.enable_operations,
            shard,
        }
    }

    pub(super) fn function_settings(&self) -> plumb_function::remote::Settings {
        plumb_function::remote::Settings {
            certificates: self.tls_client_certs_dir.clone(),
            deadline: self.function_timeout,
            max_cache_ttl: self.enable_function_response_cache.then_some(self.xfn_cache_max_ttl),
        }
    }
}

pub(crate) fn interval(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
    let duration = plumb_api::parse_duration(text).map_err(|error| error.to_string())?;
    if duration.is_zero() || duration > LONGEST {
        Err("it must be above zero and at most 8760h".into())
    } else {
        Ok(duration)
    }
}

fn size(text: &str) -> Result<usize, &'static str> {
    let in_unit = |(unit, bytes): (&str, usize)| text.strip_suffix(unit)?.parse::<usize>().ok()?.checked_mul(bytes);
    let bytes = [("Mi", 1 << 20), ("Gi", 1 << 30)].into_iter().find_map(in_unit);
    bytes.filter(|bytes| *bytes > 0).ok_or("it must be a whole number of Mi or Gi above zero, such as 256Mi")
}

fn collector(text: &str) -> Result<String, &'static str> {
    let url = text.parse::<http::Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    url.map(|_| text.to_owned()).ok_or("it must be like http://HOST:4317 or https://HOST:4317")
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0).ok_or("it must be a number above zero")
}
