//! The status that a reconcile has arrived at and not yet written.

use plumb_status::Report;
use serde_json::{Map, Value};

use crate::backend::{Assumption, Backend, Result};
use crate::settling::Changes;

/// Each run is shown the last one's status in place of the stored one, so a reconcile writes its status once.
#[derive(Default)]
pub(super) struct DraftStatus {
    status: Option<Value>,
    /// Its fields, if they have changed and the schema has yet to be asked about them.
    unchecked: Option<Map<String, Value>>,
    /// The last fields on whose strength children were changed.
    acted_on: Option<Map<String, Value>>,
}

impl DraftStatus {
    /// The status that the last run arrived at, if there was one.
    pub(super) fn take(&mut self) -> Option<Value> {
        self.status.take()
    }

    /// Notes a run's whole status, and the fields of it that its functions set.
    pub(super) fn revise(&mut self, status: Value, fields: Map<String, Value>, changes: Changes) {
        self.status = Some(status);
        if changes.status_fields {
            self.unchecked = Some(fields);
        }
    }

    /// Children are not changed on the strength of a status that will be refused: each retry would change them back.
    pub(super) async fn check_before_acting(&mut self, backend: &impl Backend) -> Result<()> {
        if let Some(fields) = self.unchecked.take() {
            backend.confirm(Assumption::StatusIsValid(fields.clone())).await?;
            self.acted_on = Some(fields);
        }
        Ok(())
    }

    /// A reconcile that fails late still writes the fields that it has acted on, or its retry would change the children
    /// back.
    pub(super) fn keep_in(self, report: Report) -> Report {
        Report { fields: report.fields.or(self.acted_on), ..report }
    }
}
