//! All that the cache knows of composition: which objects it keeps whole, and which it indexes.

use plumb_api::names::{annotation, label};
use plumb_client::Object;

/// Whether some composite has composed an object.
pub(super) fn is_child(object: &Object) -> bool {
    object.labels_mention(label::COMPOSITE)
}

/// Whether an object was composed and has no owner reference, as after a restore.
pub(super) fn is_unowned_child(object: &Object) -> bool {
    !object.has_owners() && object.annotations_mention(annotation::RESOURCE_NAME)
}
