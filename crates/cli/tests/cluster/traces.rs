//! Traces of passes, as a collector receives them.

use crate::prelude::*;

const PASSWORD: &str = "hunter2-do-not-trace";

#[test]
fn a_pass_is_a_trace_that_reaches_into_its_functions_and_holds_no_secret() {
    let w = World::private(PLUMB, &[]);
    let function = w.platform(|call| match call.spec("text").as_str() {
        Some("bad") => call.fatal(&format!("cannot log in with {PASSWORD}")),
        _ => call.compose("login", secret(PASSWORD)),
    });
    let app = w.ready(&w.app(json!({})));
    assert!(w.engine().terminate().success());
    assert!(function.trace_parents().is_empty(), "without traces, there is no context to send");

    let (credentials, collector) = (w.function_credentials(), Collector::start(w.function_credentials()));
    let traced = Replica::start(&w, "traced", |command| {
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
        command.env("OTEL_EXPORTER_OTLP_CERTIFICATE", credentials.authority());
        command.env("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", credentials.certificate());
        command.env("OTEL_EXPORTER_OTLP_CLIENT_KEY", credentials.key())
    });
    w.ready(&w.create(&w.composite("App", "new", json!({}))));
    w.failing(&w.edit(&app, json!({"text": "bad"})), PASSWORD);
    assert!(traced.terminate().success(), "and it sends what is left");

    let spans = collector.spans();
    let passes = |name: &str| {
        let object = format!("{}/{name}", w.id);
        spans.iter().filter(move |span| span.name == "pass" && span.attribute("object") == Some(&object))
    };
    let pass = passes("new").next().unwrap();
    assert_eq!(pass.parent, "");
    assert_eq!(pass.attribute("controller").unwrap(), format!("composite/apps.{}", w.group));
    assert_eq!((pass.attribute("result"), pass.attribute("service.name")), (Some("success"), Some("plumbline")));
    let step = |name: &str| {
        let found = spans.iter().find(|span| span.trace == pass.trace && span.name == name);
        found.unwrap_or_else(|| panic!("no {name} in {spans:#?}"))
    };
    for name in ["observe", "plan", "patch", "apply", "report"] {
        assert_eq!(step(name).parent, pass.id, "{name}");
    }
    assert_eq!(step("apply").attribute("kind"), Some("Secret (v1)"));
    let call = step("function");
    assert_eq!((&call.parent, call.attribute("step")), (&step("plan").id, Some("step-0")));
    assert!(function.trace_parents().contains(&format!("00-{}-{}-01", call.trace, call.id)));

    assert!(passes("app").any(|pass| pass.has_failed && pass.attribute("result") == Some("error")));
    assert!(collector.has_heard(&function.name) && !collector.has_heard(PASSWORD));
}

#[test]
fn a_collector_that_is_down_costs_a_warning_and_nothing_else() {
    let closed = format!("--otlp-endpoint=http://127.0.0.1:{}", plumb_local::free_port().unwrap());
    let w = World::private(PLUMB, &[]);
    w.platform(echo_size);
    assert!(w.engine().terminate().success());
    let traced = Replica::start(&w, "traced", |command| command.arg(closed).env("OTEL_BSP_SCHEDULE_DELAY", "50"));

    w.ready(&w.app(json!({"size": 1})));
    until("it warns", || traced.log().contains("cannot send traces"));
    assert!(traced.terminate().success());
    assert_eq!(traced.log().matches("cannot send traces").count(), 1);
}
