//! `plumb ui`, in a real browser. Screenshots are left in `target/tmp`.

use super::*;

const SELECTED: &str = ".box[aria-selected=true]";
const NO_ERRORS: [&str; 0] = [];

fn screenshot(browser: &Browser, name: &str) {
    browser.screenshot(&Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("ui-{name}.png")));
}

/// A team's namespace, where `checkout` waits for a database that the cloud refuses. Returns what is refused.
fn stage_a_bad_day(f: &Foreign) -> Value {
    let refusal =
        "cannot create the DB instance: InstanceQuotaExceeded: the account may have 40 instances in eu-west-1";
    let primary = f.failing("Instance", "orders-primary", refusal);
    f.warn(&primary, "CannotCreateExternalResource", refusal);
    let parts = [f.ready("Bucket", "orders-backups"), primary.clone(), object_with_secret(f, "orders-login")];
    let synced = |kind, name: &str| f.add(kind, name, &["ACK.ResourceSynced=True", "Ready=True Available"]);
    let network =
        [synced("VPC", "checkout-vpc")].into_iter().chain((1..9).map(|n| synced("Subnet", &format!("private-{n}"))));
    let network = f.composite("Network", "checkout-net", "", &Vec::from_iter(network));
    let children =
        [network, f.composite("Database", "orders", "orders-primary", &parts), f.ready("Bucket", "receipts")];
    f.composite("App", "checkout", "orders", &children);
    for name in ["catalog", "search", "storefront", "reviews"] {
        f.ready("App", name);
    }
    f.composite("App", "invoices", "pdfs", &[f.ready("Bucket", "pdfs")]);
    f.add("Database", "legacy", &["Synced=False ReconcilePaused", Foreign::READY[1]]);
    f.add("VPC", "sandbox", &["ACK.Terminal=True  InvalidVpc.Range: the CIDR 10.0.0.0/8 is invalid"]);
    primary
}

#[test]
fn an_engineer_goes_from_the_overview_to_the_cause_by_keyboard_and_sees_it_heal() {
    let f = Foreign::in_namespace("shop");
    let primary = stage_a_bad_day(&f);
    let mut ui = Running::start(here(&f, "ui"));
    let browser = Browser::at(&ui.address());
    browser.sees("h1", "4 of 8 need attention");
    assert_eq!(browser.texts(".rows strong")[..3], ["sandbox", "legacy", "checkout"]);
    screenshot(&browser, "overview");

    browser.press("/check");
    assert_eq!(browser.texts(".rows strong"), ["checkout"]);
    browser.press(Browser::ENTER);
    browser.sees(".card", "Instance orders-primary is failing");
    browser.sees(".detail article", "InstanceQuotaExceeded");
    assert_eq!(browser.texts(".box.path strong, .box.cause strong"), ["checkout", "orders", "orders-primary"]);
    screenshot(&browser, "graph");

    browser.press("2");
    browser.sees(".detail article", "7 times");
    browser.press("jjl3");
    browser.sees(".detail pre", "password: (hidden)");
    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let light = background();
    browser.press("t");
    assert_ne!(background(), light);
    screenshot(&browser, "dark");

    browser.click(".fold");
    browser.sees(".box", "private-8");
    f.state(&primary, &Foreign::READY);
    browser.sees(".card", "lists orders-primary as unready, but it is Ready");
    screenshot(&browser, "contradiction");
    let deep_link = browser.evaluate("location.href");
    browser.press(Browser::ESCAPE);
    browser.sees(".rows strong", "checkout");
    assert_eq!(browser.texts(".rows strong").len(), 1);

    browser.go(deep_link.as_str().unwrap());
    browser.sees(SELECTED, "Secret orders-login");
    browser.sees(".detail pre", "kind: Secret");
    assert_eq!(browser.errors(), NO_ERRORS);
}

#[test]
fn it_tells_loading_empty_and_disconnected_apart_and_keeps_messages_as_text() {
    let f = Foreign::default();
    let apps = format!("/namespaces/{}/apps", f.id);
    let gate = Gate::default();
    let slow = f.proxy().inject(Requests::reads(&apps), Effect::Hold(gate.clone()));
    let mut ui = Running::start(here(&f, "ui"));
    let address = ui.address();
    let browser = Browser::at(&address);
    slow.await_hits(1);
    browser.sees(".notice", "Reading the cluster");
    gate.open();
    drop(slow);
    browser.sees(".notice", "Nothing in the namespace");
    screenshot(&browser, "empty");

    let (app, doomed) = (f.failing("App", "app", UNRULY), f.ready("Database", "doomed"));
    browser.sees("h1", "1 of 2 needs attention");
    browser.click("[name='health:ready']");
    assert_eq!(browser.texts(".rows strong"), ["doomed"]);
    f.delete(&doomed);
    browser.sees(".notice", "Nothing matches");
    browser.click("[name=reset]");
    browser.sees(".rows .says", "<img src=x");
    browser.click(".rows .row");
    browser.sees(".detail .message", "<img src=x onerror=alert(1)> **\"bold\"**");
    assert_eq!(browser.evaluate("document.querySelectorAll('main img').length"), 0);
    assert_eq!(browser.errors(), NO_ERRORS);

    let outage = f.proxy().inject(Requests::reads(&apps), Effect::Fail(500));
    f.state(&app, &Foreign::READY);
    browser.sees("#outage", "The cluster cannot be read");
    browser.sees(SELECTED, "ReconcileError");
    screenshot(&browser, "disconnected");
    drop(outage);
    browser.sees(SELECTED, "Available");
    browser.sees("#link", "Live");

    browser.go(&format!("{address}#/Nothing.org/a/b"));
    browser.sees(".notice", "The cluster has no kind Nothing.org");
    browser.go(address.split('?').next().unwrap());
    browser.sees(".notice", "no valid token");
    browser.go(&address);
    browser.sees("#link", "Live");
    drop(ui);
    browser.sees("#outage", "plumb does not answer");
}
