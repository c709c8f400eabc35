//! A real, headless Chromium, driven over WebDriver. It can reach nothing but loopback.

use std::fmt::Debug;
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;

use fantoccini::ClientBuilder;
use fantoccini::actions::{InputSource, KeyAction, KeyActions, MOUSE_BUTTON_LEFT, MouseActions, PointerAction};
use fantoccini::wd::{Capabilities, WebDriverCompatibleCommand};
use http::Method;
use hyper_util::client::legacy::connect::HttpConnector;
use plumb_local::Process;
use serde_json::{Value, json};
use tokio::time::timeout;
use url::Url;

use crate::object::{items, text};
use crate::tool::{require, tool};
use crate::wait::{TIMEOUT, poll};
use crate::{Scratch, block_on, until};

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
    session: fantoccini::Client,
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
        require("chromium");
        let mut command = tool("chromedriver");
        let scratch = Scratch::default();
        let port = plumb_local::free_port().unwrap();
        command.arg(format!("--port={port}")).env("TMPDIR", scratch.join(""));
        let mut driver = Process::spawn("chromedriver", &mut command, scratch.join("driver.log")).unwrap();
        until("chromedriver listens", || {
            driver.check().unwrap_or_else(|error| panic!("{error}"));
            TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
        });

        let mut builder = ClientBuilder::new(HttpConnector::new());
        let session = run(builder.capabilities(capabilities()).connect(&format!("http://127.0.0.1:{port}")));
        let screen = json!({"width": 1440, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        let body = json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": screen});
        run(session.issue_cmd(ChromeCommand { path: "goog/cdp/execute", body }));
        let browser = Self { session, _driver: driver, _scratch: scratch };
        browser.go(address);
        browser
    }

    /// Loads an address anew.
    #[track_caller]
    pub fn go(&self, address: &str) {
        run(self.session.goto("about:blank"));
        run(self.session.goto(address));
    }

    /// The value of an expression in the page, once any promise has settled.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        run(self.session.execute(&format!("return {expression}"), Vec::new()))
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
            |start: &str, size: &str| (frame[start].as_f64().unwrap() + frame[size].as_f64().unwrap() / 2.0).floor();
        let click = MouseActions::new("mouse".into())
            .then(PointerAction::MoveTo { duration: None, x: middle("x", "width"), y: middle("y", "height") })
            .then(PointerAction::Down { button: MOUSE_BUTTON_LEFT })
            .then(PointerAction::Up { button: MOUSE_BUTTON_LEFT });
        run(self.session.perform_actions(click));
    }

    /// Presses one key after another.
    #[track_caller]
    pub fn press(&self, keys: &str) {
        let mut strokes = KeyActions::new("keys".into());
        for value in keys.chars() {
            strokes = strokes.then(KeyAction::Down { value }).then(KeyAction::Up { value });
        }
        run(self.session.perform_actions(strokes));
    }

    /// Saves a PNG of the window.
    #[track_caller]
    pub fn screenshot(&self, path: &Path) {
        std::fs::write(path, run(self.session.screenshot())).unwrap();
    }

    /// The console's errors since the last call: exceptions, failed requests and violations of the page's policy.
    #[track_caller]
    pub fn errors(&self) -> Vec<String> {
        let log = run(self.session.issue_cmd(ChromeCommand { path: "se/log", body: json!({"type": "browser"}) }));
        let severe = items(&log).iter().filter(|entry| entry["level"] == "SEVERE");
        severe.map(|entry| text(&entry["message"]).to_owned()).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = block_on(async { timeout(TIMEOUT, self.session.clone().close()).await });
    }
}

fn capabilities() -> Capabilities {
    let mut flags = FLAGS.to_vec();
    // Chromium's sandbox refuses to run as root.
    if rustix::process::geteuid().is_root() {
        flags.push("--no-sandbox");
    }
    Capabilities::from_iter([
        ("goog:chromeOptions".into(), json!({"args": flags})),
        ("goog:loggingPrefs".into(), json!({"browser": "ALL"})),
    ])
}

/// Waits for a command, and fails the test unless it succeeds in time.
#[track_caller]
fn run<T, E: Debug>(command: impl Future<Output = Result<T, E>>) -> T {
    block_on(async { timeout(TIMEOUT, command).await }).expect("the browser answers").unwrap()
}

/// One of chromedriver's extensions to WebDriver.
#[derive(Debug)]
struct ChromeCommand {
    /// Beneath the session's.
    path: &'static str,
    body: Value,
}

impl WebDriverCompatibleCommand for ChromeCommand {
    fn endpoint(&self, base: &Url, session: Option<&str>) -> Result<Url, url::ParseError> {
        base.join(&format!("session/{}/{}", session.unwrap_or_default(), self.path))
    }

    fn method_and_body(&self, _: &Url) -> (Method, Option<String>) {
        (Method::POST, Some(self.body.to_string()))
    }
}
