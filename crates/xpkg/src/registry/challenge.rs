//! Answering a registry that asks who we are.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode, Url};
use serde_json::Value;

use super::transport::{Transport, may_refer};
use crate::credentials::Login;
use crate::error::{Error, ErrorKind, Result};

const MAX_TOKEN_BYTES: u64 = 1 << 20;

/// What a `WWW-Authenticate` header asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Challenge {
    Basic,
    Bearer { realm: Url, service: Option<String>, scope: Option<String> },
}

impl Challenge {
    pub(super) fn of(response: &Response) -> Option<Self> {
        let headers = response.headers().get_all(WWW_AUTHENTICATE).iter();
        let offered = headers.filter_map(|header| Self::parse(header.to_str().ok()?));
        offered.max_by_key(|challenge| *challenge != Self::Basic)
    }

    pub(crate) fn parse(header: &str) -> Option<Self> {
        let (scheme, rest) = header.trim().split_once(' ').unwrap_or((header, ""));
        if scheme.eq_ignore_ascii_case("basic") {
            return Some(Self::Basic);
        }
        let mut fields = parameters(rest);
        let realm = fields.get("realm").filter(|_| scheme.eq_ignore_ascii_case("bearer"))?.parse().ok()?;
        Some(Self::Bearer { realm, service: fields.remove("service"), scope: fields.remove("scope") })
    }

    /// The `Authorization` header for a login, or nothing if it is refused.
    pub(super) async fn answer(
        &self,
        transport: &Transport,
        asker: &Url,
        login: &Login,
        wanted: Option<&str>,
    ) -> Result<Option<HeaderValue>> {
        let (realm, service, scope) = match (self, login) {
            (_, Login::RegistryToken(token)) => return Ok(bearer(token)),
            (Self::Basic, _) => return Ok(basic(login)),
            (Self::Bearer { realm, service, scope }, _) => (realm, service, scope.as_deref()),
        };
        if !may_refer(asker, realm) {
            return Err(Error::new(
                ErrorKind::Denied,
                "the registry wants a login over plain HTTP or at a local address",
            ));
        }
        let mut url = realm.clone();
        let scopes = wanted.into_iter().chain(scope.filter(|scope| Some(*scope) != wanted));
        url.query_pairs_mut().extend_pairs(service.iter().map(|service| ("service", service)));
        url.query_pairs_mut().extend_pairs(scopes.map(|scope| ("scope", scope)));
        let client = transport.client(realm)?;
        let request = match (login, basic(login)) {
            (Login::IdentityToken(token), _) => {
                let grant = [("grant_type", "refresh_token"), ("refresh_token", token), ("client_id", "plumbline")];
                url.query_pairs_mut().extend_pairs(grant);
                let form = client.post(realm.clone()).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
                form.body(url.query().unwrap_or_default().to_owned())
            }
            (_, Some(header)) => client.get(url).header(AUTHORIZATION, header),
            (_, None) => client.get(url),
        };
        token_of(transport, transport.send(request, transport.timeout).await?).await
    }
}

async fn token_of(transport: &Transport, response: Response) -> Result<Option<HeaderValue>> {
    let status = response.status();
    if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
        return Err(Error::new(ErrorKind::Unreachable, format!("the registry's token service answered {status}")));
    }
    if !status.is_success() {
        return Ok(None);
    }
    let body = transport.body(response, "the token", MAX_TOKEN_BYTES).await?;
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    let token = ["token", "access_token"].iter().find_map(|key| answer[key].as_str().filter(|token| !token.is_empty()));
    token
        .and_then(bearer)
        .map(Some)
        .ok_or_else(|| Error::new(ErrorKind::Unreachable, "the registry's token service gave no token"))
}

fn basic(login: &Login) -> Option<HeaderValue> {
    let Login::Password { user, password } = login else { return None };
    sensitive(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
}

fn bearer(token: &str) -> Option<HeaderValue> {
    sensitive(format!("Bearer {token}"))
}

fn sensitive(text: String) -> Option<HeaderValue> {
    let mut header = HeaderValue::try_from(text).ok()?;
    header.set_sensitive(true);
    Some(header)
}

/// `a="b,c", d=e`, by name in lower case.
fn parameters(mut text: &str) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    while let Some((name, rest)) = text.split_once('=') {
        let (start, end) = rest.strip_prefix('"').map_or((rest, ','), |inner| (inner, '"'));
        let (value, remaining) = start.split_once(end).unwrap_or((start, ""));
        text = remaining;
        found.entry(name.trim_matches([',', ' ']).to_ascii_lowercase()).or_insert_with(|| value.to_owned());
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::registry::tests::sequences;

    #[test]
    fn any_challenge_is_read_or_passed_over() {
        for text in sequences(&["Basic", " ", "realm", "=", "\"", ",", "é", "x:y"]) {
            let challenge = Challenge::parse(&format!("Bearer {text}"));
            assert!(challenge.is_none() || text.contains("realm") && text.contains("x:y"), "{text}");
            assert!(Challenge::parse(&text).is_none() || text.contains("Basic"), "{text}");
        }
    }
}
