//! The commands that read a cluster: mostly on one that others run, and also on Plumbline's own.

mod gitops;
mod page;
mod pods;
mod server;
mod shell;
mod trace;
mod why;

use std::path::Path;
use std::process::{Command, Output};

use plumb_local::Process;

use crate::prelude::*;

/// Markup, quotes and terminal escapes, as a cloud's error might hold them.
const UNRULY: &str = "<img src=x onerror=alert(1)> **\"bold\"** \\N \x1b[2J";
const PASSWORD: &str = "c3dvcmRmaXNo";

/// `plumb` with arguments that are separated by spaces.
fn command(kubeconfig: &Path, arguments: &str) -> Command {
    let mut command = Command::new(PLUMB);
    command.env("KUBECONFIG", kubeconfig).env_remove("NO_COLOR").args(arguments.split(' '));
    command
}

fn here(f: &Foreign, arguments: &str) -> Command {
    command(&f.kubeconfig(), &format!("{arguments} -n {}", f.id))
}

/// What a command prints if it succeeds.
#[track_caller]
fn success(mut command: Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// Likewise in the test's namespace, which reads `ns`, and with columns closed up.
#[track_caller]
fn plumb(f: &Foreign, arguments: &str) -> String {
    let said = success(here(f, arguments)).replace(&f.id, "ns");
    said.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[track_caller]
fn complaint(mut command: Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}

/// A command that goes on, until it is dropped at the latest.
struct Running {
    process: Process,
    _scratch: Scratch,
}

impl Running {
    fn start(mut command: Command) -> Self {
        let scratch = Scratch::default();
        Self { process: Process::spawn("plumb", &mut command, scratch.join("output")).unwrap(), _scratch: scratch }
    }

    fn said(&self) -> String {
        std::fs::read_to_string(self.process.log()).unwrap()
    }

    #[track_caller]
    fn says(&mut self, words: &str) {
        until(&format!("it says {words:?}"), || self.process.exit_status().is_some() || self.said().contains(words));
        assert_has(&self.said(), &[words]);
    }

    #[track_caller]
    fn end(&mut self) -> Option<i32> {
        eventually("it ends", || self.process.exit_status()).code()
    }

    /// The address that `plumb ui` prints.
    #[track_caller]
    fn address(&mut self) -> String {
        self.says("?token=");
        self.said().split_whitespace().find(|word| word.starts_with("http://127")).unwrap().to_owned()
    }
}

/// An Object that manages a Secret here, of which it holds two copies.
fn object_with_secret(f: &Foreign, name: &str) -> Value {
    let manifest = f.manifest("Secret", name).with(json!({"data": {"password": PASSWORD}}));
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": manifest.to_string()});
    let secret = f.create(&manifest.clone().with(json!({"metadata": {"annotations": applied}})));
    let object = f.patch(&f.ready("Object", name), json!({"spec": {"forProvider": {"manifest": manifest}}}));
    f.set_status(&object, object["status"].clone().with(json!({"atProvider": {"manifest": secret}})))
}

/// Lets the user `reader` do some things to the platform's kinds in the test's namespace, and nothing else.
fn admit_reader(f: &Foreign, verbs: &[&str]) {
    let rbac =
        |kind| object("rbac.authorization.k8s.io/v1", kind, "reader").with(json!({"metadata": {"namespace": f.id}}));
    f.create(
        &rbac("Role")
            .with(json!({"rules": [{"apiGroups": ["platform.example.org"], "resources": ["*"], "verbs": verbs}]})),
    );
    f.create(&rbac("RoleBinding").with(json!({
        "roleRef": {"kind": "Role", "name": "reader"}, "subjects": [{"kind": "User", "name": "reader"}],
    })));
    let review = json!({"spec": {"user": "reader", "resourceAttributes": {
        "namespace": f.id, "group": "platform.example.org", "resource": "apps", "verb": verbs[0],
    }}});
    let ask = || f.post_path("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).unwrap();
    until("the role is in force", || ask()["status"]["allowed"] == true);
}

fn as_reader(f: &Foreign, arguments: &str) -> Command {
    command(&f.direct_kubeconfig(), &format!("{arguments} -n {} --as reader", f.id))
}
