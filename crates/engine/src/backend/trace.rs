//! The engine's decisions, for backends that show them to a person.

use plumb_function::pipeline::{StepError, StepResults};
use plumb_status::Report;
use serde_json::json;

use super::Error;
use crate::judge::{Outcome, judge};
use crate::selection::Choice;
use crate::{Composite, Plan, Removal};

/// One decision. Nothing that a backend does with it can change the reconcile.
#[derive(Clone, Copy, Debug)]
pub enum Trace<'a> {
    /// No Composition fits the composite's choice.
    NoComposition(&'a Choice),
    /// A run's pipeline did not finish.
    PipelineFailed(&'a StepError<Error>),
    /// A run's pipeline finished, and its answer as a whole cannot be used.
    OutputRefused(&'a str),
    /// A run's plan has been compared with what exists, and is about to be carried out.
    Planned(&'a Plan),
    /// A run's applies are done.
    Judged(Judgement<'a>),
    /// A child has been deleted, released or unblocked.
    Removed(&'a Removal<'a>),
}

/// A run's report, with all that it was made from.
#[derive(Clone, Copy, Debug)]
pub struct Judgement<'a> {
    /// The report.
    pub report: &'a Report,
    /// What the steps said besides their desired state.
    pub results: &'a StepResults,
    pub(crate) composite: &'a Composite<'a>,
    pub(crate) plan: &'a Plan,
    pub(crate) outcome: &'a Outcome,
}

impl Judgement<'_> {
    /// Why the connection Secret could not be published, if it could not.
    pub fn publishing_error(&self) -> Option<&str> {
        self.outcome.error.as_deref()
    }

    /// The report on a composite that has never been Ready. One that is Ready is held back only by the children that an
    /// edit has touched, and a new one by all.
    pub fn report_if_new(&self) -> Report {
        let new = self.composite.clone().with_status(json!({"conditions": []}));
        judge(&new, self.plan, self.results, self.outcome)
    }
}
