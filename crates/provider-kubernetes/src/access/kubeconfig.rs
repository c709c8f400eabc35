//! Reads a kubeconfig, and tells what using it would do on the controller's host. Errors never quote it.

use std::path::Path;

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::settings::Permission;

/// Where Kubernetes mounts a pod's own token.
const POD_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

/// A kubeconfig with nothing but its current context.
#[derive(Clone)]
pub(super) struct CurrentContext(Kubeconfig);

impl CurrentContext {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let parsed = str::from_utf8(bytes).ok().and_then(|text| Kubeconfig::from_yaml(text).ok());
        let mut config = parsed.ok_or("it is not YAML of a kubeconfig's shape")?;
        let current =
            config.current_context.clone().filter(|name| !name.is_empty()).ok_or("it has no current-context")?;
        let context =
            config.contexts.iter().find(|named| named.name == current).and_then(|named| named.context.clone());
        let context = context.ok_or("its current-context is not among its contexts")?;
        config.clusters.retain(|named| named.name == context.cluster);
        config.auth_infos.retain(|named| Some(&named.name) == context.user.as_ref());
        let mut parsed = Self(config);
        parsed.prefer_embedded_data();
        parsed.server().ok_or("the cluster of its current context has no server")?;
        Ok(parsed)
    }

    fn server(&self) -> Option<&str> {
        self.0.clusters.first()?.cluster.as_ref()?.server.as_deref()
    }

    /// What it would do beyond opening a connection, each with the words for a refusal.
    pub(super) fn permissions(&self) -> Vec<(Permission, &'static str)> {
        let mut needed = Vec::new();
        if self
            .0
            .clusters
            .iter()
            .flat_map(|named| &named.cluster)
            .any(|cluster| cluster.certificate_authority.is_some())
        {
            needed.push((Permission::Files, "read the file in a kubeconfig's certificate-authority"));
        }
        for user in self.0.auth_infos.iter().flat_map(|named| &named.auth_info) {
            let possible = [
                (user.token_file.is_some(), Permission::Files, "read the file in a kubeconfig's tokenFile"),
                (
                    user.client_certificate.is_some(),
                    Permission::Files,
                    "read the file in a kubeconfig's client-certificate",
                ),
                (user.client_key.is_some(), Permission::Files, "read the file in a kubeconfig's client-key"),
                (user.exec.is_some(), Permission::Exec, "run a kubeconfig's exec plugin"),
                (user.auth_provider.is_some(), Permission::Exec, "run a kubeconfig's auth-provider"),
            ];
            for (is_set, permission, action) in possible {
                if is_set {
                    needed.push((permission, action));
                }
            }
        }
        needed
    }

    /// Whether its `tokenFile` is the pod's token. In the real provider's pod that is the provider's identity, but here
    /// it would be Plumbline's own.
    pub(super) fn uses_pod_token(&self) -> bool {
        let users = self.0.auth_infos.iter().flat_map(|named| &named.auth_info);
        let resolved = |path: &str| Path::new(path).canonicalize().unwrap_or_else(|_| path.into());
        users.flat_map(|user| &user.token_file).any(|file| resolved(file) == resolved(POD_TOKEN))
    }

    /// Makes the client configuration, which reads the files that the kubeconfig names.
    pub(super) async fn load(self) -> Result<kube::Config, String> {
        let loaded = kube::Config::from_custom_kubeconfig(self.0, &KubeConfigOptions::default()).await;
        loaded.map_err(|error| match error {
            KubeconfigError::ParseClusterUrl(_) => "its server is not a URL".into(),
            KubeconfigError::ParseProxyUrl(_) => "its proxy-url is not a URL".into(),
            KubeconfigError::LoadCertificateAuthority(_) | KubeconfigError::ParseCertificates(_) => {
                "its certificate authority cannot be loaded".into()
            }
            _ => "its current context cannot be loaded".into(),
        })
    }

    /// Drops each path whose data is embedded too. It would never be read, so it is no reason to refuse the kubeconfig.
    fn prefer_embedded_data(&mut self) {
        let drop_path = |path: &mut Option<String>, has_data: bool| {
            if has_data || path.as_deref() == Some("") {
                *path = None;
            }
        };
        for cluster in self.0.clusters.iter_mut().flat_map(|named| &mut named.cluster) {
            drop_path(&mut cluster.certificate_authority, cluster.certificate_authority_data.is_some());
        }
        for user in self.0.auth_infos.iter_mut().flat_map(|named| &mut named.auth_info) {
            drop_path(&mut user.client_certificate, user.client_certificate_data.is_some());
            drop_path(&mut user.client_key, user.client_key_data.is_some());
            drop_path(&mut user.token_file, user.token.is_some());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn with_user(user: &Value) -> CurrentContext {
        let config = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"}}],
            "users": [{"name": "unused", "user": {"exec": {"command": "true"}}}, {"name": "a", "user": user}],
        });
        CurrentContext::parse(config.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn only_what_the_current_context_would_really_do_counts() {
        for (user, expected) in [
            (json!({"token": "t"}), vec![]),
            (json!({"client-key": "key.pem", "client-key-data": "eA=="}), vec![]),
            (json!({"client-key": "key.pem"}), vec![Permission::Files]),
            (json!({"tokenFile": "token"}), vec![Permission::Files]),
            (json!({"exec": {"command": "true"}}), vec![Permission::Exec]),
            (json!({"auth-provider": {"name": "gcp", "config": {}}}), vec![Permission::Exec]),
        ] {
            let needed: Vec<_> = with_user(&user).permissions().into_iter().map(|(permission, _)| permission).collect();
            assert_eq!(needed, expected, "{user}");
        }
    }

    #[test]
    fn errors_do_not_quote_the_text() {
        for text in ["hunter2", "users: hunter2", "current-context: hunter2", "{hunter2", ""] {
            assert!(!CurrentContext::parse(text.as_bytes()).err().unwrap().contains("hunter2"), "{text}");
        }
    }
}
