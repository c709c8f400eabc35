//! The next thing to try for a pod, or for a workload whose pods do not explain it.

use plumb_terminal::quoted;

use super::{Advisor, Suggestion};
use crate::pods::{Gap, may_explain};
use crate::state::FAILED_CREATE;
use crate::state::pod::{Log, PodFault};
use crate::{Found, Health};

impl Advisor<'_> {
    /// Something that may hold the cause has not been read.
    pub(super) fn by_gap(&self) -> Option<Suggestion> {
        let object = self.node.object()?;
        if matches!(self.node.found, Found::Reported(_)) {
            let is_unexplained = may_explain(object, self.state) && self.state.reason != FAILED_CREATE;
            let text = "Its pods may say why. Run `plumb why` on it in its own cluster, as someone who may read it.";
            return (is_unexplained && self.state.pod_fault.is_none()).then_some((text, None));
        }
        Some(match self.node.survey.as_ref()?.gap_in(object, self.state)? {
            Gap::Forbidden(resource) => {
                let namespace = self.node.reference.namespace.as_deref();
                let place = namespace.map_or_else(|| "-A".to_owned(), |name| format!("-n {}", quoted(name)));
                (
                    "Ask for the right to list them, since the cause may lie there.",
                    self.kubectl(&format!("auth can-i list {resource} {place}")),
                )
            }
            Gap::Failed(..) => ("Try again, since the cause may lie there.", None),
            Gap::Truncated => ("Look for pods that are not ready among the others.", self.describe()),
            Gap::Skipped => ("Run `plumb why` on this one alone.", None),
        })
    }

    pub(super) fn by_pods(&self) -> Option<Suggestion> {
        if self.state.reason == FAILED_CREATE {
            let text = "The API server refuses its pods. Change the quota, policy or account that the message names, \
                        or the pods' spec.";
            return Some((text, self.describe()));
        }
        if self.has_lost_its_pods() {
            let text = "Kubernetes has deleted its pods. With restartPolicy: Never, those that fail stay and say why.";
            return Some((text, self.describe()));
        }
        let text = match self.state.pod_fault.as_ref()? {
            PodFault::Exit(log) => return Some(("Read the container's log to see why it ends.", self.logs(log))),
            PodFault::Probe(log) => {
                return Some(("Compare the probe with what the container serves, and read its log.", self.logs(log)));
            }
            PodFault::Unschedulable => {
                "Compare its requests, selectors, tolerations and volume claims with the nodes, or add a node that fits."
            }
            PodFault::Gated => "Check the controller that is to open the gate.",
            PodFault::Pull(_) => "Check the image's name and tag, and that the pod has a pull secret if it needs one.",
            PodFault::Configuration => {
                "Create the Secret, ConfigMap or key that is missing, or correct the pod's spec."
            }
            PodFault::Volume => "Create the Secret, ConfigMap or volume that is missing, or check its storage driver.",
            PodFault::Node => "Check its node, and the limits and deadline that the pod has.",
            PodFault::Start => "Check the container's command, hooks and mounts against its image.",
            PodFault::OutOfMemory => "Raise the container's memory limit, or have it use less.",
        };
        Some((text, self.describe()))
    }

    /// Whether it is a Job that has failed, and whose containers were restarted in place.
    fn has_lost_its_pods(&self) -> bool {
        let policy = self.node.object().and_then(|job| job.pointer("/spec/template/spec/restartPolicy"));
        self.state.health == Health::Stalled
            && self.node.survey.is_some()
            && self.node.children.is_empty()
            && policy.is_some_and(|policy| policy == "OnFailure")
    }

    fn describe(&self) -> Option<String> {
        self.kubectl_on_node("describe", "")
    }

    fn logs(&self, Log { container, is_previous }: &Log) -> Option<String> {
        let previous = if *is_previous { " --previous" } else { "" };
        self.kubectl_on_node("logs", &format!(" --container={}{previous}", quoted(container)))
    }
}
