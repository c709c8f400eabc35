//! The page's files, which are served as they are written.

use axum::extract::Path;
use axum::response::{Html, IntoResponse};
use http::StatusCode;
use http::header::CONTENT_TYPE;

macro_rules! embedded {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../web/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embedded![
    "api.js",
    "base.css",
    "causes.js",
    "composite.css",
    "composite.js",
    "detail.css",
    "detail.js",
    "dom.js",
    "fleet.css",
    "fleet.js",
    "graph.js",
    "icon.svg",
    "layout.js",
    "list.js",
    "main.js",
    "route.js",
    "words.js",
];

/// What a visitor without the token sees.
pub(super) const LOCKED: &str = include_str!("../../web/locked.html");

pub(super) async fn page() -> Html<&'static str> {
    Html(include_str!("../../web/index.html"))
}

pub(super) async fn file(Path(name): Path<String>) -> Result<impl IntoResponse, StatusCode> {
    let (_, content) = FILES.iter().find(|(own, _)| *own == name).ok_or(StatusCode::NOT_FOUND)?;
    let media_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    Ok(([(CONTENT_TYPE, media_type)], *content))
}
