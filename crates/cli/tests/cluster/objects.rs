//! The built-in provider-kubernetes, and through it the managed lifecycle.

mod bad_input;
mod collections;
mod fights;
mod former_targets;
mod hidden_values;
mod identity;
mod jobs;
mod lifecycle;
mod limits;
mod managed_targets;
mod planning;
mod policies;
mod readiness;
mod references;
mod remote;
mod succession;
mod takeover;
mod tenancy;

use std::ops::Deref;

use crate::prelude::*;

const PACKAGE: &str = "xpkg.crossplane.io/crossplane-contrib/provider-kubernetes:v1.2.1";
const NAMESPACED: &str = "kubernetes.m.crossplane.io/v1alpha1";
const CLUSTER_WIDE: &str = "kubernetes.crossplane.io/v1alpha2";
const DEPRECATED: &str = "kubernetes.crossplane.io/v1alpha1";
const FINALIZER: &str = "finalizer.managedresource.crossplane.io";
const NOW: &str = "2026-01-01T00:00:00Z";

/// A world with the provider on, and in each family a config that is named after it and leads to its own cluster.
struct Objects {
    world: World,
    provider: Value,
    is_private: bool,
}

impl Objects {
    fn shared() -> Self {
        Self::new(world(), false)
    }

    fn private(flags: &[&str]) -> Self {
        Self::new(World::private(PLUMB, flags), true)
    }

    fn new(world: World, is_private: bool) -> Self {
        Self::with_package(world, is_private, PACKAGE)
    }

    fn with_package(world: World, is_private: bool, package: &str) -> Self {
        let provider =
            object("pkg.crossplane.io/v1", "Provider", &world.id).with(json!({"spec": {"package": package}}));
        let w = Self { provider: world.ready(&world.create(&provider)), world, is_private };
        let credentials = w.store(&w.id, &std::fs::read_to_string(w.engine_kubeconfig()).unwrap());
        w.config(&w.id, credentials.clone());
        w.create(&object(DEPRECATED, "ProviderConfig", &w.id).with(json!({"spec": {"credentials": credentials}})));
        w
    }

    /// Puts a kubeconfig into a Secret, and returns a config's way to it.
    fn store(&self, name: &str, kubeconfig: &str) -> Value {
        self.apply(&self.here(secret(kubeconfig).named(name)));
        json!({"source": "Secret", "secretRef": {"namespace": self.id, "name": name, "key": "value"}})
    }

    /// Applies a namespaced config.
    fn config(&self, name: &str, credentials: Value) -> Value {
        self.apply(
            &self.here(object(NAMESPACED, "ProviderConfig", name)).with(json!({"spec": {"credentials": credentials}})),
        )
    }

    /// A ConfigMap in the test's namespace.
    fn map(&self, name: &str, value: &str) -> Value {
        self.here(config_map(value).named(name))
    }

    /// The manifest of a namespaced Object that is named after its target.
    fn wrapper(&self, target: &Value, spec: Value) -> Value {
        let usual = json!({"forProvider": {"manifest": target}}).with(through(&self.id));
        self.here(object(NAMESPACED, "Object", target.name())).with(json!({"spec": usual.with(spec)}))
    }

    fn wrap(&self, target: &Value, spec: Value) -> Value {
        self.create(&self.wrapper(target, spec))
    }

    /// Creates a cluster-scoped Object in one of its two versions.
    fn wrap_as(&self, api_version: &str, target: &Value, spec: Value) -> Value {
        let usual = json!({"forProvider": {"manifest": target}, "providerConfigRef": {"name": self.id}});
        let name = format!("{}-{}", self.id, target.name());
        self.create(&object(api_version, "Object", &name).with(json!({"spec": usual.with(spec)})))
    }

    /// Merges a patch into an Object's manifest.
    fn revise(&self, object: &Value, patch: Value) -> Value {
        self.edit(object, json!({"forProvider": {"manifest": patch}}))
    }

    #[track_caller]
    fn has_value(&self, map: &Value, value: &str) -> Value {
        self.until(map, &format!("holding {value:?}"), |map| map["data"]["value"] == value)
    }

    #[track_caller]
    fn remove(&self, object: &Value) {
        self.delete(object);
        self.gone(object);
    }

    #[track_caller]
    fn event(&self, about: &Value, reason: &str) -> Value {
        eventually(&format!("there is an event {reason}"), || {
            self.events(about).into_iter().find(|it| it["reason"] == reason)
        })
    }

    /// Grants all rights on ConfigMaps and Widgets in the test's namespace.
    fn grant(&self, user: &str) {
        let rbac = |kind| self.here(object("rbac.authorization.k8s.io/v1", kind, "granted"));
        let rule =
            json!({"apiGroups": ["", "parts.example.org"], "resources": ["configmaps", "widgets"], "verbs": ["*"]});
        self.apply(&rbac("Role").with(json!({"rules": [rule]})));
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "granted"});
        self.apply(&rbac("RoleBinding").with(json!({"roleRef": role, "subjects": [{"kind": "User", "name": user}]})));
    }
}

impl Deref for Objects {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

/// The next private world has the same cluster, and must find the provider off.
impl Drop for Objects {
    fn drop(&mut self) {
        if self.is_private && self.find(&self.provider).is_some() {
            self.delete(&self.provider);
        }
    }
}

/// The part of a spec that names a namespaced config.
fn through(config: &str) -> Value {
    json!({"providerConfigRef": {"kind": "ProviderConfig", "name": config}})
}

/// How references and connection details name an object.
fn pointer(to: &Value) -> Value {
    json!({"apiVersion": to["apiVersion"], "kind": to["kind"], "name": to.name(), "namespace": to["metadata"]["namespace"]})
}

/// The part of a spec that copies `from` of an object to `to` in the manifest.
fn patching(source: &Value, from: &str, to: &str) -> Value {
    json!({"references": [{"patchesFrom": pointer(source).with(json!({"fieldPath": from})), "toFieldPath": to}]})
}

/// The target as an Object shows it.
fn shown(object: &Value) -> &Value {
    &object["status"]["atProvider"]["manifest"]
}

/// A kubeconfig with another user.
fn with_user(kubeconfig: &str, user: Value) -> String {
    let mut config: Value = serde_json::from_str(kubeconfig).unwrap();
    config["users"][0]["user"] = user;
    config.to_string()
}
