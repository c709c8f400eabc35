//! The life that every kind must be able to lead.

use crate::prelude::*;

/// One kind's part in [`Life::lead`]. The story turns on one setting, which has two values.
pub(crate) struct Life<'a> {
    /// An object with the setting's first value.
    pub(crate) manifest: Value,
    /// The part of a spec that gives it the second.
    pub(crate) edit: Value,
    /// How [`Life::read`] shows them.
    pub(crate) values: [&'a str; 2],
    /// Asks moto for the setting, given the object. `None` if the resource does not exist.
    pub(crate) read: &'a dyn Fn(&Value) -> Option<String>,
    /// Puts the first value back by hand.
    pub(crate) meddle: &'a dyn Fn(&Value),
    /// The key for `adoption-fields`, and where an object has its value.
    pub(crate) identifier: (&'a str, &'a str),
}

impl Life<'_> {
    /// Create, update, drift, retain, adopt and delete.
    pub(crate) fn lead(&self, t: &Tenant) {
        let [first, second] = self.values.map(|value| Some(value.to_owned()));
        let object = t.synced(&t.create(&self.manifest));
        assert_eq!((self.read)(&object), first, "after the create");
        assert_eq!((&object["spec"], object.generation()), (&self.manifest["spec"], 1), "the spec stays as written");
        let (group, kind) = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
        let finalizer = format!("finalizers.{}/{kind}", group.trim_end_matches("/v1alpha1"));
        assert_eq!(object["metadata"]["finalizers"], json!([finalizer]));

        t.synced(&t.edit(&object, self.edit.clone()));
        assert_eq!((self.read)(&object), second, "synced means that the edit is done");

        (self.meddle)(&object);
        t.nudge(&object);
        until("the drift is repaired", || (self.read)(&object) == second);
        assert_settled(t, &object);

        t.annotate(&object, "services.k8s.aws/deletion-policy", "retain");
        t.remove(&object);
        let adopted = self.adopt(t, &object);
        assert_eq!((self.read)(&object), second, "after the adoption");

        t.remove(&adopted);
        assert_eq!((self.read)(&object), None, "after the delete");
    }

    fn adopt(&self, t: &Tenant, former: &Value) -> Value {
        let (key, pointer) = self.identifier;
        let fields = json!({key: former.pointer(pointer).unwrap()}).to_string();
        let mut manifest =
            directed(self.manifest.clone(), &[("adoption-policy", "adopt"), ("adoption-fields", &fields)]);
        manifest.as_object_mut().unwrap().remove("spec");
        t.aws.clear();
        let adopted = t.synced(&t.create(&manifest));
        assert_eq!((arn(&adopted), t.aws.mutations()), (arn(former), Vec::new()));
        assert!(adopted.holds("ACK.Adopted"));
        for field in self.edit.as_object().unwrap().keys() {
            assert!(!adopted["spec"][field].is_null(), "adoption fills spec.{field}: {:#}", adopted["spec"]);
        }
        adopted
    }
}

/// The first XML element of that name in an answer, unless the call was refused.
pub(crate) fn first(answer: Result<String, String>, name: &str) -> Option<String> {
    elements(&answer.ok()?, name).first().map(|text| (*text).to_owned())
}
