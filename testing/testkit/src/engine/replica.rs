//! One of several `plumb run` processes on a cluster.

use std::ops::Deref;
use std::path::Path;
use std::process::{Command, ExitStatus};

use plumb_local::{Controllers, Process, free_port};
use rustix::process::{Pid, Signal, kill_process};

use super::{Engine, Launch};
use crate::{Scratch, World, block_on, eventually, until};

/// An [`Engine`] whose writes carry its name as their [`Write::agent`](crate::Write::agent). It serves no webhook.
pub struct Replica {
    engine: Engine,
    _scratch: Scratch,
}

impl Replica {
    /// Starts `plumb run`, as `prepare` has it, and waits until it is ready.
    #[track_caller]
    pub fn start(w: &World, name: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let (scratch, plumb, kubeconfig) = (Scratch::default(), w.engine().launch.plumb.clone(), w.engine_kubeconfig());
        let ports = [(); 2].map(|()| free_port().unwrap());
        let mut command = Command::new(&plumb);
        command.env_clear().env("KUBECONFIG", &kubeconfig).env("USER_AGENT", name);
        command.env("METRICS_PORT", ports[0].to_string()).env("HEALTH_PROBE_PORT", ports[1].to_string());
        command.env("TLS_CLIENT_CERTS_DIR", w.function_credentials().folder());
        command.args(["run", "--bind-address=127.0.0.1", "--enable-webhooks=false"]);

        let log = scratch.join(Path::new(name).with_extension("log"));
        let process = Process::spawn("plumb run", prepare(&mut command), log.clone()).unwrap();
        let [metrics_url, probes_url] = ports.map(|port| format!("http://127.0.0.1:{port}"));
        let readyz = format!("{probes_url}/readyz");
        let launch = Launch { is_aws: false, plumb, kubeconfig, log, flags: Vec::new() };
        let running = Controllers { process, metrics_url, probes_url }.into();
        let engine = Engine { launch, running, http: w.engine().http.clone() };
        until(&format!("{name} is ready"), || {
            engine.running.lock().process.check().unwrap_or_else(|error| panic!("{error}"));
            block_on(async { engine.http.get(&readyz).send().await }).is_ok_and(|reply| reply.status().is_success())
        });
        Self { engine, _scratch: scratch }
    }

    /// Whether it holds its Lease, as far as it knows.
    pub fn leads(&self) -> bool {
        self.metric("leader_election_master_status", &[]) == 1.0
    }

    /// Stops it where it is, as a paused virtual machine would.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    /// Lets it go on.
    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// Sends SIGTERM, and does not wait.
    pub fn ask_to_stop(&self) {
        self.signal(Signal::TERM);
    }

    /// Waits for its end.
    #[track_caller]
    pub fn exit_status(&self) -> ExitStatus {
        eventually("the replica has ended", || self.running.lock().process.exit_status())
    }

    fn signal(&self, signal: Signal) {
        let process = &mut self.running.lock().process;
        assert!(process.exit_status().is_none(), "the replica has ended");
        kill_process(Pid::from_raw(process.id().try_into().unwrap()).unwrap(), signal).unwrap();
    }
}

impl Deref for Replica {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.engine
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.kill();
        let log = self.log();
        if std::thread::panicking() {
            let lines: Vec<_> = log.lines().filter(|line| !line.contains("controller started")).collect();
            eprintln!("{}:\n{}", self.launch.log.display(), lines[lines.len().saturating_sub(15)..].join("\n"));
        } else {
            assert!(!log.contains("panicked at"), "{log}");
        }
    }
}
