//! The status that a pass has arrived at and not yet written.

use plumb_compose::News;
use plumb_runtime::{ReconcileContext, ReconcileError};
use plumb_status::Report;
use serde_json::{Map, Value};

/// Each run is shown the last one's status in place of the stored one, so a pass writes its status once.
#[derive(Default)]
pub(super) struct Draft {
    status: Option<Value>,
    /// Its fields, if they are news to the schema.
    untried: Option<Map<String, Value>>,
    /// The last fields on whose strength children were changed.
    acted_on: Option<Map<String, Value>>,
}

impl Draft {
    /// The status that the last run arrived at, if there was one.
    pub(super) fn take_status(&mut self) -> Option<Value> {
        self.status.take()
    }

    pub(super) fn revise(&mut self, status: Value, fields: Map<String, Value>, news: News) {
        self.status = Some(status);
        if news.fields {
            self.untried = Some(fields);
        }
    }

    /// Children are not changed on the strength of a status that will be refused: each retry would change them back.
    pub(super) async fn before_acting(&mut self, ctx: &ReconcileContext) -> Result<(), ReconcileError> {
        if let Some(fields) = self.untried.take() {
            ctx.check_status(fields.clone()).await?;
            self.acted_on = Some(fields);
        }
        Ok(())
    }

    /// For the same reason, a pass that fails later still writes the fields that it has acted on.
    pub(super) fn kept_in(self, report: Report) -> Report {
        Report { fields: report.fields.or(self.acted_on), ..report }
    }
}
