//! The cluster backend: the real controller on a real API server, with the test as the widgets' provider.

use std::fmt::Debug;

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::manifests::Manifests;
use super::scenario::{Edit, Effects, Scenario};
use super::state::{Children, Conditions, conditions_of, effects_between};
use crate::prelude::*;

pub(super) struct Cluster<'a> {
    w: &'a World,
    scenario: &'a Scenario,
    manifests: &'a Manifests,
    /// What `plumb render` says that the new `App` gets first.
    rendered: Children,
}

impl<'a> Cluster<'a> {
    pub(super) fn install(w: &'a World, scenario: &'a Scenario, manifests: &'a Manifests, rendered: Children) -> Self {
        w.create(&manifests.function);
        for xrd in &manifests.xrds {
            w.define(xrd);
        }
        if scenario.is_claim {
            w.until(&manifests.xrds[0], "Offered", |xrd| xrd.holds("Offered"));
        }
        for composition in &manifests.compositions {
            w.publish(composition);
        }
        Self { w, scenario, manifests, rendered }
    }

    /// Makes the `App` Ready, unless it is the edit that creates it. Returns its children.
    pub(super) fn reach_first_state(&self) -> Children {
        if !matches!(self.scenario.edit, Edit::Create) {
            self.create_app();
            until("the App is Ready and up to date", || {
                let had_work = self.report_on_widgets();
                let app = self.w.get(&self.manifests.app);
                !had_work && app.holds("Ready") && app.holds("UpToDate")
            });
        }
        self.children()
    }

    /// Makes the edit, and checks that the controller goes as far as it should without a provider, and no further.
    pub(super) fn edit(&self, before: &Children, conditions: &Conditions) {
        match self.scenario.edit {
            Edit::Create => self.create_app(),
            Edit::Spec(_) => _ = self.w.apply(&self.manifests.edit),
            Edit::Revision(_) => _ = self.w.publish(&self.manifests.edit),
            Edit::Delete => self.delete_app(before),
        }
        let expected = (self.scenario.effects_at_once(), conditions.clone());
        await_equal("after the edit", &expected, || self.observe(before));
        if !matches!(self.scenario.edit, Edit::Delete) {
            self.reconcile_again();
            await_equal("after one more reconcile", &expected, || self.observe(before));
        }
        if let Some(words) = self.scenario.error {
            self.w.failing(&self.manifests.app, words);
        }
    }

    /// Lets the provider answer, and checks that what had to wait for it happens.
    pub(super) fn catch_up(&self, before: &Children, conditions: &Conditions) {
        let expected = (self.scenario.effects_in_the_end(), conditions.clone());
        await_equal("in the end", &expected, || {
            self.report_on_widgets();
            self.observe(before)
        });
        if let Some(size) = self.scenario.published_size {
            let data = json!({"size": BASE64_STANDARD.encode(size)});
            self.w.until(&self.manifests.secret, "holding the size", |secret| secret["data"] == data);
        }
    }

    /// Creates the `App`, and waits for the children that were rendered.
    fn create_app(&self) {
        self.w.apply(&self.manifests.app);
        self.w.until(&self.manifests.app, "Synced", |app| app.holds("Synced"));
        let keys = |children: &Children| Vec::from_iter(children.keys().cloned());
        await_equal("against plumb render", &keys(&self.rendered), || keys(&self.children()));

        // A rendering is one run. The controller's later runs may add fields that travel through the status.
        for (key, widget) in self.w.children(&widget(0)) {
            let rendered = self.rendered[&key].get("spec").cloned().unwrap_or(json!({}));
            assert_eq!(widget["spec"].clone().with(rendered), widget["spec"], "plumb render, on {key}");
        }
    }

    /// Deletes the `App`, and checks the order of the controller's deletions in the API server's audit log.
    fn delete_app(&self, children: &Children) {
        self.w.delete(&self.manifests.app);
        self.w.gone(&self.manifests.app);
        let names = Vec::from_iter(self.scenario.deleted_in_order.iter().map(|key| children[*key].name().to_owned()));
        await_equal("in its deletions", &names, || {
            let deletions = self.w.writes().into_iter().filter(|write| write.verb == "delete" && write.code < 300);
            let mut deleted = Vec::from_iter(deletions.map(|write| write.name));
            // A child with a finalizer may be deleted again before it goes.
            deleted.dedup();
            deleted
        });
    }

    /// Calls each widget ready for its present spec. Returns whether any was not yet.
    fn report_on_widgets(&self) -> bool {
        let mut unready = self.w.children(&widget(0));
        // A deletion raises the generation too, and such a widget may go before the report arrives.
        unready.retain(|_, widget| !widget.holds("Ready") && !widget.is_deleting());
        for (key, widget) in &unready {
            self.w.set_status(widget, self.scenario.ready_status(key, Some(widget.generation())));
        }
        !unready.is_empty()
    }

    /// Pauses and resumes the `App`. Unlike a sleep, this proves that the controller has had the chance to do more.
    fn reconcile_again(&self) {
        let app = &self.manifests.app;
        self.w.annotate(app, PAUSED, "true");
        self.w.until(app, "paused", |app| app.reason("Synced") == "ReconcilePaused");
        self.w.patch(app, json!({"metadata": {"annotations": {PAUSED: null}}}));
        self.w.until(app, "resumed", |app| app.reason("Synced") != "ReconcilePaused");
    }

    /// What has happened to the children, and the conditions of the `App` if they are about its present spec.
    fn observe(&self, before: &Children) -> (Effects, Conditions) {
        // The status comes last in a reconcile. Read first, it is never ahead of the children.
        let app = self.w.find(&self.manifests.app);
        let current = app.filter(|app| app["status"]["observedGeneration"] == app.generation());
        let survives = |key: &str| self.w.find(&before[key]).is_some_and(|object| !object.is_deleting());
        (effects_between(before, &self.children(), survives), conditions_of(&current.unwrap_or_default()))
    }

    fn children(&self) -> Children {
        self.manifests.child_kinds.iter().flat_map(|kind| self.w.children(kind)).collect()
    }
}

/// Waits until the cluster shows what is expected. A test that fails prints all that it showed instead.
fn await_equal<T: Debug + PartialEq>(when: &str, expected: &T, observe: impl Fn() -> T) {
    let mut last = None;
    until(&format!("the controller, {when}, shows {expected:?}"), || {
        let seen = observe();
        if last.as_ref() != Some(&seen) {
            eprintln!("The controller, {when}, shows {seen:?}");
        }
        *last.insert(seen) == *expected
    });
}
