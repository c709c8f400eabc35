//! The flags of ACK's controllers. Their charts pass an empty value for a flag that is not set.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::{Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use plumb_client::Key;
use plumb_object::LabelExpression;
use plumb_runtime::program::switch_takes_a_value;
use tracing::Level;

use crate::kinds;
use crate::model::Kind;
use crate::settings::{FeatureGates, PerKind, Scope, Settings, check_endpoint, check_region};

const AWS: &str = "AWS";
const OBJECTS: &str = "Objects";
const SCHEDULING: &str = "Scheduling";
const DEFAULT_TAGS: &str = "services.k8s.aws/controller-version=%CONTROLLER_SERVICE%-%CONTROLLER_VERSION%,\
    services.k8s.aws/namespace=%K8S_NAMESPACE%,\
    app.kubernetes.io/managed-by=%MANAGED_BY%,\
    kro.run/kro-version=%KRO_VERSION%";
/// Calls a second. Others in the account need their share of AWS's quotas.
const RATE_LIMITS: [(&str, u32); 7] =
    [("dynamodb", 50), ("ec2", 20), ("iam", 10), ("s3", 200), ("sns", 30), ("sqs", 100), ("sts", 50)];

/// Serves the kinds of AWS Controllers for Kubernetes, with conditions that never vanish.
#[derive(clap::Parser)]
#[command(name = "plumb-aws", version, mut_args = switch_takes_a_value, args_override_self = true)]
pub(crate) struct Flags {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,

    /// Print the CRDs, and stop
    #[arg(long)]
    pub(crate) print_crds: bool,

    /// List what starting would change in AWS, change nothing there or in the cluster, and stop
    #[arg(long)]
    pub(crate) dry_run: bool,

    /// Where /metrics is served
    #[arg(long, default_value = ":8080", value_parser = address, value_name = "IP:PORT")]
    pub(crate) metrics_addr: SocketAddr,

    /// Where /healthz and /readyz are served
    #[arg(long, default_value = ":8081", value_parser = address, value_name = "IP:PORT")]
    pub(crate) healthz_addr: SocketAddr,

    /// debug, info, warn or error
    #[arg(long, default_value = "info", value_parser = level, value_name = "LEVEL")]
    pub(crate) log_level: Level,

    /// Log text, not JSON
    #[arg(long)]
    pub(crate) enable_development_logging: bool,

    /// Work only while holding a Lease, so that replicas can stand by
    #[arg(long)]
    enable_leader_election: bool,

    /// The namespace of that Lease [default: the pod's]
    #[arg(long, value_name = "NAMESPACE")]
    leader_election_namespace: Option<String>,

    /// The name of that Lease
    #[arg(long, default_value = "plumb-aws", value_name = "NAME")]
    leader_election_id: String,

    #[arg(long, hide = true)]
    enable_webhook_server: bool,

    #[arg(long, hide = true)]
    webhook_server_addr: Option<String>,

    /// The region of objects that name none, nor their namespaces
    #[arg(long, env = "AWS_REGION", value_name = "REGION", help_heading = AWS)]
    aws_region: Option<String>,

    /// Where calls go, in place of AWS's own endpoints
    #[arg(long, value_name = "URL", help_heading = AWS)]
    aws_endpoint_url: Option<String>,

    /// Where calls to STS go [default: --aws-endpoint-url]
    #[arg(long, value_name = "URL", help_heading = AWS)]
    aws_identity_endpoint_url: Option<String>,

    /// Accept endpoints without TLS
    #[arg(long, help_heading = AWS)]
    allow_unsafe_aws_endpoint_urls: bool,

    /// Put a bucket's name into the path of a URL, not into its host
    #[arg(long, help_heading = AWS)]
    aws_endpoint_use_path_style: bool,

    /// How long one request may take; 0 leaves only the two minutes that a step has
    #[arg(long, default_value = "60s", value_parser = plumb_api::parse_duration, value_name = "DURATION", help_heading = AWS)]
    http_client_timeout: Duration,

    /// Calls a second to a service [default: dynamodb=50,ec2=20,iam=10,s3=200,sns=30,sqs=100,sts=50]
    #[arg(long, value_name = "SERVICE=N,…", help_heading = AWS)]
    aws_rate_limits: Vec<String>,

    /// Assume the roles that the ConfigMaps ack-role-account-map and ack-role-team-map give to namespaces
    #[arg(long, default_value_t = true, help_heading = AWS)]
    enable_carm: bool,

    /// The namespace of those ConfigMaps, and of any controllers of ACK to stand by for
    #[arg(long, env = "ACK_SYSTEM_NAMESPACE", default_value = "ack-system", value_name = "NAMESPACE", help_heading = AWS)]
    pub(crate) system_namespace: String,

    /// Tags for every resource
    #[arg(long, default_value = DEFAULT_TAGS, value_name = "KEY=VALUE,…", help_heading = OBJECTS)]
    resource_tags: Vec<String>,

    /// What becomes of a resource when its object is deleted, unless an annotation says
    #[arg(long, default_value = "delete", value_parser = ["delete", "retain"], value_name = "POLICY", help_heading = OBJECTS)]
    deletion_policy: String,

    /// Attend only to objects in these namespaces
    #[arg(long, value_name = "NAMESPACE,…", help_heading = OBJECTS)]
    watch_namespace: Vec<String>,

    /// Attend only to objects that this label selector selects
    #[arg(long, value_name = "SELECTOR", help_heading = OBJECTS)]
    watch_selectors: Option<String>,

    /// Serve only these kinds
    #[arg(long, value_name = "KIND,…", help_heading = OBJECTS)]
    reconcile_resources: Vec<String>,

    /// ResourceAdoption, ReadOnlyResources and IgnoreFieldDrift are on; TeamLevelCARM, ServiceLevelCARM and IAMRoleSelector are off
    #[arg(long, value_name = "GATE=BOOL,…", help_heading = OBJECTS)]
    feature_gates: Vec<String>,

    /// Let references and FieldExports name other namespaces
    #[arg(long, default_value_t = true, help_heading = OBJECTS)]
    enable_cross_namespace: bool,

    /// Serve FieldExports
    #[arg(long, default_value_t = true, help_heading = OBJECTS)]
    enable_field_export_reconciler: bool,

    /// How often a settled resource is read again [default: 600, or longer if that would take over a tenth of a rate limit]
    #[arg(long, value_name = "SECONDS", help_heading = SCHEDULING)]
    reconcile_default_resync_seconds: Option<u32>,

    /// How often a settled resource of one kind is read again, in place of the default
    #[arg(long, value_name = "KIND=SECONDS", help_heading = SCHEDULING)]
    reconcile_resource_resync_seconds: Vec<String>,

    /// How many objects of one kind are worked on at once
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u32).range(1..), value_name = "N", help_heading = SCHEDULING)]
    reconcile_default_max_concurrent_syncs: u32,

    /// How many objects of this kind are worked on at once, in place of the default
    #[arg(long, value_name = "KIND=N", help_heading = SCHEDULING)]
    reconcile_resource_max_concurrent_syncs: Vec<String>,
}

impl Flags {
    pub(crate) fn settings(&self) -> Result<Settings> {
        if self.enable_webhook_server {
            tracing::warn!("--enable-webhook-server has no effect: these kinds have no webhooks");
        }
        let gates = self.gates().context("--feature-gates")?;
        let labels = LabelExpression::parse_allowing_empty(self.watch_selectors.as_deref().unwrap_or_default());
        let tags = pairs(&self.resource_tags).context("--resource-tags")?;
        let resync = self.reconcile_default_resync_seconds.unwrap_or_default();
        Ok(Settings {
            kinds: self.kinds()?,
            scope: Scope {
                namespaces: items(&self.watch_namespace).map(Into::into).collect(),
                labels: labels.map_err(|why| anyhow!("--watch-selectors: {why}"))?,
            },
            gates,
            exports_fields: self.enable_field_export_reconciler,
            crosses_namespaces: self.enable_cross_namespace,
            role_maps: self.enable_carm.then(|| self.system_namespace.clone()),
            retains: self.deletion_policy == "retain",
            default_tags: tags.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
            resync_seconds: per_kind(resync, &self.reconcile_resource_resync_seconds)
                .context("--reconcile-resource-resync-seconds")?,
            concurrency: per_kind(
                self.reconcile_default_max_concurrent_syncs,
                &self.reconcile_resource_max_concurrent_syncs,
            )
            .context("--reconcile-resource-max-concurrent-syncs")?,
            region: self.region()?,
            endpoint: self.endpoint(&self.aws_endpoint_url).context("--aws-endpoint-url")?,
            identity_endpoint: self.endpoint(&self.aws_identity_endpoint_url).context("--aws-identity-endpoint-url")?,
            allows_plain_http: self.allow_unsafe_aws_endpoint_urls,
            path_style: self.aws_endpoint_use_path_style,
            call_timeout: Some(self.http_client_timeout).filter(|timeout| !timeout.is_zero()),
            rate_limits: self.rate_limits().context("--aws-rate-limits")?,
        })
    }

    pub(crate) fn kinds(&self) -> Result<Vec<&'static Kind>> {
        let named: Vec<_> =
            items(&self.reconcile_resources).map(kind).collect::<Result<_>>().context("--reconcile-resources")?;
        Ok(kinds::ALL.iter().filter(|kind| named.is_empty() || named.contains(&kind.name)).collect())
    }

    pub(crate) fn lease(&self, own_namespace: &str) -> Option<Key> {
        let namespace = given(&self.leader_election_namespace).unwrap_or(own_namespace);
        self.enable_leader_election.then(|| Key::new(Some(namespace), &self.leader_election_id))
    }

    fn region(&self) -> Result<String> {
        let region = given(&self.aws_region).context("there is no region: pass --aws-region, or set AWS_REGION")?;
        check_region(region).map_err(|why| anyhow!("--aws-region: {why}"))?;
        Ok(region.into())
    }

    fn endpoint(&self, url: &Option<String>) -> Result<Option<String>> {
        let checked = |url: &str| check_endpoint(url, self.allow_unsafe_aws_endpoint_urls).map(|()| url.into());
        given(url).map(checked).transpose().map_err(anyhow::Error::msg)
    }

    fn gates(&self) -> Result<FeatureGates> {
        let mut gates = FeatureGates::default();
        for (name, value) in pairs(&self.feature_gates)? {
            let gate = match name {
                "ResourceAdoption" => &mut gates.adoption,
                "ReadOnlyResources" => &mut gates.read_only,
                "TeamLevelCARM" => &mut gates.team_roles,
                "ServiceLevelCARM" => &mut gates.service_roles,
                "IAMRoleSelector" => &mut gates.role_selectors,
                "IgnoreFieldDrift" => &mut gates.ignore_drift,
                // ACK's charts pass every gate of their release, most of them turned off.
                _ => {
                    tracing::warn!("--feature-gates: {name} is unknown, and has no effect; --help lists the gates");
                    continue;
                }
            };
            *gate = value.to_lowercase().parse().map_err(|_| anyhow!("{name} must be true or false"))?;
        }
        ensure!(!(gates.role_selectors && self.enable_carm), "IAMRoleSelector needs --enable-carm=false");
        Ok(gates)
    }

    fn rate_limits(&self) -> Result<BTreeMap<String, u32>> {
        let mut limits = BTreeMap::from(RATE_LIMITS.map(|(service, rate)| (service.to_owned(), rate)));
        for (service, rate) in pairs(&self.aws_rate_limits)? {
            *limits.get_mut(service).with_context(|| format!("there is no service {service:?}"))? = positive(rate)?;
        }
        Ok(limits)
    }
}

fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

/// A flag that lists things may be repeated, or have commas.
fn items(values: &[String]) -> impl Iterator<Item = &str> {
    values.iter().flat_map(|value| value.split(',')).map(str::trim).filter(|item| !item.is_empty())
}

fn pairs(values: &[String]) -> Result<Vec<(&str, &str)>> {
    let pair = |item| match str::split_once(item, '=') {
        Some((key, value)) if !key.is_empty() => Ok((key.trim(), value.trim())),
        _ => bail!("{item:?} is not of the form key=value"),
    };
    items(values).map(pair).collect()
}

fn per_kind(default: u32, values: &[String]) -> Result<PerKind> {
    let own = pairs(values)?.into_iter().map(|(name, number)| Ok((kind(name)?, positive(number)?)));
    Ok(PerKind { default, own: own.collect::<Result<_>>()? })
}

fn kind(name: &str) -> Result<&'static str> {
    let names = || kinds::ALL.iter().map(|kind| kind.name);
    let unknown = || format!("this build has no kind {name:?}, only {}", names().collect::<Vec<_>>().join(", "));
    names().find(|known| known.eq_ignore_ascii_case(name)).with_context(unknown)
}

fn positive(text: &str) -> Result<u32> {
    text.parse().ok().filter(|number| *number > 0).with_context(|| format!("{text:?} is not a whole number above zero"))
}

/// In Go, `:8080` and `0.0.0.0:8080` both mean every address of IPv4 and of IPv6.
fn address(text: &str) -> Result<SocketAddr, std::net::AddrParseError> {
    let address: SocketAddr = if text.starts_with(':') { format!("[::]{text}").parse()? } else { text.parse()? };
    Ok(if address.ip().is_unspecified() { (Ipv6Addr::UNSPECIFIED, address.port()).into() } else { address })
}

fn level(text: &str) -> Result<Level, &'static str> {
    match text.to_lowercase().as_str() {
        "debug" => Ok(Level::DEBUG),
        "info" | "" => Ok(Level::INFO),
        "warn" => Ok(Level::WARN),
        "error" | "dpanic" | "panic" | "fatal" => Ok(Level::ERROR),
        _ => Err("it must be debug, info, warn or error"),
    }
}
