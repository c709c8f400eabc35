//! Packages under `plumb up`, from a real registry that asks for a login.

mod webhook;

use plumb_local::Credentials;

use super::*;

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/up/packages");
const FUNCTION: &str = "apiVersion: meta.pkg.crossplane.io/v1\nkind: Function\nmetadata: {name: writer}\n";

/// A registry, the relay as a static binary, and the files for `plumb up`, which install the Function `writer`.
struct Bench {
    scratch: Scratch,
    registry: Registry,
}

impl Bench {
    fn new() -> Self {
        let bench = Self { scratch: Scratch::default(), registry: Registry::with_login("user", "password") };
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", "-Ctarget-feature=+crt-static", "-Cstrip=symbols", "-o", &bench.path("relay")]);
        assert!(rustc.arg(format!("{FILES}/relay.rs")).status().unwrap().success());

        fs::create_dir(bench.scratch.join("files")).unwrap();
        fs::copy(format!("{FILES}/platform.yaml"), bench.scratch.join("files/platform.yaml")).unwrap();
        let function = package("Function", "writer", &bench.push("function", "v1.0.0", FUNCTION));
        bench.add("function", function.with(json!({"spec": {"runtimeConfigRef": {"name": "chatty"}}})));
        let login = object("v1", "Secret", "login").with(json!({
            "metadata": {"namespace": "crossplane-system"},
            "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": bench.registry.docker_config()},
        }));
        bench.add("login", login);
        bench
    }

    fn path(&self, name: &str) -> String {
        self.scratch.join(name).to_str().unwrap().to_owned()
    }

    fn add(&self, name: &str, object: Value) {
        self.scratch.write(&format!("files/{name}.json"), object.to_string());
    }

    fn push(&self, name: &str, version: &str, package: &str) -> String {
        let server = format!("SERVER_FILE={}", self.path(&format!("{name}-server")));
        let image = PackageImage::new(package).file("/relay", fs::read(self.path("relay")).unwrap(), 0o755);
        let image = image.entrypoint(&["/relay"]).env(&[&server, &format!("VERSION={version}")]);
        self.registry.push(&format!("acme/{name}:{version}"), &image).reference
    }

    #[track_caller]
    fn kubectl(&self, arguments: &str) -> String {
        kubectl(&self.scratch.join("data/kubeconfig"), arguments)
    }

    /// The Healthy condition of a package, as `Status message`.
    fn health(&self, package: &str) -> String {
        let json = try_kubectl(&self.scratch.join("data/kubeconfig"), &format!("get {package} --output=json"));
        let object = serde_json::from_str(&json.unwrap_or_default()).unwrap_or_default();
        let healthy = plumb_status::Condition::of(&object, "Healthy").unwrap_or_default();
        format!("{:?} {}", healthy.status, healthy.message)
    }

    /// What the running program of a package has printed, once there is one whose words include `sign`.
    #[track_caller]
    fn given(&self, package: &str, sign: &str) -> Given {
        eventually(&format!("{package} runs with {sign}"), || {
            let logs = fs::read_dir(self.scratch.join("data/logs/packages")).ok()?.flatten().map(|it| it.path());
            let logs = logs.filter(|log| log.file_name().unwrap().to_str().unwrap().starts_with(package));
            logs.filter_map(|log| fs::read_to_string(log).ok()).map(Given).find(|it| it.0.contains(sign) && it.runs())
        })
    }

    /// Puts a function behind the relay.
    fn serve(&self, given: &Given) -> TestFunction {
        let function = TestFunction::with_credentials(given.credentials(), one_config_map);
        self.scratch.write("function-server", function.endpoint());
        function
    }

    #[track_caller]
    fn composes(&self, text: &str) {
        self.kubectl(&format!(r#"patch note/hello --type=merge --patch={{"spec":{{"text":"{text}"}}}}"#));
        self.kubectl("wait note/hello --for=condition=Ready --timeout=90s");
        assert_eq!(self.kubectl("get configmaps --output=jsonpath={..data.value}"), text);
    }
}

fn package(kind: &str, name: &str, image: &str) -> Value {
    let spec = json!({"package": image, "packagePullSecrets": [{"name": "login"}]});
    object("pkg.crossplane.io/v1", kind, name).with(json!({"spec": spec}))
}

/// The relay's log.
struct Given(String);

impl Given {
    fn get(&self, name: &str) -> &str {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default()
    }

    fn runs(&self) -> bool {
        processes().iter().any(|(id, _, command)| id.to_string() == self.get("PID") && command.contains("/relay"))
    }

    fn credentials(&self) -> Credentials {
        Credentials::at(self.get("TLS_SERVER_CERTS_DIR").into())
    }
}

#[test]
fn packages_run_as_processes_and_are_restarted_replaced_and_stopped() {
    let bench = Bench::new();
    let image = bench.push("provider", "v1.0.0", include_str!("packages/provider.yaml"));
    bench.add("provider", package("Provider", "gadgets", &image));
    bench.add("a-gadget", object("acme.example.org/v1", "Gadget", "good"));
    let flags = ["--container-engine=none", "--allow-host-processes", &bench.path("files")];
    let mut up = Up::start(&bench.scratch, "first", &flags);

    let provider = bench.given("gadgets", "");
    bench.scratch.write("provider-server", webhook::serve(&provider.credentials()).to_string());
    let function = bench.given("writer", "");
    assert!(function.get("ARGUMENTS").starts_with("--debug --address=127.0.0.1:"), "{}", function.0);
    assert_eq!([function.get("FUNCTION_NAME"), function.get("PIN")], ["writer", "four-seven-one-one"]);
    assert!(
        std::env::var_os("CARGO").is_some() && function.get("CARGO").is_empty(),
        "the user's environment stays out"
    );
    until("it is known not to serve", || bench.health("function/writer").contains("does not serve yet"));
    let _server = bench.serve(&function);
    up.await_words("All Ready: 1 composite");
    assert_eq!(bench.kubectl("get gadgets --output=name").trim(), "gadget.acme.example.org/good");

    let as_provider = |arguments: &str| try_kubectl(Path::new(provider.get("KUBECONFIG")), arguments);
    until("the provider may read its kinds", || as_provider("get gadgets").is_ok());
    let account = format!("system:serviceaccount:crossplane-system:{}", provider.get("REVISION_NAME"));
    assert!(as_provider("get notes").unwrap_err().contains(&account));
    let bad = bench.scratch.write("bad.json", object("acme.example.org/v1", "Gadget", "bad").to_string());
    let refusal = try_kubectl(&bench.scratch.join("data/kubeconfig"), &format!("create -f {}", bad.display()));
    assert!(refusal.unwrap_err().contains("a bad name"));

    signal(function.get("PID").parse().unwrap(), "KILL");
    up.await_words("Function writer: its program ended (signal: 9");
    bench.composes("restarted");

    let restarted = bench.given("writer", "");
    let patch = json!({"spec": {"package": bench.push("function", "v2.0.0", FUNCTION)}});
    bench.kubectl(&format!("patch function/writer --type=merge --patch={patch}"));
    let upgraded = bench.given("writer", "VERSION=v2.0.0");
    until("the old version has stopped", || !restarted.runs());
    bench.composes("upgraded");

    bench.kubectl("delete provider/gadgets --wait=false");
    until("its keys have gone with it", || !provider.runs() && !provider.credentials().folder().exists());
    signal(up.child.id(), "INT");
    assert!(up.end().success() && !upgraded.runs(), "{}", up.said());

    bench.registry.stop();
    let mut up = Up::start(&bench.scratch, "second", &flags[..2]);
    up.await_words("Function writer: it runs as a local process");
    let again = bench.given("writer", "VERSION=v2.0.0");
    signal(up.child.id(), "KILL");
    until("no orphan is left", || !again.runs());
}

#[test]
fn a_package_says_what_it_lacks_and_runs_in_a_container_once_there_is_an_engine() {
    let bench = Bench::new();
    let engine = bench.scratch.write("engine", include_str!("packages/engine.sh"));
    fs::set_permissions(&engine, fs::Permissions::from_mode(0o755)).unwrap();
    let mut up =
        Up::start(&bench.scratch, "output", &["--container-engine", &bench.path("engine"), &bench.path("files")]);

    up.await_words("--allow-host-processes");
    until("the Function says why", || bench.health("function/writer").contains("engine info` fails"));
    assert!(bench.health("function/writer").starts_with("False") && !bench.scratch.join("container").exists());
    let mut why = Command::new(PLUMB);
    let why = why.args(["why", "function/writer", "-o", "wide", "--kubeconfig", &bench.path("data/kubeconfig")]);
    let why = String::from_utf8(why.output().unwrap().stdout).unwrap();
    assert!(why.contains("FunctionRevision/writer-") && why.contains("--allow-host-processes"), "{why}");

    bench.scratch.write("engine-is-up", "");
    let container = bench.given("writer", "");
    let _server = bench.serve(&container);
    up.await_words("All Ready: 1 composite");
    let read = |name| fs::read_to_string(bench.scratch.join(name)).unwrap();
    assert!(read("pulled").contains(bench.registry.host()), "the engine is given the pull Secret");
    let calls = read("calls");
    let run = calls.lines().find(|call| call.starts_with("run ")).unwrap();
    assert!(
        run.contains(" --user=2000:2000 ") && run.contains("/acme/function@sha256:") && run.ends_with(" --debug"),
        "{run}"
    );
    let variables = run.split(' ').find_map(|word| word.strip_prefix("--env-file=")).unwrap();
    assert!(
        fs::read_to_string(variables).unwrap().contains("\nPIN=four-seven-one-one\n") && !calls.contains("four-seven")
    );

    signal(up.child.id(), "KILL");
    until("the container has been removed", || !container.runs());
}
