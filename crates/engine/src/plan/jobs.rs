//! Plans for the Jobs that expire, so that each spec runs once. [`crate::child::job`] says how their outcome is kept.

use plumb_api::names::{annotation, finalizer};
use plumb_object::ObjectExt;
use plumb_status::job::expires;

use super::Plan;
use crate::child::job::{digest, has_run};
use crate::metadata::add_finalizer;
use crate::{Existing, Observed};

impl Plan {
    /// Marks the Jobs that expire, and finds those that have run already. Only a cluster has need of that.
    pub(crate) fn track_jobs(&mut self, observed: &Observed) {
        let withheld = self.withheld.iter_mut().map(|withheld| &mut withheld.child);
        for child in self.children.iter_mut().chain(withheld).filter(|child| child.reference.r#type.kind == "Job") {
            let live = observed.children.iter().find(|live| live.reference.is_same_as(&child.reference));
            let finished = live.filter(|live| has_run(&child.manifest, &live.object));
            if let Some(gone) = finished.filter(|live| live.has_expired || live.is_deleting()) {
                child.finished = Some(gone.object.clone());
            } else if expires(&child.manifest) {
                let digest = digest(&child.manifest);
                child.manifest.set_annotation(annotation::JOB_SPEC, &digest);
                // Without the finalizer, a short TTL could remove the Job before anybody has seen it finish.
                if finished.is_none() && !live.is_some_and(Existing::is_deleting) {
                    add_finalizer(&mut child.manifest, finalizer::DEPENDED_ON);
                    self.ordered = true;
                }
            }
        }
    }
}
