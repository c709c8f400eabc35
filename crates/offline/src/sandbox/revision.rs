//! Chooses among the forms that a Composition has had, as a cluster does among its revisions.

use plumb_api::composition::Composition;
use plumb_compose::Composite;
use plumb_compose::selection::{self, Choice, Selection};
use plumb_object::ObjectRef;

use super::Sandbox;
use crate::{Declared, Diagnostic};

impl Sandbox<'_> {
    /// A revision is named for its Composition and its number.
    pub(super) fn select(&self, composite: &Composite<'_>) -> Result<Selection, Diagnostic> {
        let name = &self.library.select(composite)?.metadata.name;
        let undefined = Default::default();
        let xrd = self.library.xrd_for(&ObjectRef::to(&composite.object).r#type).map_or(&undefined, |xrd| &xrd.spec);
        let number = match selection::revision(composite, xrd) {
            Choice::Named(pinned) => self.forms(name).map(|(it, _)| it).find(|it| format!("{name}-{it}") == pinned),
            Choice::Labelled(labels) => {
                let fits =
                    |form: &Composition| labels.iter().all(|(key, it)| form.metadata.labels.get(key) == Some(it));
                self.forms(name).filter(|(_, form)| fits(form)).map(|(number, _)| number).last()
            }
        };
        let missing = || Diagnostic::error(format!("Composition {name:?} has no revision that the composite selects"));
        let mut selection = Selection {
            composition: Some(name.clone()),
            revision: format!("{name}-{}", number.ok_or_else(missing)?),
            default_revision_labels: selection::default_revision_labels(composite, xrd),
            secret_namespace: None,
        };
        selection.secret_namespace = self.revision(&selection)?.spec.write_connection_secrets_to_namespace.clone();
        Ok(selection)
    }

    fn forms(&self, name: &str) -> impl Iterator<Item = (usize, &Declared<Composition>)> {
        (1..).zip(self.superseded.get(name).into_iter().flatten().chain(self.library.compositions.get(name)))
    }

    pub(super) fn revision(&self, selection: &Selection) -> Result<&Declared<Composition>, Diagnostic> {
        let name = selection.composition.as_deref().unwrap_or_default();
        let found = self.forms(name).find(|(number, _)| format!("{name}-{number}") == selection.revision);
        found
            .map(|(_, form)| form)
            .ok_or_else(|| Diagnostic::error(format!("there is no revision {}", selection.revision)))
    }
}
