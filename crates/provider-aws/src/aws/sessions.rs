//! Clients and credentials, made once for each destination.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_sts::config::{SharedCredentialsProvider, SharedHttpClient};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::{Connector, tls};
use parking_lot::Mutex;
use plumb_client::Cluster;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::limit::RateLimiter;
use super::{Action, Aws, Error, Result};
use crate::settings::Settings;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);

type Counters = Family<[(&'static str, String); 3], Counter>;

/// Where calls go, and as whom.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Destination {
    pub(crate) region: String,
    pub(crate) endpoint: Option<String>,
    /// The role to assume, if the process's own credentials are not to be used.
    pub(crate) role: Option<String>,
}

pub(crate) struct Sessions {
    shared: Arc<Shared>,
    identity_endpoint: Option<String>,
    base: SdkConfig,
    open: Mutex<HashMap<Destination, Arc<OnceCell<Aws>>>>,
}

/// What all sessions have in common.
struct Shared {
    cluster: Cluster,
    path_style: bool,
    limits: HashMap<String, RateLimiter>,
    requests: Counters,
    errors: Counters,
}

/// The clients for one destination. Each is made on first use.
pub(crate) struct Session {
    shared: Arc<Shared>,
    config: SdkConfig,
    dynamodb: OnceLock<aws_sdk_dynamodb::Client>,
    #[cfg(feature = "ec2")]
    ec2: OnceLock<aws_sdk_ec2::Client>,
    iam: OnceLock<aws_sdk_iam::Client>,
    s3: OnceLock<aws_sdk_s3::Client>,
    sns: OnceLock<aws_sdk_sns::Client>,
    sqs: OnceLock<aws_sdk_sqs::Client>,
}

impl Sessions {
    /// Makes no call, so that missing credentials show in conditions and do not keep the process from starting.
    pub(crate) async fn new(settings: &Settings, cluster: Cluster, registry: &mut Registry) -> Self {
        let requests = Counters::default();
        let errors = Counters::default();
        registry.register("ack_outbound_api_requests", "Calls to AWS", requests.clone());
        registry.register("ack_outbound_api_requests_error", "Calls to AWS that failed", errors.clone());
        let limits =
            settings.rate_limits.iter().map(|(service, rate)| (service.clone(), RateLimiter::per_second(*rate)));
        let shared = Shared { cluster, path_style: settings.path_style, limits: limits.collect(), requests, errors };

        let mut timeouts = TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT);
        timeouts.set_operation_attempt_timeout(settings.call_timeout);
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .region(Region::new(settings.region.clone()))
            .http_client(http_client())
            .timeout_config(timeouts.build());
        if let Some(url) = &settings.endpoint {
            loader = loader.endpoint_url(url);
        }
        let identity_endpoint = settings.identity_endpoint.clone();
        Self { shared: shared.into(), identity_endpoint, base: loader.load().await, open: Mutex::default() }
    }

    /// Asks AWS whose credentials these are, the first time that it can.
    pub(crate) async fn open(&self, destination: Destination) -> Result<Aws> {
        let cell = self.open.lock().entry(destination.clone()).or_default().clone();
        cell.get_or_try_init(|| Box::pin(self.connect(destination))).await.cloned()
    }

    async fn connect(&self, destination: Destination) -> Result<Aws> {
        let mut config = self.base.to_builder().region(Region::new(destination.region)).build();
        if let Some(role) = destination.role {
            let assume = AssumeRoleProvider::builder(role).session_name("plumb-aws");
            let assume = assume.configure(&with_endpoint(&config, &self.identity_endpoint)).build().await;
            config = config.into_builder().credentials_provider(SharedCredentialsProvider::new(assume)).build();
        }
        let session = Arc::new(Session::new(self.shared.clone(), with_endpoint(&config, &destination.endpoint)));
        let sts = aws_sdk_sts::Client::new(&with_endpoint(&config, &self.identity_endpoint));
        let caller = session.call(sts.get_caller_identity().send()).await?;
        let partition = caller.arn().and_then(|arn| arn.split(':').nth(1)).map(str::to_owned);
        let (account, partition) =
            caller.account.zip(partition).ok_or_else(|| Error::retryable("sts:GetCallerIdentity named no account"))?;
        Ok(Aws { session, account, partition })
    }
}

fn with_endpoint(config: &SdkConfig, endpoint: &Option<String>) -> SdkConfig {
    match endpoint {
        Some(url) => config.to_builder().endpoint_url(url).build(),
        None => config.clone(),
    }
}

/// One pool for all services. Each bucket is a host of its own, so with the SDK's default of 90 seconds a resync would
/// leave thousands of connections open.
fn http_client() -> SharedHttpClient {
    aws_smithy_http_client::Builder::new().build_with_connector_fn(|settings, components| {
        let mut connector = Connector::builder().pool_idle_timeout(IDLE_TIMEOUT).proxy_config(ProxyConfig::from_env());
        connector
            .set_connector_settings(settings.cloned())
            .set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.tls_provider(tls::Provider::Rustls(tls::rustls_provider::CryptoMode::AwsLc)).build()
    })
}

impl Session {
    fn new(shared: Arc<Shared>, config: SdkConfig) -> Self {
        Self {
            shared,
            config,
            dynamodb: OnceLock::new(),
            #[cfg(feature = "ec2")]
            ec2: OnceLock::new(),
            iam: OnceLock::new(),
            s3: OnceLock::new(),
            sns: OnceLock::new(),
            sqs: OnceLock::new(),
        }
    }

    pub(crate) fn region(&self) -> &str {
        self.config.region().map_or("", AsRef::as_ref)
    }

    /// Whether calls go to an endpoint that was given, which may be an imitation of AWS.
    pub(crate) fn has_custom_endpoint(&self) -> bool {
        self.config.endpoint_url().is_some()
    }

    pub(crate) fn dynamodb(&self) -> &aws_sdk_dynamodb::Client {
        self.dynamodb.get_or_init(|| aws_sdk_dynamodb::Client::new(&self.config))
    }

    #[cfg(feature = "ec2")]
    pub(crate) fn ec2(&self) -> &aws_sdk_ec2::Client {
        self.ec2.get_or_init(|| aws_sdk_ec2::Client::new(&self.config))
    }

    pub(crate) fn iam(&self) -> &aws_sdk_iam::Client {
        self.iam.get_or_init(|| aws_sdk_iam::Client::new(&self.config))
    }

    pub(crate) fn s3(&self) -> &aws_sdk_s3::Client {
        let config = || aws_sdk_s3::config::Builder::from(&self.config).force_path_style(self.shared.path_style);
        self.s3.get_or_init(|| aws_sdk_s3::Client::from_conf(config().build()))
    }

    pub(crate) fn sns(&self) -> &aws_sdk_sns::Client {
        self.sns.get_or_init(|| aws_sdk_sns::Client::new(&self.config))
    }

    pub(crate) fn sqs(&self) -> &aws_sdk_sqs::Client {
        self.sqs.get_or_init(|| aws_sdk_sqs::Client::new(&self.config))
    }

    /// Waits for the service's rate limit, and counts the call.
    pub(super) async fn before_call(&self, action: Action) -> Result<()> {
        let wait = self.shared.limits.get(action.service).map(|limit| limit.reserve(Instant::now()));
        if let Some(wait) = wait.filter(|wait| !wait.is_zero()) {
            tokio::time::sleep(wait).await;
        }
        if action.mutates() && !self.shared.cluster.may_write() {
            return Err(Error::retryable(format!("{action} was withheld: this replica is not the leader")));
        }
        tracing::debug!(%action, "calling AWS");
        let labels = [("service", action.service), ("op_type", action.class()), ("op_id", action.name)];
        self.shared.requests.get_or_create(&labels.map(|(name, value)| (name, value.to_owned()))).inc();
        Ok(())
    }

    pub(super) fn count_error(&self, action: Action, error: Error) -> Error {
        let status = error.status.map_or("-1".to_owned(), |status| status.to_string());
        let labels = [("service", action.service.into()), ("op_id", action.name.into()), ("status_code", status)];
        self.shared.errors.get_or_create(&labels).inc();
        error
    }
}
