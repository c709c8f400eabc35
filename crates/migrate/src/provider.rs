//! The hand-back of provider-kubernetes alone, for when its package takes over while Plumbline goes on running.

use std::sync::mpsc;

use anyhow::Result;
use plumb_client::Cluster;

use crate::Findings;
use crate::executor::{Executor, Progress};
use crate::hand_back::{Inventory, UNTRANSLATED};

const CONCURRENCY: usize = 16;

/// The fields of the built-in's kinds whose values [`hand_back`] moves or drops on purpose.
pub const CLEANED_FIELDS: [&str; 3] = ["status", "spec.managementPolicy", "spec.providerRef"];

/// Why the real provider should not take over now. Each line names some objects.
pub struct Blockers {
    /// What it would destroy or run again, each with what to do about it.
    pub losses: Vec<String>,
    /// What the built-in protects and it would not.
    pub exposures: Vec<String>,
}

/// How a hand-back has ended.
pub enum Outcome {
    /// The real provider may start. These edits were refused.
    Done(Vec<String>),
    /// It must not start, for this reason.
    Held(String),
}

/// What stands against the real provider's taking over now.
pub async fn blockers(cluster: &Cluster) -> Result<Blockers> {
    let inventory = Inventory::of_built_in(cluster).await?;
    let (mut losses, mut exposures) = (Findings::default(), Findings::default());
    inventory.check_objects(&mut losses).await?;
    inventory.check_protections(&mut exposures);
    Ok(Blockers { losses: losses.blockers(), exposures: exposures.blockers() })
}

/// Puts all that the built-in has served into the real provider's terms. The built-in must have stopped.
///
/// It does only what is left, and nothing to the kinds that are a package's. Unless it `is_forced`, it goes no further
/// than a loss, or a translation that is refused.
pub async fn hand_back(cluster: &Cluster, is_forced: bool) -> Result<Outcome> {
    let (refused, refusals) = mpsc::channel();
    let mut executor = Executor::new(CONCURRENCY, move |progress: Progress<'_>| {
        if let Progress::Refused(why) = progress {
            drop(refused.send(why.to_owned()));
        }
    });
    if !is_forced {
        // Objects may have come since the Provider checked, and a revision can be activated by hand.
        let Blockers { losses, .. } = blockers(cluster).await?;
        if !losses.is_empty() {
            return Ok(Outcome::Held(losses.join(". ")));
        }
        executor.run_stage(&Inventory::of_built_in(cluster).await?.crds()).await?;
        // Read again, since an older field could be set until the CRDs refused it.
        executor.run_stage(&Inventory::of_built_in(cluster).await?.translations()).await?;
        if let Some(first) = refusals.try_iter().min() {
            return Ok(Outcome::Held(format!("{UNTRANSLATED} ({first})")));
        }
    }
    executor.clean(|| Inventory::of_built_in(cluster)).await?;
    Ok(Outcome::Done(refusals.try_iter().collect()))
}
