//! The next thing to try.

mod pods;

use plumb_api::names::annotation::{PAUSED, READY_WHEN, RECONCILE_REQUESTED_AT};
use plumb_api::wording::count;
use plumb_object::ObjectRef;
use plumb_status::reasons;
use plumb_terminal::{quoted, short_name};
use serde::Serialize;

use super::CONTRADICTION;
use crate::object_id::qualified_kind;
use crate::state::{NO_STATUS, STALE};
use crate::tree::packages;
use crate::{Found, Health, Node, Relation, State, Tree};

/// What to do about a cause.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Advice {
    pub(crate) text: String,
    /// Ready to paste into a shell.
    pub(crate) command: Option<String>,
}

impl Advice {
    pub(super) fn on(tree: &Tree, index: usize, state: &State, flags: &str) -> Self {
        let node = &tree.nodes()[index];
        let advisor = Advisor { node, state, lower_case: state.message.to_lowercase(), flags };
        let parent = node.parent.map_or(node, |parent| &tree.nodes()[parent]);
        let (text, command) = advisor
            .by_dependency()
            .or_else(|| advisor.by_presence(parent))
            .or_else(|| advisor.by_gap())
            .or_else(|| advisor.by_pods())
            .or_else(|| advisor.by_state())
            .or_else(|| advisor.by_package())
            .or_else(|| advisor.by_message())
            .unwrap_or_else(|| advisor.by_health());
        // A command would ask this cluster, where an Object's reported target is not to be found.
        let command = command.filter(|_| !matches!(node.found, Found::Reported(_)));
        let omitted = if node.relation == Relation::Pod { parent.omitted_pods() } else { 0 };
        let text = match omitted {
            0 => text.to_owned(),
            more => format!("{text} {} has {}.", short_name(&parent.reference), count(more, "more unwell pod")),
        };
        Self { text, command }
    }
}

/// The step that an error of Plumbline's or Crossplane's names.
pub(super) fn step_in(message: &str) -> Option<String> {
    quoted_after(message, "ipeline step ").map(str::to_owned)
}

fn quoted_after<'a>(message: &'a str, words: &str) -> Option<&'a str> {
    Some(message.split_once(&format!("{words}\""))?.1.split_once('"')?.0)
}

/// Whether a Function or a Composition can be called so. Anything else could be read as a flag.
fn is_subdomain(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.starts_with(is_plain) && name.chars().all(|c| is_plain(c) || "-.".contains(c))
}

/// The text of some advice, and its command.
type Suggestion = (&'static str, Option<String>);

/// The cause that advice is sought for. Each `by_` method is one family of rules.
struct Advisor<'a> {
    node: &'a Node,
    state: &'a State,
    lower_case: String,
    flags: &'a str,
}

impl Advisor<'_> {
    fn by_dependency(&self) -> Option<Suggestion> {
        let text = match self.node.problem()?.reason.as_str() {
            packages::MISSING => "Install it, or see why the package manager has not.",
            packages::CONFLICT => "Set its spec.package to a version that all which need it allow.",
            _ => "Install a version of one of them that does not need the next, or set its skipDependencyResolution.",
        };
        Some((text, self.kubectl("get locks.pkg.crossplane.io lock -o yaml")))
    }

    fn by_package(&self) -> Option<Suggestion> {
        if self.node.reference.r#type.group() != packages::GROUP {
            return None;
        }
        let text = match self.state.reason.as_str() {
            "InactivePackageRevision" => "Set spec.desiredState of its newest revision to Active.",
            _ if self.mentions(&["deployment"]) => {
                "Its program does not serve. The message, or the program's log, says why."
            }
            _ if self.mentions(&["unauthorized", "denied", "credentials"]) => {
                "Give it a pull secret for its registry, in spec.packagePullSecrets or an ImageConfig."
            }
            "UnpackingPackage" if self.state.health == Health::Failing => {
                "Check spec.package, and that the control plane can reach that registry."
            }
            _ => return Some(self.by_health()),
        };
        Some((text, self.kubectl_on_node("describe", "")))
    }

    fn by_presence(&self, parent: &Node) -> Option<Suggestion> {
        Some(match self.node.found {
            Found::Forbidden(_) => (
                "Ask for the right to read it, since the cause may lie there.",
                self.kubectl_on("auth can-i get", &self.node.reference, ""),
            ),
            Found::Failed(_) => ("Try again, since the cause may lie there.", self.kubectl_on_node("get", "")),
            Found::Unserved => (
                "Install or activate the provider, CRD or XRD that defines the kind.",
                self.kubectl("get providers.pkg.crossplane.io"),
            ),
            Found::Missing => (
                "See why its parent has not created it, or who deleted it.",
                self.kubectl_on("describe", &parent.reference, ""),
            ),
            _ => return None,
        })
    }

    fn by_state(&self) -> Option<Suggestion> {
        Some(match (self.state.health, self.state.reason.as_str()) {
            (Health::Paused, _) => {
                ("Resume it, if the pause is over.", self.kubectl_on_node("annotate", &format!(" {PAUSED}-")))
            }
            (Health::Deleting, _) => {
                ("Check that the controller behind each finalizer is running.", self.kubectl_on_node("describe", ""))
            }
            (_, CONTRADICTION) => (
                "Ask for a new reconcile. If that changes nothing, no pipeline step marks them as ready.",
                self.kubectl_on_node("annotate", &format!(" --overwrite {RECONCILE_REQUESTED_AT}=\"$(date +%s)\"")),
            ),
            (_, NO_STATUS | STALE) => ("Check that the controller for this kind is running, and read its log.", None),
            (_, reasons::PRUNE_HELD) => {
                ("Decide whether the held resource may go, and annotate it as the message says.", None)
            }
            _ => return None,
        })
    }

    fn by_message(&self) -> Option<Suggestion> {
        let message = &self.state.message;
        let function = quoted_after(message, "unction ")
            .filter(|name| self.runs_functions() && is_subdomain(name))
            .map(|name| format!("describe functions.pkg.crossplane.io {name}"));
        Some(if self.mentions(&["fatal result"]) {
            (
                "The step rejects its input. Correct the composite's spec, or that step of the Composition.",
                self.get_composition(),
            )
        } else if let Some(describe) = function {
            ("Check that the function is installed, healthy and reachable.", self.kubectl(&describe))
        } else if step_in(message).is_some() {
            ("Check the step's function, input and credentials.", self.get_composition())
        } else if self.mentions(&[
            "no composition",
            "cannot select composition",
            "compatible composition",
            "composition \"",
        ]) {
            (
                "Install a Composition for this kind, or correct the one that it asks for.",
                self.kubectl("get compositions"),
            )
        } else if self.mentions(&["unready resources", "no pipeline step calls it ready"]) {
            (
                "Nothing marks these as ready. Give them a readiness check, or add function-auto-ready.",
                self.get_composition(),
            )
        } else if self.mentions(&[READY_WHEN]) {
            (
                "If time does not make the query true, compare it with the resource that it is about.",
                self.get_composition(),
            )
        } else if self.mentions(&["is forbidden: user"]) {
            ("Give the controller's service account the RBAC rights that the message names.", None)
        } else if self.mentions(&[
            "providerconfig",
            "credentials",
            "accessdenied",
            "access denied",
            "unauthorized",
            "not authorized",
            "expiredtoken",
        ]) {
            (
                "Check the provider's credentials and what they allow.",
                self.kubectl_on_node("get", " -o jsonpath='{.spec.providerConfigRef}'")
                    .filter(|_| self.has_field("/spec/providerConfigRef")),
            )
        } else if self.mentions(&["quota", "limitexceeded", "limit exceeded", "throttl", "rate exceeded"]) {
            ("A quota or rate limit is in the way. Raise it, or free some of it.", None)
        } else if self.mentions(&["is invalid", "typed patch"]) {
            (
                "The API server refuses what was composed. Correct the field that the message names.",
                self.get_composition(),
            )
        } else {
            return None;
        })
    }

    fn by_health(&self) -> Suggestion {
        let text = match self.state.health {
            Health::Stalled => {
                "Nothing will be retried. Correct the spec, in the composite or Composition if it is composed."
            }
            Health::Failing => "It is being retried. If the error stays, correct what it names.",
            _ => "It reports no error, and may only need time.",
        };
        (text, self.kubectl_on_node("describe", ""))
    }

    fn mentions(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.lower_case.contains(phrase))
    }

    fn has_field(&self, pointer: &str) -> bool {
        self.node.object().is_some_and(|object| object.pointer(pointer).is_some())
    }

    /// Whether it is a composite, a claim or an Operation. In a cloud's error, "function" means something else.
    fn runs_functions(&self) -> bool {
        self.composition_name().is_some() || self.node.reference.r#type.group() == "ops.crossplane.io"
    }

    fn composition_name(&self) -> Option<&str> {
        let spec = &self.node.object()?["spec"];
        [&spec["crossplane"], spec].into_iter().find_map(|machinery| machinery["compositionRef"]["name"].as_str())
    }

    fn get_composition(&self) -> Option<String> {
        self.kubectl(&format!("get composition {} -o yaml", self.composition_name().filter(|name| is_subdomain(name))?))
    }

    fn kubectl_on_node(&self, verb: &str, rest: &str) -> Option<String> {
        self.kubectl_on(verb, &self.node.reference, rest)
    }

    fn kubectl_on(&self, verb: &str, reference: &ObjectRef, rest: &str) -> Option<String> {
        let object = quoted(&format!("{}/{}", qualified_kind(&reference.r#type).to_lowercase(), reference.name));
        let namespace = reference.namespace.as_ref().map(|name| format!(" -n {}", quoted(name))).unwrap_or_default();
        self.kubectl(&format!("{verb} {object}{namespace}{rest}"))
    }

    fn kubectl(&self, arguments: &str) -> Option<String> {
        Some(format!("kubectl {arguments}{}", self.flags))
    }
}
