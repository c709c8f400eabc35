//! Logins for registries, from pull Secrets and from Docker.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use docker_credential::{CredentialRetrievalError as Failure, DockerCredential};
use plumb_object::ObjectExt;
use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result, blocking, quoted};
use crate::reference::{DOCKER_HUB, canonical_host};

const SECRET_KEYS: [&str; 2] = [".dockerconfigjson", ".dockercfg"];

/// Logins for registries. The default has none, and is anonymous.
#[derive(Clone, Default)]
pub struct Credentials {
    logins: Vec<(Scope, Login)>,
    asks_docker: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Login {
    Anonymous,
    Password {
        user: String,
        password: String,
    },
    /// An OAuth refresh token, to be traded for a bearer token.
    IdentityToken(String),
    /// A bearer token, to be sent as it is.
    RegistryToken(String),
}

/// The images that a login is for: a host whose labels may be globs, and the start of a path.
#[derive(Clone, Debug)]
struct Scope {
    host: String,
    path: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AuthEntry {
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
    identitytoken: Option<String>,
    registrytoken: Option<String>,
}

impl Credentials {
    /// What `docker login` or else `podman login` has stored, looked up when a registry asks.
    pub fn docker() -> Self {
        Self { logins: Vec::new(), asks_docker: true }
    }

    /// Adds the logins of a `config.json` or a `.dockercfg`.
    pub fn add_docker_config(&mut self, json: &[u8]) -> Result<()> {
        // The parser's own messages would quote the values.
        let malformed = |_| Error::invalid("the Docker config is not JSON with an object for each registry");
        let mut config: Value = serde_json::from_slice(json).map_err(malformed)?;
        let is_modern = ["auths", "credsStore", "credHelpers"].iter().any(|key| config.get(key).is_some());
        let entries = if is_modern { config["auths"].take() } else { config };
        let entries: Option<BTreeMap<String, AuthEntry>> = serde_json::from_value(entries).map_err(malformed)?;
        for (key, entry) in entries.unwrap_or_default() {
            let login = entry.login().map_err(|error| error.within(format!("the login for {}", quoted(&key))))?;
            if let Some(login) = login {
                self.logins.push((Scope::of(&key), login));
            }
        }
        Ok(())
    }

    /// Adds the logins of a pull Secret, as the API server gives it.
    pub fn add_secret(&mut self, secret: &Value) -> Result<()> {
        let name = format!("Secret {}", quoted(secret.name()));
        let encoded = SECRET_KEYS.iter().find_map(|key| secret["data"][key].as_str());
        let config = encoded.and_then(|encoded| STANDARD.decode(encoded).ok());
        let config = config.ok_or_else(|| Error::invalid(format!("{name} has no {}", SECRET_KEYS.join(" or "))))?;
        self.add_docker_config(&config).map_err(|error| error.within(name))
    }

    /// The logins to try in turn. There is at least one.
    pub(crate) async fn logins(&self, host: &str, repository: &str) -> Result<Vec<Login>> {
        let mut logins = self.matching(host, repository);
        if self.asks_docker {
            let server = if host == DOCKER_HUB { format!("https://{DOCKER_HUB}/v1/") } else { host.into() };
            logins.extend(blocking(move || stored_login(&server)).await?);
        }
        logins.dedup();
        Ok(if logins.is_empty() { vec![Login::Anonymous] } else { logins })
    }

    fn matching(&self, host: &str, repository: &str) -> Vec<Login> {
        let mut found = Vec::from_iter(self.logins.iter().filter(|(scope, _)| scope.covers(host, repository)));
        found.sort_by_key(|(scope, _)| (usize::MAX - scope.path.len(), scope.host.contains('*')));
        found.into_iter().map(|(_, login)| login.clone()).collect()
    }
}

impl AuthEntry {
    fn login(self) -> Result<Option<Login>> {
        let given = |field: Option<String>| field.filter(|text| !text.is_empty());
        if let Some(token) = given(self.registrytoken) {
            return Ok(Some(Login::RegistryToken(token)));
        }
        if let Some(token) = given(self.identitytoken) {
            return Ok(Some(Login::IdentityToken(token)));
        }
        let Some(auth) = given(self.auth) else {
            let password = self.password.unwrap_or_default();
            return Ok(given(self.username).map(|user| Login::Password { user, password }));
        };
        let pair = STANDARD_NO_PAD.decode(auth.trim().trim_end_matches('=')).ok();
        let pair = pair.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
        let (user, password) =
            pair.split_once(':').ok_or_else(|| Error::invalid("`auth` is not USER:PASSWORD in base64"))?;
        Ok(Some(Login::Password { user: user.into(), password: password.into() }))
    }
}

impl Scope {
    fn of(key: &str) -> Self {
        let key = key.split_once("://").map_or(key, |(_, rest)| rest);
        let (host, path) = key.split_once('/').unwrap_or((key, ""));
        let path = ["v1/", "v2/"].iter().find_map(|api| path.strip_prefix(api)).unwrap_or(path);
        let path = if matches!(path, "v1" | "v2") { "" } else { path.trim_end_matches('/') };
        Self { host: canonical_host(&host.to_ascii_lowercase()).into(), path: path.into() }
    }

    fn covers(&self, host: &str, repository: &str) -> bool {
        let host = host.to_ascii_lowercase();
        let labels = |host| Vec::from_iter(str::split_inclusive(host, ['.', ':']));
        let (patterns, labels) = (labels(&self.host), labels(&host));
        let fits = |(pattern, label): (&&str, &&str)| {
            pattern == label || glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(label))
        };
        patterns.len() == labels.len() && patterns.iter().zip(&labels).all(fits) && repository.starts_with(&self.path)
    }
}

fn stored_login(server: &str) -> Result<Option<Login>> {
    let found = match docker_credential::get_credential(server) {
        Err(Failure::ConfigNotFound | Failure::ConfigReadError) => docker_credential::get_podman_credential(server),
        other => other,
    };
    let denied = |why: String| Err(Error::new(ErrorKind::Denied, format!("cannot get Docker's login: {why}")));
    match found {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(Some(Login::Password { user, password })),
        Ok(DockerCredential::IdentityToken(token)) => Ok(Some(Login::IdentityToken(token))),
        Err(Failure::ConfigNotFound | Failure::ConfigReadError | Failure::NoCredentialConfigured) => Ok(None),
        Err(Failure::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => Ok(None),
        Err(Failure::HelperFailure { helper, .. }) => denied(format!("the helper {} failed", quoted(&helper))),
        Err(other) => denied(other.to_string().to_lowercase()),
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.logins.iter().map(|(scope, _)| scope)).finish()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn users(config: &Value, host: &str, repository: &str) -> String {
        let mut credentials = Credentials::default();
        credentials.add_docker_config(config.to_string().as_bytes()).unwrap();
        assert!(!format!("{credentials:?}").contains("hunter"));
        let user = |login| if let Login::Password { user, .. } = login { user } else { "token".into() };
        credentials.matching(host, repository).into_iter().map(user).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn logins_go_only_to_their_hosts_and_the_most_specific_first() {
        let login = |user| json!({"username": user, "password": "hunter2"});
        let config = json!({"auths": {
            "*.example.org": login("glob"),
            "https://a.example.org/v2/": login("host"),
            "a.example.org/team": {"auth": STANDARD.encode("team:hunter:2")},
            "a.example.org:5000": {"identitytoken": "hunter2"},
            "https://index.docker.io/v1/": login("hub"),
            "empty.test": {},
        }});
        assert_eq!(users(&config, "a.example.org", "team/x"), "team host glob");
        assert_eq!(users(&config, "a.example.org", "other/x"), "host glob");
        assert_eq!(users(&config, "a.example.org:5000", "team/x"), "token");
        assert_eq!(users(&config["auths"], DOCKER_HUB, "library/x"), "hub");
        for host in ["example.org", "b.a.example.org", "a.example.org.test", "b.example.org:1", "empty.test"] {
            assert_eq!(users(&config, host, "team/x"), "", "{host}");
        }
    }

    #[test]
    fn a_malformed_secret_is_named_and_not_quoted() {
        let error = |data: Value| {
            let secret = json!({"metadata": {"name": "pull"}, "data": data});
            Credentials::default().add_secret(&secret).unwrap_err().to_string()
        };
        assert_eq!(error(json!({"token": ""})), r#"Secret "pull" has no .dockerconfigjson or .dockercfg"#);
        assert_eq!(
            error(json!({".dockercfg": STANDARD.encode(r#"{"a.b": "hunter2"}"#)})),
            r#"Secret "pull": the Docker config is not JSON with an object for each registry"#
        );
        assert_eq!(
            error(json!({".dockerconfigjson": STANDARD.encode(r#"{"auths": {"a.b": {"auth": "hunter2"}}}"#)})),
            r#"Secret "pull": the login for "a.b": `auth` is not USER:PASSWORD in base64"#
        );
    }
}
