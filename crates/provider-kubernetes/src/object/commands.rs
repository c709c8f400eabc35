//! The `kubectl` commands that messages offer to a person who has to decide.

use plumb_api::names::annotation::PRUNE;
use plumb_object::ObjectRef;
use serde_json::Value;

/// Says how to end a hold on a target's deletion. `plural` is the name of its kind in URLs.
pub(super) fn how_to_decide(target: &ObjectRef, plural: &str) -> String {
    let command = target.kubectl_annotate().plural(plural).set(PRUNE, "delete");
    format!("To delete it, run this in its cluster (or say orphan, to keep it): {command}")
}

/// The command that sets an annotation on an Object.
pub(super) fn annotate_object(object: &Value, key: &str, value: &str) -> String {
    ObjectRef::to(object).kubectl_annotate().plural("objects").set(key, value).to_string()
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
