//! A pod's volumes as folders, among them the credentials of its ServiceAccount.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use plumb_object::json::{items, text};
use serde_json::{Value, json};

use crate::files;
use crate::sources::{Data, SourceRef, Sources};
use crate::workload::Workload;

/// Where Kubernetes' clients look for a pod's credentials.
pub(crate) const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// No volume can have this name.
const ACCOUNT_VOLUME: &str = "_account";

/// A folder or file of this machine, and where a container would see it.
#[derive(Debug)]
pub(crate) struct Mount {
    pub(crate) source: PathBuf,
    pub(crate) target: String,
    pub(crate) is_writable: bool,
}

/// Brings the volumes in `folder` up to date.
pub(crate) fn write(workload: &Workload, sources: &Sources, folder: &Path) -> Result<Vec<Mount>> {
    let mount = |mount: &Value| {
        let name = text(&mount["name"]);
        let volume = items(&workload.pod()["volumes"]).iter().find(|volume| volume["name"] == name);
        let is_writable = fill(volume.unwrap_or(&Value::Null), sources, &folder.join(name))
            .with_context(|| format!("cannot mount its volume {name}"))?;
        // The API server has seen to it that no name or path here leads upwards.
        let source: PathBuf = folder.join(name).join(text(&mount["subPath"])).components().collect();
        if !source.exists() {
            files::create(&source, files::WRITABLE)?;
        }
        Ok(Mount { source, target: text(&mount["mountPath"]).trim_end_matches('/').to_owned(), is_writable })
    };
    let account = Mount { source: folder.join(ACCOUNT_VOLUME), target: ACCOUNT.to_owned(), is_writable: false };
    items(&workload.container()["volumeMounts"]).iter().map(mount).chain([Ok(account)]).collect()
}

/// Writes a volume's files into a folder, and returns whether the program may write there.
fn fill(volume: &Value, sources: &Sources, folder: &Path) -> Result<bool> {
    let Some(source) = SourceRef::find_in(volume) else {
        if !volume["emptyDir"].is_object() {
            bail!("`plumb up` has only secret, configMap and emptyDir volumes");
        }
        files::create(folder, files::WRITABLE)?;
        return Ok(true);
    };
    let chosen = items(&source.details["items"]);
    let mut content = if chosen.is_empty() { sources.all(&source)? } else { Data::new() };
    for item in chosen {
        if let Some(data) = sources.one(&source, text(&item["key"]))? {
            content.insert(text(&item["path"]).to_owned(), data);
        }
    }
    files::create(folder, files::READABLE)?;
    for (path, data) in &content {
        files::write(&folder.join(path), data)?;
    }
    Ok(false)
}

/// How a pod reaches the API server.
pub(crate) struct ApiAccess<'a> {
    pub(crate) url: &'a str,
    pub(crate) authority: &'a [u8],
    pub(crate) namespace: &'a str,
    pub(crate) token: &'a str,
}

impl ApiAccess<'_> {
    /// Writes what a kubelet would and, since a local process cannot be given that path, a kubeconfig beside it.
    pub(crate) fn write(&self, volumes: &Path) -> Result<()> {
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "pod",
            "contexts": [{"name": "pod", "context": {"cluster": "pod", "user": "pod", "namespace": self.namespace}}],
            "clusters": [{"name": "pod", "cluster": {"server": self.url, "certificate-authority": "ca.crt"}}],
            "users": [{"name": "pod", "user": {"tokenFile": "token"}}],
        });
        let write = |name, content| files::write(&volumes.join(ACCOUNT_VOLUME).join(name), content);
        write("token", self.token.as_bytes())?;
        write("ca.crt", self.authority)?;
        write("namespace", self.namespace.as_bytes())?;
        files::write(&volumes.join(ACCOUNT_VOLUME).join("kubeconfig"), kubeconfig.to_string().as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::workload;

    fn written(mut volume: Value, folder: &Path) -> Result<Vec<Mount>> {
        volume["name"] = "tls".into();
        let container = json!({"volumeMounts": [{"name": "tls", "mountPath": "/tls/server/"}]});
        let data = Data::from([("tls.crt".into(), b"public".to_vec()), ("other".into(), Vec::new())]);
        write(&workload(container, json!([volume])), &Sources([(("Secret", "s".into()), data)].into()), folder)
    }

    #[test]
    fn a_volume_has_only_the_chosen_keys() {
        let temp = tempfile::tempdir().unwrap();
        let volume = json!({"secret": {"secretName": "s", "items": [{"key": "tls.crt", "path": "a/cert"}]}});
        let mount = &written(volume, temp.path()).unwrap()[0];
        assert_eq!((mount.target.as_str(), mount.is_writable), ("/tls/server", false));
        assert_eq!(std::fs::read(mount.source.join("a/cert")).unwrap(), b"public");
        assert!(!mount.source.join("other").exists());
    }

    #[test]
    fn this_machines_files_are_not_to_be_had() {
        let temp = tempfile::tempdir().unwrap();
        let error = written(json!({"hostPath": {"path": temp.path()}}), temp.path()).unwrap_err();
        assert!(format!("{error:#}").starts_with("cannot mount its volume tls: `plumb up` has only"));
    }
}
