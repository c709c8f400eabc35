//! Where other Objects have patched Secret values into a target that this one observes or shares.

use plumb_managed::Failure;
use plumb_managed::hidden::Hidden;
use plumb_object::redact::redacted_fields;
use plumb_runtime::{Object, ReconcileContext};
use serde_json::Value;

use super::ownership::Owner;
use super::{others, references, shown, spec_of};
use crate::api::object::Spec;

/// JSON pointers into `target`, which is the content of `live`.
pub(super) async fn secret_places(
    ctx: &ReconcileContext,
    live: &Object,
    target: &Value,
) -> Result<Vec<String>, Failure> {
    let (all, subject) = (others::cached(ctx).await?, ctx.object());
    let hides_values = |name: &str| {
        let mut named = all.iter().chain([&subject]).filter(|object| object.key().name() == name);
        named.any(|object| object.content().is_ok_and(|object| Hidden::of(&object).is_some()))
    };
    let mut places = Vec::new();
    for other in &all {
        if others::may_name(other, live) && Owner::new(other.key().name(), &[]).has_applied(target) {
            places.extend(patched_by(&*other.content()?, live.uid(), hides_values));
        }
    }
    Ok(places)
}

/// An Object writes its target before its status. Until then, all that it takes from an Object which hides values counts
/// as secret.
fn patched_by(writer: &Value, target_uid: &str, hides_values: impl Fn(&str) -> bool) -> Vec<String> {
    let Ok(spec) = spec_of::<Spec>(writer) else { return Vec::new() };
    let shows_it = shown(writer)["metadata"]["uid"] == target_uid;
    let hidden = if shows_it { redacted_fields(shown(writer)) } else { Vec::new() };
    let is_settled = shows_it && others::has_reported(writer);

    let mut places = Vec::new();
    for reference in &spec.references {
        if let Some(path) = references::secret_destination(reference) {
            places.push(path.to_pointer());
        } else if let Some((source, path)) = references::relay(reference)
            && !is_settled
            && hides_values(source)
        {
            places.push(path.to_pointer());
        }
    }
    places.extend(hidden);
    places
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_from_another_object_is_secret_until_its_writer_has_said() {
        let patch = |kind: &str, to: &str| json!({"patchesFrom": {"kind": kind, "name": "source", "fieldPath": "data.a"}, "toFieldPath": to});
        let references = [
            patch("Secret", "data.a"),
            patch("ConfigMap", "data.b"),
            patch("Object", "data.c"),
            patch("Object", "data.d"),
        ];
        let mut writer =
            json!({"metadata": {"generation": 1}, "spec": {"forProvider": {"manifest": {}}, "references": references}});
        assert_eq!(patched_by(&writer, "1", |_| true), ["/data/a", "/data/c", "/data/d"]);
        assert_eq!(patched_by(&writer, "1", |_| false), ["/data/a"]);

        let shown = json!({"metadata": {"uid": "1"}, "data": {"c": "plain", "d": "redacted"}});
        writer["status"] = json!({"observedGeneration": 1, "atProvider": {"manifest": shown}});
        assert_eq!(patched_by(&writer, "1", |_| true), ["/data/a", "/data/d"]);
    }
}
