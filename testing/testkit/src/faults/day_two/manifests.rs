//! What a schedule's user keeps in a file, and what the function makes of it.

use serde_json::{Value, json};

use super::plan::{RootKind, WIDGET};
use super::platform::Platform;
use super::tokens::{new_secret_token, token_of};
use crate::Call;
use crate::faults::kinds::NAMESPACE;
use crate::faults::tree::{ROLE, ROOT, SIZE, parts, role};
use crate::faults::workload::wrapping;
use crate::manifests::{With, annotated, object};
use crate::object::text;

/// What varies in a user's file.
#[derive(Clone, Debug, Default)]
pub(super) struct Settings {
    /// Every step raises it, which shows that edits still arrive.
    pub(super) size: i64,
    /// How often the key of the Widget or the Queue has been renamed.
    pub(super) renames: usize,
    /// How often the key of the password's Secret has been moved.
    pub(super) moves: usize,
    /// How often the Object's target has been renamed.
    pub(super) target_renames: usize,
}

/// The object that the user creates.
pub(super) fn root(root_kind: RootKind, name: &str, settings: &Settings, platform: &Platform<'_>) -> Value {
    let Settings { size, renames, moves, target_renames } = *settings;
    let widget_version = platform.api_version(WIDGET);
    let moved_from = moves.checked_sub(1).map(|last| format!("login-{last}"));
    let data = json!({
        "disk": {"key": format!("disk-{renames}"), "apiVersion": widget_version},
        "login": {"key": format!("login-{moves}"), "movedFrom": moved_from.unwrap_or_default()},
    });
    let composite = |kind: &str, parts: Value| {
        let spec = json!({"size": size, "text": format!("token-of-{name}"), "extra": {"name": name, "parts": parts}});
        object(&platform.api_version(kind), kind, name).with(json!({"spec": spec}))
    };
    let app = |parts: Value| composite("App", parts).with(composed_by(&platform.composition_name("App")));
    let manifest = match root_kind {
        RootKind::Composite => app(data.with(json!({"archive": {"key": "archive"}}))),
        RootKind::Nested => {
            let (version, composition) = (platform.api_version("Inner"), platform.composition_name("Inner"));
            let inner = json!({"key": "inner", "apiVersion": version, "composition": composition, "parts": data});
            app(json!({"inner": inner, "object": {"key": "object"}}))
        }
        RootKind::Claim => composite("Store", data).with(json!({"spec": {
            "compositionRef": {"name": platform.composition_name("XStore")},
            "writeConnectionSecretToRef": {"name": name},
        }})),
        RootKind::Object => {
            let target = object(&widget_version, WIDGET, &format!("{name}-{target_renames}"));
            wrapping(marked(target, &target_role(target_renames), size).with(json!({"spec": {"size": size}})))
        }
        RootKind::ComposedQueue => app(json!({"queue": {"key": format!("queue-{renames}")}})),
        RootKind::Queue => queue(name, size),
        RootKind::Table => table(name, size),
    };
    marked(manifest.named(name), ROOT, size)
}

pub(super) fn target_role(renames: usize) -> String {
    format!("{ROOT}/target-{renames}")
}

/// The roles of all the objects that a user's file calls for.
pub(super) fn roles(root_kind: RootKind, settings: &Settings) -> Vec<String> {
    let beneath: &[&str] = match root_kind {
        RootKind::Composite => &["disk", "login", "archive"],
        RootKind::Nested => &["inner", "inner/disk", "inner/login", "object", "object/target"],
        RootKind::Claim => &["composite", "composite/disk", "composite/login"],
        RootKind::Object => return vec![ROOT.to_owned(), target_role(settings.target_renames)],
        RootKind::ComposedQueue => &["queue"],
        RootKind::Queue | RootKind::Table => &[],
    };
    [ROOT.to_owned()].into_iter().chain(beneath.iter().map(|part| format!("{ROOT}/{part}"))).collect()
}

/// The function. It composes the parts that a composite's spec lists, each under the key that the spec gives.
pub(in crate::faults) fn compose(call: &mut Call) {
    let composite = call.composite().clone();
    let name = text(&composite["spec"]["extra"]["name"]);
    let size = composite["spec"]["size"].as_i64().unwrap_or_default();
    for (part, settings) in parts(&composite) {
        let (key, role) = (text(&settings["key"]), format!("{}/{part}", role(&composite)));
        match part.as_str() {
            "login" => login(call, key, &role, text(&settings["movedFrom"])),
            "archive" => {
                let archive = placed(object("v1", "ConfigMap", &format!("{name}-archive")), &role);
                call.compose(key, annotated(archive, "plumbline.dev/prune", "orphan"));
            }
            "disk" => {
                let spec = json!({"forProvider": {"size": size}, "providerConfigRef": {"name": "default"}});
                let disk = json!({"apiVersion": settings["apiVersion"], "kind": WIDGET, "spec": spec});
                call.compose(key, annotated(marked(disk, &role, size), "crossplane.io/external-name", name));
            }
            "inner" => {
                let spec = json!({"size": size, "extra": {"name": name, "parts": settings["parts"]}});
                let inner = json!({"apiVersion": settings["apiVersion"], "kind": "Inner", "spec": spec});
                let inner = inner.with(composed_by(text(&settings["composition"])));
                call.compose_and_await(key, marked(inner, &role, size));
            }
            "object" => {
                let target = object("v1", "Secret", &format!("{name}-target")).with(json!({"data": {"user": "YXBw"}}));
                let wrapper = wrapping(marked(target, &format!("{role}/target"), size));
                call.compose_and_await(key, marked(wrapper, &role, size));
            }
            _ => call.compose_and_await(key, marked(queue(name, size), &role, size)),
        }
    }
    call.set_status("size", size);
}

/// Generates a password once, and then keeps the one that it observes. The Secret does not change with the size.
fn login(call: &mut Call, key: &str, role: &str, moved_from: &str) {
    let password = match token_of(call.observed(key)) {
        "" => new_secret_token(),
        kept => kept.to_owned(),
    };
    let mut secret = placed(json!({"apiVersion": "v1", "kind": "Secret", "data": {"token": password}}), role);
    if !moved_from.is_empty() {
        secret = annotated(secret, "plumbline.dev/moved-from", moved_from);
    }
    call.compose(key, secret);
    call.response.desired.composite.connection_details.insert("password".into(), password.into_bytes());
}

fn queue(name: &str, size: i64) -> Value {
    let spec = json!({"queueName": name, "messageRetentionPeriod": retention(size)});
    json!({"apiVersion": "sqs.services.k8s.aws/v1alpha1", "kind": "Queue", "spec": spec})
}

/// How a queue shows a size.
pub(super) fn retention(size: i64) -> String {
    (86_400 + size).to_string()
}

fn table(name: &str, size: i64) -> Value {
    json!({"apiVersion": "dynamodb.services.k8s.aws/v1alpha1", "kind": "Table", "spec": {
        "tableName": name,
        "billingMode": "PAY_PER_REQUEST",
        "attributeDefinitions": [{"attributeName": "id", "attributeType": "S"}],
        "keySchema": [{"attributeName": "id", "keyType": "HASH"}],
        "tags": [{"key": "size", "value": size.to_string()}],
    }})
}

fn composed_by(composition: &str) -> Value {
    json!({"spec": {"crossplane": {"compositionRef": {"name": composition}}}})
}

fn marked(manifest: Value, role: &str, size: i64) -> Value {
    annotated(placed(manifest, role), SIZE, &size.to_string())
}

fn placed(manifest: Value, role: &str) -> Value {
    annotated(manifest, ROLE, role).with(json!({"metadata": {"namespace": NAMESPACE}}))
}
