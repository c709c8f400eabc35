//! How fast `trace`, `plan` and the page are, against a real API server: `cargo bench -p plumbline --bench inspect`.
//!
//! `CROSSPLANE_TRACE` names a command to time on the same tree, such as `crossplane beta trace`.

#![allow(clippy::unwrap_used, reason = "a panic is how a benchmark fails")]

use std::process::Command;
use std::time::Instant;

use plumb_local::Process;
use plumb_testkit::manifests::{With, object, widget};
use plumb_testkit::{Browser, Foreign, Scratch, World, eventually};
use serde_json::{Value, json};

const PLUMB: &str = env!("CARGO_BIN_EXE_plumb");
const RUNS: usize = 7;
const COMPOSITES: usize = 5000;
const WRITERS: usize = 8;

/// Milliseconds for each of 200 frames, in each of which the page does `STEP`.
const FRAMES: &str = "(async () => {
    const [list, search, times] = [document.querySelector('.rows'), document.querySelector('[type=search]'), []];
    for (let n = 0, last = await new Promise(requestAnimationFrame); n < 200; n++) {
        STEP;
        const now = await new Promise(requestAnimationFrame);
        times.push(now - last);
        last = now;
    }
    return times;
})()";
const SCROLL: &str = "list.scrollTop += 900";
const TYPE: &str = "search.value = 'app-12'.slice(0, n % 7); search.dispatchEvent(new Event('input'))";

fn main() {
    trace(&Foreign::default());
    plan(&World::private(PLUMB, &[]));
    page(&Foreign::default());
}

fn trace(f: &Foreign) {
    let database = |n| {
        let parts = (0..49).map(|part| f.ready(["Bucket", "Instance"][part % 2], &format!("part-{n}-{part}")));
        f.composite("Database", &format!("db-{n}"), "", &Vec::from_iter(parts))
    };
    f.composite("App", "app", "", &in_parallel(10, database));
    time_trace(f, &[PLUMB, "trace"]);
    if let Ok(crossplane) = std::env::var("CROSSPLANE_TRACE") {
        time_trace(f, &Vec::from_iter(crossplane.split(' ')));
    }
}

fn time_trace(f: &Foreign, words: &[&str]) {
    let mut command = Command::new(words[0]);
    command
        .args(&words[1..])
        .args(["apps.platform.example.org/app", "-n", &f.id])
        .env("KUBECONFIG", f.direct_kubeconfig());
    report(&format!("{}, 500 resources", words.join(" ")), time(&mut command, "Available", 501));
}

/// An edit that changes each of the 10 children of 200 composites, which takes 2,000 dry runs.
fn plan(w: &World) {
    let package =
        json!({"spec": {"package": "xpkg.crossplane.io/crossplane-contrib/function-patch-and-transform:v0.10.8"}});
    w.apply(&object("pkg.crossplane.io/v1", "Function", "patch").with(package));
    let composition = |size: i64| {
        let part =
            |n| json!({"name": format!("part-{n}"), "base": widget(size), "readinessChecks": [{"type": "None"}]});
        let parts = Value::from_iter((0..10).map(part));
        let input = json!({"apiVersion": "pt.fn.crossplane.io/v1beta1", "kind": "Resources", "resources": parts});
        w.composition("App", [json!({"functionRef": {"name": "patch"}, "input": input})])
    };
    w.define(&w.xrd("App"));
    w.publish(&composition(1));
    in_parallel(200, |n| w.ready(&w.create(&w.composite("App", &format!("app-{n}"), json!({})))));

    let (scratch, mut command) = (Scratch::default(), Command::new(PLUMB));
    command.args(["plan", "-f"]).arg(scratch.write("edit.json", composition(2).to_string()));
    report("plan, 200 composites of 10 children", time(command.env("KUBECONFIG", w.kubeconfig()), "2001 to update", 1));
}

/// The milliseconds of each run of a command, which must say `words` so many times.
fn time(command: &mut Command, words: &str, times: usize) -> Vec<f64> {
    let run = |_| {
        let started = Instant::now();
        let output = command.output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).matches(words).count(), times, "{output:?}");
        started.elapsed().as_secs_f64() * 1000.0
    };
    (0..RUNS).map(run).collect()
}

fn page(f: &Foreign) {
    in_parallel(COMPOSITES, |n| match n % 10 {
        0 => f.failing("App", &format!("app-{n}"), "no quota is left"),
        _ => f.ready("App", &format!("app-{n}")),
    });
    let (scratch, mut command) = (Scratch::default(), Command::new(PLUMB));
    command.args(["ui", "-n", &f.id]).env("KUBECONFIG", f.direct_kubeconfig());
    let ui = Process::spawn("plumb", &mut command, scratch.join("output")).unwrap();
    let address = eventually("it prints its address", || {
        std::fs::read_to_string(ui.log()).ok()?.split_whitespace().find(|it| it.contains("?token=")).map(str::to_owned)
    });
    let browser = Browser::at(&address);
    browser.sees("h1", "500 of 5,000");
    println!(
        "page, {COMPOSITES} composites: complete after {:.0} ms",
        browser.evaluate("performance.now()").as_f64().unwrap()
    );
    for (title, step) in [("a frame while scrolling", SCROLL), ("a frame with a keystroke", TYPE)] {
        report(title, serde_json::from_value(browser.evaluate(&FRAMES.replace("STEP", step))).unwrap());
    }
}

fn in_parallel(count: usize, make: impl Fn(usize) -> Value + Sync) -> Vec<Value> {
    std::thread::scope(|scope| {
        let make = &make;
        let share = |first| scope.spawn(move || Vec::from_iter((first..count).step_by(WRITERS).map(make)));
        Vec::from_iter((0..WRITERS).map(share)).into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    })
}

fn report(title: &str, mut milliseconds: Vec<f64>) {
    milliseconds.sort_by(f64::total_cmp);
    let at = |percent: usize| milliseconds[milliseconds.len() * percent / 100];
    println!("{title}: median {:.0} ms, 95th percentile {:.0} ms", at(50), at(95));
}
