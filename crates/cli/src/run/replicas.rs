//! The flags of `plumb run` for running more than one process: leader election and shards.

use std::time::Duration;

use anyhow::anyhow;
use plumb_client::Key;
use plumb_object::LabelExpression;
use plumb_runtime::Shard;
use plumb_runtime::program::{Election, Incumbent};

/// The name of the main Lease. It is Crossplane's own, so that the two never work at once.
const MAIN_LEASE: &str = "crossplane-leader-election-core";
const SHARD_LABEL: &str = "plumbline.dev/shard";

#[derive(clap::Args)]
#[command(next_help_heading = "Replicas and shards")]
pub(super) struct ReplicaArgs {
    /// Work only while holding the Lease crossplane-leader-election-core in --namespace, so that replicas can stand by
    #[arg(short, long, env = "LEADER_ELECTION")]
    leader_election: bool,

    /// How long a leader that has crashed keeps the next one waiting
    #[arg(long, env = "LEADER_ELECTION_LEASE_DURATION", default_value = "15s", value_parser = lease_duration, value_name = "DURATION")]
    leader_election_lease_duration: Duration,

    /// Serve only the XRDs with these labels, and leave the others to shards. Implies --leader-election
    #[arg(long, env = "XRD_SELECTOR", value_name = "SELECTOR")]
    xrd_selector: Option<LabelExpression>,

    /// Be a shard, which serves some XRDs and does nothing else [default --xrd-selector: plumbline.dev/shard=NAME]
    #[arg(long, env = "SHARD", value_name = "NAME", value_parser = shard_name)]
    shard: Option<String>,
}

impl ReplicaArgs {
    pub(super) fn election(&self, namespace: &str) -> anyhow::Result<Option<Election>> {
        let main_lease = Key::new(Some(namespace), MAIN_LEASE);
        let by_name = self.shard.as_ref().map(|name| format!("{SHARD_LABEL}={name}").parse());
        let selector = self.xrd_selector.clone().or(by_name.transpose().map_err(|why| anyhow!("--shard: {why}"))?);
        let shard = selector.map(|selector| Shard::new(self.shard.clone(), selector, main_lease.clone()));
        let lease = shard.as_ref().map(Shard::lease).or(self.leader_election.then_some(main_lease));
        Ok(lease.map(|lease| Election { lease, duration: self.leader_election_lease_duration, shard }))
    }
}

/// The Crossplane in a namespace, which keeps the cluster until `plumb migrate take-over` or a person stops it.
pub(crate) fn crossplane(namespace: &str) -> Incumbent {
    Incumbent {
        name: "Crossplane",
        namespaces: vec![namespace.to_owned()],
        usual_namespaces: &["crossplane-system", "upbound-system"],
        is_run_by: Box::new(plumb_migrate::runs_crossplane),
        remedy: "to switch, run `plumb migrate take-over`",
    }
}

fn lease_duration(text: &str) -> Result<Duration, String> {
    let duration = plumb_api::parse_duration(text).map_err(|error| error.to_string())?;
    let is_valid = (5..=600).contains(&duration.as_secs()) && duration.subsec_nanos() == 0;
    is_valid.then_some(duration).ok_or_else(|| "it must be whole seconds, from 5s to 10m".to_owned())
}

fn shard_name(text: &str) -> Result<String, &'static str> {
    let is_word = text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    match text {
        Shard::MAIN => Err("that is the name of the deployment without --shard"),
        _ if is_word && (1..=63).contains(&text.len()) && text.trim_matches('-') == text => Ok(text.to_owned()),
        _ => Err("it must be up to 63 lower-case letters, digits and '-', with a letter or digit at each end"),
    }
}
