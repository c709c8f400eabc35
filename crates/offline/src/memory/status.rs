//! Writes the status of a composite or claim in memory.

use plumb_object::json::{self, items};
use plumb_object::{ObjectExt, ObjectRef};
use plumb_schema::Violation;
use plumb_status::{PreviousStatus, Report};
use serde_json::{Value, json};

use super::Objects;
use crate::diagnostic::ViolationExt;
use crate::identity::NOW;
use crate::{Diagnostic, Library};

/// Stores a report. Returns what the schema has against it, in which case the old status fields stay.
pub(crate) fn write_status(
    objects: &mut Objects,
    reference: &ObjectRef,
    report: &Report,
    library: &Library,
) -> Vec<Diagnostic> {
    let Some(stored) = objects.get(reference).cloned() else { return Vec::new() };
    match admit(objects, &stored, report, library) {
        Ok(admitted) => {
            objects.put(admitted);
            Vec::new()
        }
        Err(violations) => {
            objects.put(with_report(&stored, &report.refused(&Violation::joined(&violations)), library));
            explain(&stored, violations, library)
        }
    }
}

/// An object's status after a report. Nobody else writes the status of a composite here, so all of it is ours.
pub(super) fn after(object: &Value, report: &Report, library: &Library) -> Value {
    let owned = if items(&object["status"]["conditions"]).is_empty() { &json!({}) } else { &object["status"] };
    let root_generation = !library.rules(object).declares_observed_generation;
    report.merge(PreviousStatus { object, owned, root_generation }, NOW)
}

/// The object with a report in its status, unless its schema refuses that.
pub(super) fn admit(
    objects: &Objects,
    object: &Value,
    report: &Report,
    library: &Library,
) -> Result<Value, Vec<Violation>> {
    objects.admit(with_report(object, report, library), &library.schemas)
}

/// Points at the XRD, whose schema has refused a status.
pub(super) fn explain(object: &Value, violations: Vec<Violation>, library: &Library) -> Vec<Diagnostic> {
    let about = format!("the status that the pipeline gives {}", ObjectRef::to(object));
    let xrd = library.xrd_for(&object.type_ref());
    let locate = |diagnostic: Diagnostic| match xrd {
        Some(xrd) => diagnostic.at(&xrd.manifest, "spec.versions"),
        None => diagnostic,
    };
    violations.into_iter().map(|violation| locate(violation.about(&about))).collect()
}

fn with_report(object: &Value, report: &Report, library: &Library) -> Value {
    let mut reported = object.clone();
    json::set(&mut reported, &["status"], after(object, report, library));
    reported
}
