//! What hosted registries do and Debian's does not: tokens, redirects to storage, pages and rate limits.

use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use axum::http::request::Parts;
use axum::response::{AppendHeaders, IntoResponse};
use serde_json::json;

use crate::{Client, Credentials, Digest, ErrorKind, Limits, Options, Platform, Reference};

type Answer = (u16, Vec<(&'static str, String)>, String);
/// The target and the `Authorization` of each request.
type Log = Arc<Mutex<Vec<(String, String)>>>;

fn header(headers: &HeaderMap, name: &str) -> String {
    headers.get(name).map_or("", |value| value.to_str().unwrap()).to_owned()
}

/// `script` is given the server's own host, the target, the `Authorization` and the number of requests before.
async fn serve(script: impl Fn(&str, &str, &str, usize) -> Answer + Clone + Send + Sync + 'static) -> (String, Log) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (host, log) = (listener.local_addr().unwrap().to_string(), Log::default());
    let heard = log.clone();
    let answer = move |Parts { uri, headers, .. }: Parts| async move {
        let (login, mut heard) = (header(&headers, "authorization"), heard.lock().unwrap());
        let (status, headers, body) = script(&header(&headers, "host"), &uri.to_string(), &login, heard.len());
        heard.push((uri.to_string(), login));
        (reqwest::StatusCode::from_u16(status).unwrap(), AppendHeaders(headers), body).into_response()
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    (host, log)
}

fn ask(host: &str) -> (Client, Reference, Credentials) {
    let mut credentials = Credentials::default();
    let config = json!({"auths": {host: {"username": "user", "password": "password"}}});
    credentials.add_docker_config(config.to_string().as_bytes()).unwrap();
    (Client::new(Options::new("/nonexistent")).unwrap(), format!("{host}/acme/it:v1").parse().unwrap(), credentials)
}

#[tokio::test]
async fn a_token_is_got_with_the_password_and_neither_follows_a_redirect_elsewhere() {
    let (storage, stored) = serve(|_, target, _, _| match target {
        "/first" => (302, vec![("location", "/second".into())], String::new()),
        _ => (200, vec![], "manifest".into()),
    })
    .await;
    let (host, log) = serve(move |host, target, login, _| match login {
        "Bearer ticket" => (307, vec![("location", format!("http://{storage}/first"))], String::new()),
        "Basic dXNlcjpwYXNzd29yZA==" if target.starts_with("/token") => (200, vec![], r#"{"token":"ticket"}"#.into()),
        _ => (
            401,
            vec![("www-authenticate", format!(r#"Bearer realm="http://{host}/token",service="it""#))],
            String::new(),
        ),
    })
    .await;
    let (client, reference, credentials) = ask(&host);
    assert_eq!(client.resolve(&reference, &credentials).await, Ok(Digest::of(b"manifest")));
    assert_eq!(log.lock().unwrap()[1].0, "/token?service=it&scope=repository%3Aacme%2Fit%3Apull");
    assert!(stored.lock().unwrap().iter().all(|(_, login)| login.is_empty()));
}

#[tokio::test]
async fn tags_are_read_to_the_last_page_through_a_rate_limit_and_a_proxys_links() {
    let next = r#"<http://behind-the-proxy.invalid/v2/acme/it/tags/list?last=a>; rel="next""#;
    let (host, _) = serve(|_, target, _, earlier| match target {
        _ if earlier == 0 => (429, vec![("retry-after", "1".into())], String::new()),
        "/v2/acme/it/tags/list?last=a" => (200, vec![], r#"{"tags":["b"]}"#.into()),
        _ => (200, vec![("link", next.into())], r#"{"tags":["a"]}"#.into()),
    })
    .await;
    let (client, reference, credentials) = ask(&host);
    assert_eq!(client.tags(&reference, &credentials).await.unwrap(), ["a", "b"]);
}

#[tokio::test]
async fn a_proxys_page_or_an_endless_redirect_is_no_verdict_on_the_package() {
    for (status, headers) in [(407, vec![]), (200, vec![]), (302, vec![("location", "/again".to_owned())])] {
        let (host, _) = serve(move |_, _, _, _| (status, headers.clone(), "<html>".into())).await;
        let (client, reference, credentials) = ask(&host);
        assert_eq!(client.tags(&reference, &credentials).await.unwrap_err().kind(), ErrorKind::Unreachable);
    }
}

/// Every text of up to five of these tokens.
pub(super) fn sequences(tokens: &[&str]) -> Vec<String> {
    (0..5).fold(vec![String::new()], |shorter, _| {
        let longer = shorter.iter().flat_map(|text| tokens.iter().map(move |token| format!("{text}{token}")));
        longer.chain([String::new()]).collect()
    })
}

#[tokio::test]
async fn what_is_downloaded_ends_just_at_its_limits() {
    let blob = json!({"digest": Digest::of(b"{}"), "size": 2});
    let manifest = json!({"schemaVersion": 2, "config": blob, "layers": [blob, blob]}).to_string();
    let (digest, size) = (Digest::of(manifest.as_bytes()), manifest.len() as u64);
    let (host, _) = serve(move |_, target, _, _| match target {
        _ if target.contains("/manifests/") => (200, vec![], manifest.clone()),
        _ if target.contains("/tags/") => (200, vec![], r#"{"tags":["a","b"]}"#.into()),
        _ => (200, vec![], "{}".into()),
    })
    .await;
    let (_, reference, credentials) = ask(&host);
    let refusal = async |limits| {
        let folder = tempfile::tempdir().unwrap();
        let client = Client::new(Options { limits, ..Options::new(folder.path()) }).unwrap();
        let image = client.image(&reference, &digest, &Platform::linux(), &credentials).await;
        image.and(client.tags(&reference, &credentials).await).err().map(|error| error.kind())
    };
    let exact = Limits { metadata_bytes: size, download_bytes: 4, layers: 2, tags: 2, ..Limits::default() };
    assert_eq!(refusal(exact).await, None);
    for limits in [
        Limits { metadata_bytes: size - 1, ..exact },
        Limits { download_bytes: 3, ..exact },
        Limits { layers: 1, ..exact },
        Limits { tags: 1, ..exact },
    ] {
        assert_eq!(refusal(limits).await, Some(ErrorKind::TooLarge), "{limits:?}");
    }
}
