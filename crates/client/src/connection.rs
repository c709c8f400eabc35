//! Chooses a cluster, a user and a namespace, by kubectl's flags or as a controller does.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use http::HeaderValue;
use http::header::USER_AGENT;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};
use plumb_api::wording::some_of;

use crate::{Catalog, Cluster};

const NO_CLUSTER: &str = "there is no cluster to read: set KUBECONFIG, pass --kubeconfig, or try `plumb up`";

/// The flags that every command on a live cluster takes.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The namespace [default: the context's]
    #[arg(short, long)]
    pub namespace: Option<String>,

    /// The kubeconfig's context [default: the current one]
    #[arg(short, long)]
    pub context: Option<String>,

    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// A user to impersonate
    #[arg(long = "as", value_name = "USER")]
    pub as_user: Option<String>,

    /// A group to impersonate; may be repeated
    #[arg(long = "as-group", value_name = "GROUP", requires = "as_user")]
    pub as_groups: Vec<String>,

    /// A UID to impersonate
    #[arg(long, value_name = "UID", requires = "as_user")]
    pub as_uid: Option<String>,
}

/// A cluster, as the flags and the kubeconfig chose it.
#[derive(Clone)]
pub struct KubeContext {
    cluster: Cluster,
    catalog: Catalog,
    title: String,
    chosen_namespace: Option<String>,
    default_namespace: String,
}

impl KubeContext {
    /// The client, with the user's rights.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// The kinds that the cluster served when it was connected to.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The namespace in which kubectl would look.
    pub fn namespace(&self) -> &str {
        self.chosen_namespace().unwrap_or(&self.default_namespace)
    }

    /// The namespace that `-n` or the context names, if either does.
    pub fn chosen_namespace(&self) -> Option<&str> {
        self.chosen_namespace.as_deref()
    }

    /// What to call the cluster: the name of the context or, without one, the server's address.
    pub fn title(&self) -> &str {
        &self.title
    }
}

impl Connection {
    /// Connects, and learns which kinds the cluster serves.
    pub async fn open(&self) -> Result<KubeContext> {
        let (mut config, title, namespace) = match self.read_kubeconfig()? {
            Some(kubeconfig) => self.of_context(kubeconfig).await?,
            None => {
                let config = Config::incluster().map_err(|_| anyhow!(NO_CLUSTER))?;
                let title = config.cluster_url.to_string();
                (config, title, None)
            }
        };
        // As for kubectl, HTTPS_PROXY is not meant for a cluster on this machine.
        let is_local = matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost" | "[::1]"));
        config.proxy_url.take_if(|proxy| is_local && is_from_environment(proxy));
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("plumb/", env!("CARGO_PKG_VERSION")))));
        if self.as_user.is_some() {
            config.auth_info.impersonate.clone_from(&self.as_user);
            config.auth_info.impersonate_uid.clone_from(&self.as_uid);
            config.auth_info.impersonate_groups = Some(self.as_groups.clone());
        }
        let chosen_namespace = self.namespace.clone().or(namespace).filter(|namespace| !namespace.is_empty());
        let default_namespace = config.default_namespace.clone();
        let server = config.cluster_url.to_string();
        let cluster = Cluster::without_metrics(config)?;
        let catalog = cluster.discover().await.with_context(|| format!("cannot read the cluster at {server}"))?;
        Ok(KubeContext { cluster, catalog, title, chosen_namespace, default_namespace })
    }

    /// Nothing, if the user has named none and there is none in the usual place.
    fn read_kubeconfig(&self) -> Result<Option<Kubeconfig>> {
        let is_named = self.context.is_some() || std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        let has_default = || std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        let read = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None if is_named || has_default() => Kubeconfig::read(),
            None => return Ok(None),
        };
        // Its message already includes its source.
        read.map(Some).map_err(|error| anyhow!("{error}"))
    }

    /// The configuration, name and namespace of the chosen context.
    async fn of_context(&self, kubeconfig: Kubeconfig) -> Result<(Config, String, Option<String>)> {
        let name = self.context.clone().or_else(|| kubeconfig.current_context.clone()).filter(|name| !name.is_empty());
        let name = name.context("the kubeconfig has no current context: pass --context, or try `plumb up`")?;
        let Some(named) = kubeconfig.contexts.iter().find(|context| context.name == name) else {
            bail!(
                "the kubeconfig has no context {name:?}, but {}",
                some_of(kubeconfig.contexts.iter().map(|context| &context.name))
            );
        };
        let namespace = named.context.as_ref().and_then(|context| context.namespace.clone());
        let options = KubeConfigOptions { context: Some(name.clone()), ..KubeConfigOptions::default() };
        let config = Config::from_custom_kubeconfig(kubeconfig, &options).await;
        Ok((config.map_err(|error| anyhow!("cannot use the context {name:?}: {error}"))?, name, namespace))
    }
}

/// The cluster in a kubeconfig file or else, as for kubectl, the one that the environment names.
pub async fn kube_config(file: Option<&Path>, user_agent: &str) -> Result<Config> {
    let mut config = match file {
        Some(path) => {
            Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &KubeConfigOptions::default()).await?
        }
        None => {
            Config::infer().await.context("there is no cluster to run against: set KUBECONFIG, or try `plumb up`")?
        }
    };
    config.headers.push((USER_AGENT, HeaderValue::try_from(user_agent).context("--user-agent is not a valid header")?));
    Ok(config)
}

fn is_from_environment(proxy: &http::Uri) -> bool {
    let named = |variable| std::env::var(variable).ok()?.parse::<http::Uri>().ok();
    ["HTTPS_PROXY", "https_proxy"].into_iter().filter_map(named).any(|named| named == *proxy)
}
