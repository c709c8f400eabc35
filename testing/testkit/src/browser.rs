//! A real, headless Chromium, driven over WebDriver. It can reach nothing but loopback.

use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use plumb_local::Process;
use serde_json::{Value, json};

use crate::object::{items, text};
use crate::wait::{PATIENCE, poll};
use crate::{Scratch, block_on, until};

const MISSING: &str = "the page's tests need Chromium and its chromedriver on the PATH; `make tools` installs them";
const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    // The browser then ends with its driver, which ends with the test process.
    "--remote-debugging-pipe",
];

/// One window of 1440 by 900 pixels.
pub struct Browser {
    http: reqwest::Client,
    url: String,
    _driver: Process,
    _scratch: Scratch,
}

impl Browser {
    /// The Enter key.
    pub const ENTER: &str = "\u{e007}";
    /// The Escape key.
    pub const ESCAPE: &str = "\u{e00c}";

    /// Starts a browser, and goes to an address.
    #[track_caller]
    pub fn at(address: &str) -> Self {
        let (scratch, port) = (Scratch::default(), plumb_local::free_port().unwrap());
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={port}")).env("TMPDIR", scratch.join(""));
        let driver = Process::spawn("chromedriver", &mut command, scratch.join("driver.log")).expect(MISSING);
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build().unwrap();
        let mut browser = Self { http, url: format!("http://127.0.0.1:{port}"), _driver: driver, _scratch: scratch };
        until("chromedriver answers", || browser.send(Method::GET, "/status", &Value::Null).is_ok());

        // Chromium's sandbox refuses to run as root.
        let flags = FLAGS.into_iter().chain(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let options =
            json!({"goog:chromeOptions": {"args": Vec::from_iter(flags)}, "goog:loggingPrefs": {"browser": "ALL"}});
        let session = browser.post("/session", json!({"capabilities": {"alwaysMatch": options}}));
        browser.url = format!("{}/session/{}", browser.url, text(&session["sessionId"]));
        let screen = json!({"width": 1440, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        browser.post("/goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": screen}));
        browser.go(address);
        browser
    }

    /// Loads an address anew.
    #[track_caller]
    pub fn go(&self, address: &str) {
        self.post("/url", json!({"url": "about:blank"}));
        self.post("/url", json!({"url": address}));
    }

    /// The value of an expression in the page, once any promise has settled.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The visible text of each element that matches, with single spaces.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let shown = format!("[...document.querySelectorAll({})].filter(it => it.checkVisibility())", json!(selector));
        let texts = self.evaluate(&format!("{shown}.map(it => it.innerText)"));
        items(&texts).iter().map(|it| text(it).split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    }

    /// Waits until an element that matches shows some words.
    #[track_caller]
    pub fn sees(&self, selector: &str, words: &str) {
        let is_seen = poll(|| self.texts(selector).iter().any(|text| text.contains(words)).then_some(())).is_some();
        assert!(is_seen, "no {selector} shows {words:?}; the page says {:?}\n{:?}", self.texts("body"), self.errors());
    }

    /// Clicks the middle of the first element that matches.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        let frame = self.evaluate(&format!("document.querySelector({}).getBoundingClientRect()", json!(selector)));
        let middle =
            |start: &str, size: &str| (frame[start].as_f64().unwrap() + frame[size].as_f64().unwrap() / 2.0) as i64;
        self.post(
            "/actions",
            json!({"actions": [{"type": "pointer", "id": "mouse", "actions": [
                {"type": "pointerMove", "x": middle("x", "width"), "y": middle("y", "height")},
                {"type": "pointerDown", "button": 0},
                {"type": "pointerUp", "button": 0},
            ]}]}),
        );
    }

    /// Presses one key after another.
    #[track_caller]
    pub fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({"type": it, "value": key})));
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": Value::from_iter(strokes)}]}),
        );
    }

    /// Saves a PNG of the window.
    #[track_caller]
    pub fn photograph(&self, path: &Path) {
        let picture = self.send(Method::GET, "/screenshot", &Value::Null).unwrap();
        std::fs::write(path, BASE64_STANDARD.decode(text(&picture)).unwrap()).unwrap();
    }

    /// The console's errors since the last call: exceptions, failed requests and breaches of the page's policy.
    #[track_caller]
    pub fn errors(&self) -> Vec<String> {
        let log = self.post("/se/log", json!({"type": "browser"}));
        items(&log).iter().filter(|it| it["level"] == "SEVERE").map(|it| text(&it["message"]).to_owned()).collect()
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        self.send(Method::POST, path, &body).unwrap()
    }

    fn send(&self, method: Method, path: &str, body: &Value) -> Result<Value, String> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let request = self.http.request(method, format!("{}{path}", self.url)).body(body);
        let reply = block_on(async { request.send().await?.text().await }).map_err(|error| error.to_string())?;
        let value = serde_json::from_str::<Value>(&reply).map_err(|_| reply)?["value"].take();
        if value["error"].is_string() { Err(text(&value["message"]).to_owned()) } else { Ok(value) }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.send(Method::DELETE, "", &Value::Null);
    }
}
