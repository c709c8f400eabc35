//! All that the page shows of one resource.

use http::StatusCode;
use plumb_object::{ObjectExt, ObjectRef};
use plumb_status::Condition;
use plumb_terminal::display_name;
use serde_json::{Value, json};

use super::HttpError;
use crate::Session;
use crate::event::events_about;

/// The referenced resource or, with `is_target`, the copy that the referenced Object keeps of its target.
pub(super) async fn read(session: &Session, reference: &ObjectRef, is_target: bool) -> Result<Value, HttpError> {
    let found = session.get(reference).await.map_err(|error| (StatusCode::BAD_GATEWAY, error.to_string()))?;
    let pointer = if is_target { "/status/atProvider/manifest" } else { "" };
    let found = found.and_then(|mut object| object.pointer_mut(pointer).map(Value::take));
    let mut object =
        found.ok_or_else(|| (StatusCode::NOT_FOUND, format!("{} does not exist.", display_name(reference))))?;
    object.remove_metadata("managedFields");
    let events = if is_target { Ok(Vec::new()) } else { events_about(session, &object).await };
    Ok(json!({
        "generation": object.generation(),
        "observedGeneration": object["status"]["observedGeneration"].as_i64(),
        "conditions": Condition::all_of(&object),
        "eventsError": events.as_ref().err().map(ToString::to_string),
        "events": events.unwrap_or_default(),
        "yaml": plumb_api::yaml::to_string(&object),
    }))
}
