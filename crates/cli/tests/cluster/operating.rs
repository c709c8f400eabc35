//! `plumb run` as its operator sees it.

use std::process::Command;

use crate::prelude::*;

#[test]
fn the_probes_answer_and_its_own_kinds_are_installed() {
    let w = world();
    assert_eq!(["/healthz", "/readyz", "/other"].map(|path| w.engine().probe(path)), [200, 200, 404]);
    for plural in ["compositeresourcedefinitions", "compositions", "compositionrevisions", "environmentconfigs"] {
        w.get_path(&format!(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.apiextensions.crossplane.io"
        ))
        .unwrap();
    }
    for plural in ["functions", "functionrevisions"] {
        w.get_path(&format!("/apis/pkg.crossplane.io/v1/{plural}")).unwrap();
    }
}

#[test]
fn metrics_go_by_todays_names_and_those_of_crossplane_1_20() {
    let w = world();
    let function = w.platform(one_widget);
    ready_app(&w);
    w.settle();
    let (engine, controller) = (w.engine(), format!(r#"controller="composite/apps.{}""#, w.group));

    for prefix in ["engine", "composition"] {
        assert_eq!(engine.metric(&format!("{prefix}_controllers_started_total"), &[&controller]), 1.0);
        for kind in ["CompositeResource", "CompositionRevision", "ComposedResource"] {
            let labels = [&*controller, &format!(r#"type="{kind}""#)];
            assert_eq!(engine.metric(&format!("{prefix}_watches_started_total"), &labels), 1.0, "{prefix} {kind}");
        }
    }
    let name = format!(r#"function_name="{}""#, function.name);
    for prefix in ["function", "composition"] {
        for metric in ["request_total", "response_total", "seconds_count"] {
            let metric = format!("{prefix}_run_function_{metric}");
            assert_eq!(engine.metric(&metric, &[&name]), function.calls() as f64, "{metric}");
        }
    }
    assert!(engine.metric("workqueue_adds_total", &[]) > 0.0);
    assert!(engine.metric("rest_client_requests_total", &[r#"method="PATCH""#]) > 0.0);
}

#[test]
fn crossplanes_flags_are_accepted_and_sigterm_ends_it_cleanly_even_mid_call() {
    let flags = [
        "--namespace=crossplane-system",
        "--max-reconcile-rate=10",
        "--enable-usages",
        "--enable-ssa-claims=true",
        "--circuit-breaker-cooldown=1m",
        "--package-runtime=External",
    ];
    let (w, gate) = (World::private(PLUMB, &flags), Gate::default());
    assert!(w.engine().log().contains("circuit-breaker-cooldown"), "a flag without effect gets a warning");
    let entrance = gate.clone();
    w.platform(move |_| entrance.pass());
    let app = w.app(json!({}));
    gate.await_arrivals(1);

    assert!(w.engine().terminate().success());
    assert!(!w.get(&app).fails("Synced"), "a shutdown is not the composite's error");
    gate.open();
    w.engine().restart_after(|| {});
    w.ready(&app);
}

#[test]
fn flags_that_make_no_sense_are_refused_by_name() {
    let scratch = Scratch::default();
    for (flag, named) in [("--poll-interval=soon", "poll-interval"), ("--registry=x", "registry"), ("--nope", "nope")] {
        let mut command = Command::new(PLUMB);
        command.env_clear().env("KUBECONFIG", scratch.join("absent")).args(["run", "--bind-address=127.0.0.1", flag]);
        let output = command.output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(named), "{flag}: {said}");
    }
}

#[test]
fn exact_crds_leave_out_the_observed_generation_and_composites_still_work() {
    let w = World::private(PLUMB, &["--exact-crds"]);
    w.platform(echo_size);
    let app = w.ready(&w.app(json!({"size": 1})));

    assert_eq!(app["status"]["observedGeneration"], Value::Null);
    assert_eq!(w.ready(&w.edit(&app, json!({"size": 2})))["status"]["size"], 2);
}

#[test]
fn a_call_that_passes_its_deadline_is_an_error_that_clears() {
    let (w, gate) = (World::private(PLUMB, &["--function-timeout=2s"]), Gate::default());
    let entrance = gate.clone();
    w.platform(move |_| entrance.pass());

    let app = w.failing(&w.app(json!({})), "no answer within 2s");
    assert!(app.message("Synced").contains("step-0") && !app.holds("Ready"));
    gate.open();
    w.ready(&app);
}

#[test]
fn a_core_crd_that_something_else_rewrites_is_put_back() {
    let w = World::private(PLUMB, &[]);
    let ours = w.get(&crd("compositions.apiextensions.crossplane.io"));
    let mut versions = ours["spec"]["versions"].clone();
    versions[0]["subresources"] = json!({});
    w.edit(&ours, json!({"versions": versions}));
    w.until(&ours, "put back", |crd| crd["spec"] == ours["spec"]);
}
