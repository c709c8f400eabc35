//! The flags of `crossplane core start` that have no effect here. They are accepted, so that a deployment can keep its
//! arguments, and each one that is set gets a warning.

use anyhow::bail;
use clap::{Arg, ArgMatches, Command, FromArgMatches};
use plumb_runtime::program::optional_boolean;

const OWN_CERTIFICATE: &str = "the webhook issues its own certificate";
const NO_INSPECTOR: &str = "Plumbline has no pipeline inspector";

/// In the order of Crossplane's help.
const FLAGS: &[Flag] = &[
    Flag::text("profile", "Plumbline has no Go profiler"),
    Flag::text("circuit-breaker-cooldown", "an object is slowed only while its burst lasts"),
    Flag::text("tls-server-secret-name", OWN_CERTIFICATE).env("TLS_SERVER_SECRET_NAME"),
    Flag::text("tls-server-certs-dir", OWN_CERTIFICATE).env("TLS_SERVER_CERTS_DIR"),
    Flag::switch("enable-pipeline-inspector", NO_INSPECTOR),
    Flag::switch("enable-provider-deletion-protection", "protect a Provider with a ClusterUsage"),
    Flag::text("xfn-cache-dir", "responses are cached in memory").env("XFN_CACHE_DIR"),
    Flag::text("pipeline-inspector-socket", NO_INSPECTOR).env("PIPELINE_INSPECTOR_SOCKET"),
    Flag::switch("enable-ssa-claims", "claims always use server-side apply"),
    Flag::switch("watch-cache-namespaced", "a kind that cannot be watched cluster-wide is read directly and polled"),
    Flag::text("registry", "a package's name must include its registry").removed(),
    Flag::switch("enable-external-secret-stores", "connection details go to Secrets only").removed(),
    Flag::switch("enable-composition-webhook-schema-validation", "a webhook no longer checks Compositions").removed(),
];

struct Flag {
    name: &'static str,
    why: &'static str,
    is_switch: bool,

    env: Option<&'static str>,
    /// Crossplane 2 refuses to start with it, because going on would do something other than what it asks.
    removed: bool,
}

impl Flag {
    const fn text(name: &'static str, why: &'static str) -> Self {
        Self { name, why, is_switch: false, env: None, removed: false }
    }

    const fn switch(name: &'static str, why: &'static str) -> Self {
        Self { is_switch: true, ..Self::text(name, why) }
    }

    const fn env(self, env: &'static str) -> Self {
        Self { env: Some(env), ..self }
    }

    const fn removed(self) -> Self {
        Self { removed: true, ..self }
    }

    fn arg(&self) -> Arg {
        let arg = Arg::new(self.name).long(self.name).env(self.env).hide(true);
        // `plumb migrate check` quotes it.
        let arg = arg.help_heading("No effect").help(self.why);
        if self.is_switch { optional_boolean(arg) } else { arg }
    }

    /// A switch that is turned off asks for just what happens.
    fn is_set(&self, matches: &ArgMatches) -> bool {
        if self.is_switch {
            matches.get_one(self.name) == Some(&true)
        } else {
            matches.get_one::<String>(self.name).is_some_and(|value| !value.is_empty())
        }
    }
}

/// The flags without effect that were set.
pub(super) struct Ignored(Vec<&'static Flag>);

impl Ignored {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        for Flag { name, why, removed, .. } in &self.0 {
            if *removed {
                bail!("--{name} was removed in Crossplane 2: {why}");
            }
            tracing::warn!("--{name} has no effect: {why}");
        }
        Ok(())
    }
}

impl FromArgMatches for Ignored {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(FLAGS.iter().filter(|flag| flag.is_set(matches)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl clap::Args for Ignored {
    fn augment_args(command: Command) -> Command {
        command.args(FLAGS.iter().map(Flag::arg))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
