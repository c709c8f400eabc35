//! Runs the engine on one composite or claim, and does what the controller runtime would do around it.

use plumb_api::xrd::XrdSpec;
use plumb_engine::backend::Error;
use plumb_engine::{Definition, Mode, Rules, reconcile_claim, reconcile_composite};
use plumb_object::{ObjectExt, ObjectRef, PAUSED};
use plumb_status::Report;

use super::Sandbox;
use crate::Diagnostic;
use crate::identity::uid_of;
use crate::memory::{MemoryBackend, write_status};

impl Sandbox<'_> {
    /// Fails only if a function cannot be called. Whatever else goes wrong is the object's to report.
    pub(super) async fn reconcile(&mut self, reference: &ObjectRef) -> Result<(), Diagnostic> {
        let Some(object) = self.objects.get(reference).cloned() else { return Ok(()) };
        let library = &*self.library;
        let is_composite = library.composes(&reference.r#type);
        let xrd =
            if is_composite { library.xrd_for(&reference.r#type) } else { library.xrd_offering(&reference.r#type) };
        let no_xrd = XrdSpec::default();
        let rules = xrd.map_or_else(|| library.rules(&object), |xrd| Rules::from(&xrd.value));
        let definition = Definition {
            spec: xrd.map_or(&no_xrd, |xrd| &xrd.spec),
            rules: Rules { mode: Mode::Test, ..rules },
            has_pending_edit: false,
            // No step of a test replaces an object, so the record would only clutter snapshots.
            keeps_record: false,
            is_being_deleted: false,
        };

        let backend = MemoryBackend::new(library, self.functions, &self.overrides, &mut self.objects, object.clone());
        let ended = if object.is_paused() {
            Ok(Report::paused(&format!("Reconciliation is paused by the annotation {PAUSED}")))
        } else if is_composite {
            Box::pin(reconcile_composite(&backend, &definition)).await.map(|reconciled| reconciled.report)
        } else {
            let composite_type = xrd.and_then(|xrd| xrd.composite_type()).unwrap_or_default();
            Box::pin(reconcile_claim(&backend, &definition, &composite_type)).await
        };
        let log = backend.into_log();
        if let Some(fatal) = log.fatal {
            return Err(fatal);
        }
        self.recorded.events.extend(log.events);
        self.recorded.pruned.extend(log.pruned);
        self.recorded.released.extend(log.released);

        let report = match ended {
            Ok(report) => report,
            Err(Error::Failed(message)) => Report::failed(&message),
            // The object has gone with its last finalizer.
            Err(Error::Stale) => return Ok(()),
        };
        // A claim looks for its composite's Composition only to save a write, and the composite reports what it finds.
        let mut problems = if is_composite { log.problems } else { Vec::new() };
        if let Some(error) = report.error()
            && !problems.iter().any(Diagnostic::is_error)
        {
            problems.push(Diagnostic::error(format!("{reference}: {error}")));
        }
        problems.extend(write_status(&mut self.objects, reference, &report, library));
        self.problems.insert(uid_of(&object), problems);
        Ok(())
    }
}
