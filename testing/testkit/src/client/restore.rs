//! What GitOps and backup tools do to an object.

use reqwest::Method;
use serde_json::{Value, json};

use super::Client;
use crate::eventually;

impl Client {
    /// `kubectl replace`: the manifest takes the place of all but the object's UID and status.
    #[track_caller]
    pub fn replace_with(&self, manifest: &Value) -> Value {
        eventually("the object is replaced", || {
            let mut body = manifest.clone();
            body["metadata"]["resourceVersion"] = self.get(manifest)["metadata"]["resourceVersion"].clone();
            match self.send(Method::PUT, &self.path(manifest), "application/json", &body) {
                Err(refusal) if refusal.code == 409 => None,
                answer => Some(answer.unwrap()),
            }
        })
    }

    /// Copies of some objects as a backup tool would restore them: with no UID, owners or status.
    #[track_caller]
    pub fn back_up(&self, objects: &[&Value]) -> Vec<Value> {
        let copy = |object: &&Value| {
            let mut saved = self.get(object);
            saved.as_object_mut().unwrap().remove("status");
            let kept = ["name", "namespace", "labels", "annotations", "finalizers"];
            saved["metadata"].as_object_mut().unwrap().retain(|field, _| kept.contains(&field.as_str()));
            saved
        };
        objects.iter().map(copy).collect()
    }

    /// Removes objects as the loss of a cluster would, with nothing cleaned up. Their controller must be stopped.
    #[track_caller]
    pub fn lose(&self, objects: &[Value]) {
        for object in objects {
            self.patch(object, json!({"metadata": {"finalizers": null, "ownerReferences": null}}));
        }
        for object in objects {
            self.delete(object);
        }
    }
}
