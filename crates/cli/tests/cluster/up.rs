//! `plumb up`, as a person or a CI job runs it.

mod manual;
mod packages;

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use crate::prelude::*;

const QUICKSTART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/quickstart");

/// A running `plumb up`, with its data in the scratch folder's `data`.
struct Up {
    child: Child,
    output: PathBuf,
}

impl Up {
    fn start(scratch: &Scratch, output: &str, arguments: &[&str]) -> Self {
        // Downloads them if need be, so that this does not count against the test's patience.
        binaries();
        let output = scratch.join(output);
        let file = File::create(&output).unwrap();
        let mut command = Command::new(PLUMB);
        command.arg("up").arg("--data-dir").arg(scratch.join("data")).args(arguments);
        Self { child: command.stderr(file.try_clone().unwrap()).stdout(file).spawn().unwrap(), output }
    }

    fn said(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    #[track_caller]
    fn await_words(&mut self, words: &str) {
        until(&format!("it says {words:?}"), || {
            self.child.try_wait().unwrap().is_some() || self.said().contains(words)
        });
        assert!(self.said().contains(words), "{}", self.said());
    }

    #[track_caller]
    fn end(&mut self) -> ExitStatus {
        eventually("it ends", || self.child.try_wait().unwrap())
    }

    /// Expects a failure, and returns what it said.
    #[track_caller]
    fn complaint(mut self) -> String {
        assert_eq!(self.end().code(), Some(1), "{}", self.said());
        self.said()
    }

    /// The ids and command lines of its child processes.
    fn children(&self) -> Vec<(u32, String)> {
        processes().into_iter().filter(|(_, parent, _)| *parent == self.child.id()).map(|it| (it.0, it.2)).collect()
    }
}

impl Drop for Up {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("`plumb up` said:\n{}", self.said());
        }
    }
}

/// The id, parent and command line of every living process.
fn processes() -> Vec<(u32, u32, String)> {
    let read = |folder: PathBuf| {
        let stat = fs::read_to_string(folder.join("stat")).ok()?;
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        fields.next().filter(|state| *state != "Z")?;
        let command = fs::read_to_string(folder.join("cmdline")).ok()?.replace('\0', " ");
        Some((folder.file_name()?.to_str()?.parse().ok()?, fields.next()?.parse().ok()?, command))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| read(entry.path())).collect()
}

fn any_alive(children: &[(u32, String)]) -> bool {
    processes().into_iter().any(|(id, _, command)| children.contains(&(id, command)))
}

fn signal(id: u32, name: &str) {
    assert!(Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &id.to_string()]).status().unwrap().success());
}

#[track_caller]
fn kubectl(kubeconfig: &Path, arguments: &str) -> String {
    try_kubectl(kubeconfig, arguments).unwrap_or_else(|complaint| panic!("kubectl {arguments}: {complaint}"))
}

fn try_kubectl(kubeconfig: &Path, arguments: &str) -> Result<String, String> {
    let mut command = Command::new(binaries().kubectl().expect("PLUMB_K8S_BIN must hold kubectl too"));
    command.env_clear().env("KUBECONFIG", kubeconfig).env("HOME", kubeconfig.parent().unwrap());
    let output = command.args(arguments.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// Asks etcd for its health, with the certificate of one of the cluster's identities or with none.
fn etcd_admits(url: &str, pki: &Path, identity: Option<&str>) -> bool {
    let mut command = Command::new(binaries().kubectl().unwrap());
    command.env_clear().args(["get", "--raw=/health", "--token=none", "--server", url]);
    command.arg("--certificate-authority").arg(pki.join("etcd/ca.crt"));
    if let Some(folder) = identity.map(|name| pki.join(name)) {
        command.arg("--client-certificate").arg(folder.join("tls.crt")).arg("--client-key").arg(folder.join("tls.key"));
    }
    command.output().unwrap().status.success()
}

#[test]
fn the_quickstart_turns_ready_and_survives_ctrl_c_and_sigkill_without_leaving_a_process() {
    let scratch = Scratch::default();
    let mut up = Up::start(&scratch, "first", &[QUICKSTART]);
    up.await_words("Press Ctrl-C");
    let said = up.said();
    for words in ["no pods run", "export KUBECONFIG=", "/?token=", "Team payments: Ready", "Team search: Ready"] {
        assert!(said.contains(words), "{said}");
    }
    assert_eq!(fs::metadata(scratch.join("data")).unwrap().permissions().mode() & 0o777, 0o700);

    let kubeconfig = scratch.write("copy", fs::read(scratch.join("data/kubeconfig")).unwrap());
    let quota = "get resourcequota/team --namespace=team-payments --output=jsonpath={.spec.hard.requests\\.cpu}";
    assert_eq!(kubectl(&kubeconfig, quota), "16");
    kubectl(&kubeconfig, r#"patch team/payments --type=merge --patch={"spec":{"size":"small"}}"#);
    kubectl(&kubeconfig, "wait team/payments --for=condition=Ready --timeout=90s");
    assert_eq!(kubectl(&kubeconfig, quota), "4", "`kubectl wait` returns only once the edit is done");
    kubectl(
        &kubeconfig,
        "auth can-i create deployments --namespace=team-payments --as=a --as-group=payments-developers",
    );
    assert!(Up::start(&scratch, "rival", &[]).complaint().contains("in use by another"));

    let children = up.children();
    let etcd = children.iter().find_map(|(_, line)| line.split("--listen-client-urls=").nth(1)?.split(' ').next());
    let admitted =
        [Some("etcd"), Some("admin"), None].map(|it| etcd_admits(etcd.unwrap(), &scratch.join("data/pki"), it));
    assert_eq!(admitted, [true, false, false]);
    signal(up.child.id(), "INT");
    assert!(up.end().success(), "{}", up.said());
    assert!(!any_alive(&children));

    let mut up = Up::start(&scratch, "second", &[]);
    up.await_words("Press Ctrl-C");
    assert_eq!(kubectl(&kubeconfig, quota), "4", "the data is kept, and the old kubeconfig still works");
    let children = up.children();
    assert!(children.len() >= 4 && any_alive(&children), "{children:?}");
    signal(up.child.id(), "KILL");
    until("its children are gone", || !any_alive(&children));

    let mut up = Up::start(&scratch, "third", &["--exit-when-ready", QUICKSTART]);
    assert!(up.end().success() && up.said().contains("All Ready: 2 composites"), "{}", up.said());
}

/// The steps are those of `docs/claims.md` and `docs/safe-change.md`.
#[test]
fn the_examples_of_claims_and_safe_change_do_what_the_manual_says() {
    let scratch = Scratch::default();
    let [claims, safe_change] = ["claims", "safe-change"].map(|name| format!("{QUICKSTART}/../{name}"));
    let mut up = Up::start(&scratch, "output", &[&claims, &safe_change]);
    up.await_words("All Ready: 2");
    let run = |arguments: &str| kubectl(&scratch.join("data/kubeconfig"), arguments);

    run(r#"patch database orders --type=merge --patch={"spec":{"region":"us"}}"#);
    run("wait database orders --for=condition=Ready --timeout=90s");
    assert_eq!(
        run("get secret orders-database --output=go-template={{.data.host|base64decode}}"),
        "postgres.us.example.org"
    );
    run("delete database orders --timeout=90s");

    run(r#"patch composition wiki --type=json --patch=[{"op":"remove","path":"/spec/pipeline/0/input/resources/0"}]"#);
    run("wait wiki handbook --for=condition=Stalled --timeout=90s");
    run("annotate secret --selector=crossplane.io/composite=handbook plumbline.dev/prune=delete --overwrite");
    run("wait wiki handbook --for=condition=UpToDate --timeout=90s");
    run("delete wiki handbook --timeout=90s");
    let left = run("get configmaps,secrets,services --output=name");
    assert_eq!(left.matches("handbook").count(), 1, "only the archive stays: {left}");
}

#[test]
fn the_steps_of_the_job_example_work() {
    let (scratch, example) = (Scratch::default(), concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/job"));
    let mut up = Up::start(&scratch, "output", &[example]);
    up.await_words("Object default/migrate: Job default/migrate");

    let readme = fs::read_to_string(format!("{example}/README.md")).unwrap();
    let blocks = readme.split("```").filter_map(|block| block.strip_prefix("sh\n"));
    let path = binaries().kubectl().unwrap().with_file_name("");
    for steps in blocks.filter(|block| block.starts_with("kubectl")) {
        let mut shell = Command::new("/bin/sh");
        shell.env_clear().env("PATH", &path).env("HOME", scratch.join(""));
        let output = shell.env("KUBECONFIG", scratch.join("data/kubeconfig")).args(["-ec", steps]).output().unwrap();
        assert!(output.status.success(), "{steps}{}", String::from_utf8_lossy(&output.stderr));
    }
    up.await_words("All Ready: 1 object.");
}

#[test]
fn what_goes_wrong_is_explained_and_ends_with_a_failure() {
    let scratch = Scratch::default();
    let team = |spec: &str| {
        let text = format!("apiVersion: platform.example.org/v1\nkind: Team\nmetadata:\n  name: odd\nspec:\n{spec}");
        scratch.write("team.yaml", text).to_str().unwrap().to_owned()
    };

    let refused = team("  developers: odd\n  size: huge\n");
    let said = Up::start(&scratch, "refused", &[&refused, QUICKSTART]).complaint();
    assert!(said.contains("team.yaml:7") && said.contains("spec.size: Unsupported value"), "{said}");

    let stuck = team("  developers: odd\n  crossplane:\n    compositionRef:\n      name: \"absent\\e[2J\"\n");
    let mut up = Up::start(&scratch, "bereaved", &[&stuck]);
    up.await_words("absent");
    let children = up.children();
    signal(children.iter().find(|(_, line)| line.contains("--controllers=")).unwrap().0, "KILL");
    let said = up.complaint();
    assert!(said.contains("kube-controller-manager ended") && said.contains("kube-controller-manager.log"), "{said}");
    assert!(!any_alive(&children));

    let said = Up::start(&scratch, "stuck", &["--exit-when-ready", "--timeout=5s", &stuck]).complaint();
    let verdict = said.split_once("not Ready within").unwrap_or_default().1;
    assert!(verdict.contains("Team odd: ") && verdict.contains("absent") && !said.contains('\x1b'), "{said}");
}

#[test]
fn a_bad_file_is_refused_before_anything_starts() {
    let scratch = Scratch::default();
    for (text, place) in [
        ("apiVersion: v1\nkind: ConfigMap\ndata:\n  a: b\n c: d\n", "bad.yaml:5"),
        ("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  generateName: a-\n", "metadata.name"),
        ("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  namespace: a/b\n", "bad.yaml:5"),
    ] {
        let file = scratch.write("bad.yaml", text);
        let said = Up::start(&scratch, "output", &[file.to_str().unwrap()]).complaint();
        assert!(said.contains(place), "{said}");
    }
    assert!(!scratch.join("data").exists());
}
