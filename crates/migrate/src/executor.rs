//! Carries out the stages of a switch.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use futures::StreamExt;
use plumb_object::ObjectRef;
use plumb_terminal::display_name;

use crate::hand_back::Inventory;
use crate::step::{Outcome, Stage, Step};

/// How often the cluster is cleaned before whatever undoes that is taken for a running Plumbline.
const ROUNDS: usize = 3;

/// What a switch reports as it goes.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// It begins on what this describes.
    Doing(&'a str),
    /// It is done with one object.
    Done,
    /// It waits for this.
    Waiting(&'a str),
    /// An object refuses its edit, for this reason. The switch goes on, and fails at its end.
    Refused(&'a str),
}

/// Applies stages, and remembers which objects have refused an edit.
pub(crate) struct Executor<R> {
    concurrency: usize,
    report: R,
    /// The objects that have refused an edit. One of them must not leave the cluster without a control plane.
    refused: BTreeSet<ObjectRef>,
}

impl<R: Fn(Progress<'_>)> Executor<R> {
    pub(crate) fn new(concurrency: usize, report: R) -> Self {
        Self { concurrency, report, refused: BTreeSet::new() }
    }

    /// Applies an inventory's edits until a fresh read finds none left.
    ///
    /// So the next controller is never started beside a Plumbline that still writes.
    pub(crate) async fn clean<F: Future<Output = Result<Inventory>>>(&mut self, read: impl Fn() -> F) -> Result<()> {
        for round in 0..=ROUNDS {
            let mut stages = read().await?.stages();
            for stage in &mut stages {
                stage
                    .steps
                    .retain(|step| !self.has_refused(&step.target.object_ref()) && !self.relies_on_refused(step));
            }
            if stages.iter().all(|stage| stage.steps.is_empty()) {
                return Ok(());
            }
            if round == ROUNDS {
                break;
            }
            for stage in &mut stages {
                stage.steps.retain(|step| !self.relies_on_refused(step));
                self.run_stage(stage).await?;
            }
        }
        bail!("what is removed keeps coming back, so Plumbline still runs somewhere: stop it")
    }

    fn has_refused(&self, object: &ObjectRef) -> bool {
        self.refused.contains(&object.unversioned())
    }

    fn relies_on_refused(&self, step: &Step) -> bool {
        step.relies_on.as_ref().is_some_and(|other| self.has_refused(other))
    }

    pub(crate) async fn run_stage(&mut self, stage: &Stage) -> Result<()> {
        if !stage.steps.is_empty() {
            (self.report)(Progress::Doing(&stage.describe()));
        }
        // By index, since a closure that takes a reference would keep the future from being `Send`.
        let steps = (0..stage.steps.len()).map(|index| async move {
            let step = &stage.steps[index];
            (step.target.object_ref(), step.apply().await)
        });
        let mut outcomes = futures::stream::iter(steps).buffer_unordered(self.concurrency.max(1));
        while let Some((reference, outcome)) = outcomes.next().await {
            match outcome? {
                Outcome::Done => (self.report)(Progress::Done),
                Outcome::Refused(error) => {
                    (self.report)(Progress::Refused(&format!("{}: {error}", display_name(&reference))));
                    self.refused.insert(reference.unversioned());
                }
            }
            // Lets the caller cancel before the next write.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    pub(crate) fn fail_if_refused(&self) -> Result<()> {
        match self.refused.len() {
            0 => Ok(()),
            refused => bail!("{} refused an edit", plumb_api::wording::count(refused, "object")),
        }
    }
}
