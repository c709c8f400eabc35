//! What is wrong with a pod, from the reasons and codes that the scheduler and the kubelet give.
//!
//! Its status has most of that. Why a volume is not mounted, or a probe fails, is only in its events.

use jiff::SignedDuration;
use plumb_api::wording::some_of;
use plumb_object::ObjectExt;
use plumb_object::json::{items, text};
use plumb_status::Condition;
use plumb_status::types::READY;
use serde_json::Value;

use super::{Health, State};
use crate::event::Event;
use crate::timestamp::parse_time;

/// The reasons for which a container waits when it has no image.
const PULL_FAILURES: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "ImageInspectError",
    "RegistryUnavailable",
    "SignatureValidationFailed",
];
/// The reasons of the warnings that keep all containers of a pod from being created.
const VOLUME_FAILURES: [&str; 3] = ["FailedMount", "FailedAttachVolume", "FailedMapVolume"];
const NODE_FAILURES: [&str; 3] = ["FailedCreatePodSandBox", "FailedCreatePodContainer", "NetworkNotReady"];
/// The codes with which a container ends when it is told to: by itself, on SIGKILL and on SIGTERM.
const STOPPED: [i64; 3] = [0, 137, 143];
/// After a run of this length, the kubelet no longer counts the crashes before it.
const STABLE_RUN: SignedDuration = SignedDuration::from_mins(10);
/// After a burst of 25, the kubelet records an event of a pod only every five minutes.
const EVENT_PAUSE: SignedDuration = SignedDuration::from_mins(6);
const CRASH_LOOP: &str = "CrashLoopBackOff";
const PROBE_FAILING: &str = "ProbeFailing";

/// The sort of trouble that a pod is in, which decides what to try next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PodFault {
    /// No node fits.
    Unschedulable,
    /// It waits for a scheduling gate or a readiness gate.
    Gated,
    /// This image cannot be had.
    Pull(String),
    /// A variable refers to something that is missing, or the security context does not fit the image.
    Configuration,
    /// A volume cannot be attached or mounted.
    Volume,
    /// Its node cannot run it, has ended it, or does not report.
    Node,
    /// A container's program cannot be started.
    Start,
    /// A container has ended that should not have, or not so.
    Exit(Log),
    /// A container was killed for its use of memory.
    OutOfMemory,
    /// A container does not pass a probe.
    Probe(Log),
}

/// Which log of a pod shows its trouble.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Log {
    pub(crate) container: String,
    /// Whether it is that of the run before the present one.
    pub(crate) is_previous: bool,
}

impl State {
    /// Whether the events of a pod in this state may say more than its status does.
    pub(crate) fn needs_events(&self) -> bool {
        matches!(self.pod_fault, None | Some(PodFault::Exit(_) | PodFault::Probe(_) | PodFault::Gated))
    }
}

/// The state of a pod that is not ready, if there is more to say than that. `warnings` are its own, latest first.
pub(crate) fn state_of(pod: &Value, warnings: &[Event]) -> Option<State> {
    if pod.is_deleting() {
        return None;
    }
    let view = PodView { pod, warnings };
    let rules = [PodView::ended, PodView::unscheduled, PodView::unprepared, PodView::by_containers, PodView::held_back];
    let state = rules.iter().find_map(|rule| rule(&view))?;
    let condition = Condition::of(pod, READY).or_else(|| Condition::of(pod, "PodScheduled"));
    let since = condition.and_then(|condition| parse_time(&condition.last_transition_time));
    Some(State {
        health: if view.has_failed() { Health::Stalled } else { state.health },
        since: since.or_else(|| pod.creation_timestamp().and_then(parse_time)),
        ..state
    })
}

struct PodView<'a> {
    pod: &'a Value,
    warnings: &'a [Event],
}

impl PodView<'_> {
    fn has_failed(&self) -> bool {
        self.pod["status"]["phase"] == "Failed"
    }

    /// Evicted, refused by its node or past its deadline. Its containers' exit codes only follow from that.
    fn ended(&self) -> Option<State> {
        let status = &self.pod["status"];
        let reason = status["reason"].as_str().filter(|_| self.has_failed())?;
        Some(failing(PodFault::Node, reason, explained("it was ended", text(&status["message"]))))
    }

    fn unscheduled(&self) -> Option<State> {
        let Condition { reason, message, .. } = Condition::of(self.pod, "PodScheduled").filter(Condition::is_false)?;
        if reason == "SchedulingGated" {
            let gates = some_of(items(&self.pod["spec"]["schedulingGates"]).iter().map(|gate| text(&gate["name"])));
            return Some(pending(PodFault::Gated, &reason, format!("it waits for the scheduling gates {gates}")));
        }
        Some(failing(PodFault::Unschedulable, &reason, explained("it has no node", &message)))
    }

    /// A warning stays for an hour, so it counts only while the pod has come no further.
    fn unprepared(&self) -> Option<State> {
        let has_sandbox = Condition::of(self.pod, "PodReadyToStartContainers").is_some_and(|it| it.is_true());
        if has_sandbox || !self.containers().all(|container| container.is_being_created()) {
            return None;
        }
        self.warnings.iter().find_map(|Event { reason, message, .. }| {
            if VOLUME_FAILURES.contains(&reason.as_str()) {
                Some(failing(PodFault::Volume, reason, explained("it lacks a volume", message)))
            } else if NODE_FAILURES.contains(&reason.as_str()) {
                Some(failing(PodFault::Node, reason, explained("its node cannot set it up", message)))
            } else {
                None
            }
        })
    }

    /// The first container that fails, or else the first that is awaited.
    fn by_containers(&self) -> Option<State> {
        let states = self.containers().filter_map(|container| container.state());
        states.min_by_key(|state| state.health != Health::Failing)
    }

    /// Its containers are ready, and it is not.
    fn held_back(&self) -> Option<State> {
        if !Condition::of(self.pod, "ContainersReady")?.is_true() || Condition::of(self.pod, READY)?.is_true() {
            return None;
        }
        let gates = items(&self.pod["spec"]["readinessGates"]).iter().map(|gate| text(&gate["conditionType"]));
        let unmet = some_of(gates.filter(|gate| !Condition::of(self.pod, gate).is_some_and(|it| it.is_true())));
        if !unmet.is_empty() {
            let message = format!("it waits for the readiness gates {unmet}");
            return Some(pending(PodFault::Gated, "ReadinessGatesNotReady", message));
        }
        let lost = self.warnings.iter().find(|event| event.reason == "NodeNotReady")?;
        let node = text(&self.pod["spec"]["nodeName"]);
        Some(failing(PodFault::Node, &lost.reason, format!("its node {node} is not ready")))
    }

    /// In the order in which they start.
    fn containers(&self) -> impl Iterator<Item = Container<'_>> {
        let lists = [("initContainers", "initContainerStatuses", true), ("containers", "containerStatuses", false)];
        lists.into_iter().flat_map(move |(specs, statuses, is_init)| {
            items(&self.pod["status"][statuses]).iter().map(move |status| {
                let spec = items(&self.pod["spec"][specs]).iter().find(|spec| spec["name"] == status["name"]);
                Container { spec: spec.unwrap_or(&Value::Null), status, is_init, view: self }
            })
        })
    }
}

struct Container<'a> {
    spec: &'a Value,
    status: &'a Value,
    is_init: bool,
    view: &'a PodView<'a>,
}

impl Container<'_> {
    fn name(&self) -> &str {
        text(&self.status["name"])
    }

    fn title(&self) -> String {
        format!("{}container {}", if self.is_init { "init " } else { "" }, self.name())
    }

    fn is_running(&self) -> bool {
        self.status["state"]["running"].is_object()
    }

    fn is_being_created(&self) -> bool {
        matches!(text(&self.status["state"]["waiting"]["reason"]), "ContainerCreating" | "PodInitializing")
    }

    /// Whether it is started again even after a success, as a server or a sidecar is.
    fn runs_for_ever(&self) -> bool {
        match self.spec["restartPolicy"].as_str() {
            Some(policy) => policy == "Always",
            None => !self.is_init && !matches!(text(&self.view.pod["spec"]["restartPolicy"]), "Never" | "OnFailure"),
        }
    }

    fn state(&self) -> Option<State> {
        if self.status["ready"] == true || self.is_being_created() {
            return None;
        }
        let present = &self.status["state"];
        let last_run = &self.status["lastState"]["terminated"];
        if present["terminated"].is_object() {
            return self.after(&present["terminated"]);
        }
        if self.is_running() {
            return self.while_running(last_run);
        }
        let (reason, detail) = (present["waiting"]["reason"].as_str()?, text(&present["waiting"]["message"]));
        let (fault, what) = match reason {
            CRASH_LOOP if last_run.is_object() => return self.after(last_run),
            CRASH_LOOP => (PodFault::Exit(self.log(false)), "keeps exiting".to_owned()),
            "CreateContainerConfigError" => (PodFault::Configuration, "cannot be configured".to_owned()),
            _ if PULL_FAILURES.contains(&reason) => {
                let image = self.spec["image"].as_str().unwrap_or(text(&self.status["image"]));
                (PodFault::Pull(image.to_owned()), format!("cannot pull {image}"))
            }
            _ => (PodFault::Start, "cannot start".to_owned()),
        };
        Some(failing(fault, reason, explained(&format!("{} {what}", self.title()), detail)))
    }

    /// It runs and is not ready. That may be a probe's doing, or the moment between two crashes.
    fn while_running(&self, last_run: &Value) -> Option<State> {
        let probe = if self.status["started"] == false { "startup" } else { "readiness" };
        if !self.spec[format!("{probe}Probe")].is_object() {
            return self.after(last_run);
        }
        let (title, fault) = (self.title(), PodFault::Probe(self.log(false)));
        let before = last_run["exitCode"].as_i64().map(|code| format!(", and last ended with exit code {code}"));
        let before = before.unwrap_or_default();
        if let Some(failure) = self.probe_failure(probe, &self.status["state"]["running"]) {
            let message = explained(&format!("{title} fails its {probe} probe{before}"), failure);
            return Some(failing(fault, PROBE_FAILING, message));
        }
        let times = parse_time(text(&last_run["startedAt"])).zip(parse_time(text(&last_run["finishedAt"])));
        let was_brief = times.is_none_or(|(started, finished)| finished.duration_since(started) < STABLE_RUN);
        self.after(last_run).filter(|_| was_brief).or_else(|| {
            Some(pending(fault, "ContainersNotReady", format!("{title} has not passed its {probe} probe{before}")))
        })
    }

    /// What the end of a run says, unless that was a success that was meant to be the last.
    fn after(&self, run: &Value) -> Option<State> {
        let code = run["exitCode"].as_i64().filter(|code| *code != 0 || self.runs_for_ever())?;
        let (title, log) = (self.title(), self.log(self.is_running()));
        let reason = run["reason"].as_str().unwrap_or("Error");
        // Where the message is the end of the log, its last line is the likeliest to say why.
        let last_words = text(&run["message"]).trim().lines().next_back().unwrap_or_default();
        if reason == "OOMKilled" {
            let limit = self.spec["resources"]["limits"]["memory"].as_str();
            let limit = limit.map(|limit| format!(", at its limit of {limit}")).unwrap_or_default();
            let message = format!("{title} ran out of memory{limit}, and ended with exit code {code}");
            return Some(failing(PodFault::OutOfMemory, reason, message));
        }
        if matches!(reason, "StartError" | "ContainerCannotRun") {
            return Some(failing(PodFault::Start, reason, explained(&format!("{title} cannot start"), last_words)));
        }
        if STOPPED.contains(&code)
            && let Some(state) = self.stopped_by_kubelet(run, code)
        {
            return Some(state);
        }
        let is_restarted = !self.view.has_failed() && self.status["lastState"]["terminated"].is_object();
        let (reason, verb) = if is_restarted { (CRASH_LOOP, "keeps ending") } else { (reason, "ended") };
        let message = format!("{title} {verb} with exit code {code}");
        Some(failing(PodFault::Exit(log), reason, explained(&message, last_words)))
    }

    /// The status of a container that a probe or a hook has ended looks like that of any other.
    fn stopped_by_kubelet(&self, run: &Value, code: i64) -> Option<State> {
        let stopped = |what: &str| format!("{} fails its {what}, and was stopped with exit code {code}", self.title());
        for probe in ["liveness", "startup"] {
            if let Some(failure) = self.probe_failure(probe, run) {
                let message = explained(&stopped(&format!("{probe} probe")), failure);
                return Some(failing(PodFault::Probe(self.log(self.is_running())), PROBE_FAILING, message));
            }
        }
        let hook = self.warnings_during(run).find(|event| event.reason == "FailedPostStartHook")?;
        Some(failing(PodFault::Start, &hook.reason, stopped("postStart hook")))
    }

    /// What a probe last answered. The kubelet gives all three one reason, and begins the message with which it was:
    /// `Liveness probe failed: …`.
    fn probe_failure(&self, probe: &str, run: &Value) -> Option<&str> {
        let is_of_probe =
            |message: &str| message.split(' ').next().is_some_and(|word| word.eq_ignore_ascii_case(probe));
        let event =
            self.warnings_during(run).find(|event| event.reason == "Unhealthy" && is_of_probe(&event.message))?;
        Some(event.message.split_once(": ").map_or("", |(_, detail)| detail))
    }

    /// The warnings about this container that may be about one of its runs.
    fn warnings_during<'a>(&'a self, run: &Value) -> impl Iterator<Item = &'a Event> + use<'a> {
        let earliest = parse_time(text(&run["startedAt"])).and_then(|started| started.checked_sub(EVENT_PAUSE).ok());
        let name = self.name();
        let is_own = move |event: &&Event| event.container.as_deref().is_none_or(|container| container == name);
        self.view.warnings.iter().filter(is_own).filter(move |event| event.last >= earliest)
    }

    fn log(&self, is_previous: bool) -> Log {
        Log { container: self.name().to_owned(), is_previous }
    }
}

fn failing(fault: PodFault, reason: &str, message: String) -> State {
    State { pod_fault: Some(fault), ..State::new(Health::Failing, reason, message) }
}

fn pending(fault: PodFault, reason: &str, message: String) -> State {
    State { health: Health::Pending, ..failing(fault, reason, message) }
}

fn explained(statement: &str, detail: &str) -> String {
    match detail.trim() {
        "" => statement.to_owned(),
        detail => format!("{statement}: {detail}"),
    }
}
