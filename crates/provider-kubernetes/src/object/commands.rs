//! The `kubectl` commands that messages offer to a person who has to decide.

use plumb_api::names::annotation::PRUNE;
use plumb_object::{ObjectExt, ObjectRef};
use serde_json::Value;

/// Says how to end a hold on a target's deletion. `plural` is the name of its kind in URLs.
pub(super) fn how_to_decide(target: &ObjectRef, plural: &str) -> String {
    let resource = match target.r#type.group() {
        "" => format!("{plural}/{}", target.name),
        group => format!("{plural}.{group}/{}", target.name),
    };
    let command = annotate_command(&resource, target.namespace.as_deref());
    format!("To delete it, run this in its cluster (or say orphan, to keep it): {command} {PRUNE}=delete")
}

/// The command that sets an annotation on an Object. The caller appends the annotation.
pub(super) fn annotate_object_command(object: &Value) -> String {
    annotate_command(&format!("objects.{}/{}", object.type_ref().group(), object.name()), object.namespace())
}

fn annotate_command(resource: &str, namespace: Option<&str>) -> String {
    let mut words = vec!["kubectl", "annotate", resource];
    if let Some(namespace) = namespace {
        words.extend(["--namespace", namespace]);
    }
    words.push("--overwrite");
    // It fails only on a NUL, which no name has.
    shlex::try_join(words).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use plumb_object::TypeRef;

    use super::*;

    #[test]
    fn a_name_stays_text_in_the_command() {
        let target = ObjectRef::new(TypeRef::new("example.org/v1", "Disk"), Some("shop"), "a'$(b)");
        let message = how_to_decide(&target, "disks");
        let words = shlex::split(&message[message.find("kubectl").unwrap()..]).unwrap();
        assert_eq!(
            words[2..],
            ["disks.example.org/a'$(b)", "--namespace", "shop", "--overwrite", "plumbline.dev/prune=delete"]
        );
    }
}
