//! The settings that an XRD and a Composition give their composites.

use std::collections::BTreeMap;

use plumb_api::names::annotation;
use plumb_api::xrd::{Scope, Xrd};
use plumb_object::Metadata;

use crate::PruneDefaults;

/// Labels that must all be present.
pub type Labels = BTreeMap<String, String>;

/// What an XRD lays down for its composites.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rules {
    /// Where they live, and whether they have `spec.crossplane`.
    pub scope: Scope,
    /// Whether `Ready` waits for children to catch up.
    pub catch_up: bool,
    /// The only keys that their connection Secrets get. If empty, all.
    pub connection_secret_keys: Vec<String>,
    /// Whether `status.observedGeneration` is their functions' to write.
    pub declares_observed_generation: bool,
    /// What becomes of children that are no longer wanted, unless they say themselves.
    pub prune_defaults: PruneDefaults,
    /// The revision selector of those that are created without one.
    pub default_revision_labels: Option<Labels>,
    /// Where the composite and its children come from.
    pub mode: Mode,
}

/// Where objects come from. These are the only ways in which the engine treats its backends differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// A cluster, whether it is changed or only asked for dry runs.
    Cluster,
    /// Files, in a test. Nothing there is half restored from a backup, and nothing removes finished Jobs.
    Test,
    /// Files, for one run that is only shown. Beyond what holds for a test, two keys may name one object, as
    /// `crossplane render` allows, and a child that names no owner counts as the composite's.
    Render,
}

impl Rules {
    /// The rules of an XRD that says nothing but its scope.
    pub const fn new(scope: Scope) -> Self {
        Self {
            scope,
            catch_up: true,
            connection_secret_keys: Vec::new(),
            declares_observed_generation: false,
            prune_defaults: PruneDefaults::NONE,
            default_revision_labels: None,
            mode: Mode::Cluster,
        }
    }

    /// With the prune defaults of a Composition, or of a revision of it, over those of the XRD.
    #[must_use]
    pub fn under(mut self, composition: &Metadata) -> Self {
        self.prune_defaults.overlay("the Composition", &composition.annotations);
        self
    }
}

impl From<&Xrd> for Rules {
    fn from(xrd: &Xrd) -> Self {
        let mut prune_defaults = PruneDefaults::NONE;
        prune_defaults.overlay("the XRD", &xrd.metadata.annotations);
        Self {
            prune_defaults,
            scope: xrd.scope(),
            catch_up: xrd.metadata.annotations.get(annotation::CATCH_UP).is_none_or(|value| value != "false"),
            connection_secret_keys: xrd.spec.connection_secret_keys.clone(),
            declares_observed_generation: xrd.declares_observed_generation(),
            default_revision_labels: xrd
                .spec
                .default_composition_revision_selector
                .as_ref()
                .map(|selector| selector.match_labels.clone()),
            mode: Mode::Cluster,
        }
    }
}
