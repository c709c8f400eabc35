//! One pass of one claim.

use plumb_api::names::finalizer;
use plumb_compose::claim::{Binding, Claim};
use plumb_function::Document;
use plumb_object::ObjectRef;
use plumb_schema::Violation;
use plumb_status::Report;
use serde_json::Value;

use super::Sandbox;
use super::objects::is_deleting;
use crate::Diagnostic;
use crate::identity::uid_of;

impl Sandbox<'_> {
    pub(super) fn claim_pass(&mut self, subject: &ObjectRef) {
        let (Some(object), Some(xrd)) = (self.get(subject).cloned(), self.library.xrd_offering(&subject.r#type)) else {
            return;
        };
        let (spec, composite_type) = (xrd.spec.clone(), xrd.composite_type().unwrap_or_default());
        let claim = Claim { object: &object, xrd: &spec, composite_type: &composite_type };
        let report = match self.composite_of(subject).cloned() {
            _ if super::is_paused(&object) => super::paused(),
            composite if is_deleting(&object) => self.let_go(subject, claim, composite),
            Some(composite) if claim.binding(&composite) == Binding::Taken => Claim::judge_taken(&composite),
            composite => self.follow(subject, claim, composite),
        };
        let mut troubles = Vec::from_iter(report.error().map(|error| Diagnostic::error(format!("{subject}: {error}"))));
        troubles.extend(self.write_status(subject, &report));
        self.troubles.insert(uid_of(&object), troubles);
    }

    /// The composite that an object names, if it is a claim.
    pub(super) fn composite_of(&self, claim: &ObjectRef) -> Option<&Document> {
        let r#type = self.library.xrd_offering(&claim.r#type)?.composite_type()?;
        let name = self.get(claim)?["spec"]["resourceRef"]["name"].as_str()?.to_owned();
        self.get(&ObjectRef { r#type, namespace: None, name })
    }

    fn follow(&mut self, subject: &ObjectRef, claim: Claim<'_>, live: Option<Document>) -> Report {
        let name = claim.composite_name().map(str::to_owned).or_else(|| claim.names().next()).unwrap_or_default();
        let patch = claim.patch(live.as_deref().unwrap_or(&claim.composite(&name, None)));
        patch.iter().for_each(|patch| self.objects.patch(subject, patch));
        let saved = self.get(subject).cloned().unwrap_or_default();
        let claim = Claim { object: &saved, ..claim };

        let manifest = claim.composite(&name, live.as_deref());
        let reference = ObjectRef::to(&manifest);
        let refusal = self.apply(manifest).err().map(|violations| Violation::joined(&violations));
        let Some(composite) = self.get(&reference).cloned() else {
            return Claim::judge_uncreated(&refusal.unwrap_or_default());
        };
        let error = refusal.or(self.copy_secret(claim, &composite).err());
        claim.judge(&composite, error.as_deref())
    }

    fn copy_secret(&mut self, claim: Claim<'_>, composite: &Value) -> Result<(), String> {
        let Some(secrets) = claim.secrets(composite) else { return Ok(()) };
        let Some(source) = secrets.source.and_then(|source| self.get(&ObjectRef::from(&source))) else {
            return Ok(());
        };
        let live = self.get(&ObjectRef::from(&secrets.copy)).map(|live| &**live);
        if let Some(copy) = claim.copy_of(composite, source, live)? {
            self.objects.put(copy);
        }
        Ok(())
    }

    fn let_go(&mut self, subject: &ObjectRef, claim: Claim<'_>, composite: Option<Document>) -> Report {
        if let Some(composite) = composite.filter(|composite| claim.binding(composite) == Binding::Ours) {
            self.objects.delete(&ObjectRef::to(&composite), claim.cascade(&composite));
            if claim.outlasts_composite() {
                return Claim::judge_deletion(&composite);
            }
        }
        self.objects.remove_finalizers(subject, &[finalizer::CLAIM]);
        Report::deleting("waiting for its other finalizers")
    }
}
