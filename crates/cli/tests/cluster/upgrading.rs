//! Today's `plumb` on objects as a release stored them. The manual's page on faults says how the file is made.

use plumb_testkit::stored::Upgrade;

use crate::prelude::*;

fn describe(object: &Value) -> String {
    format!("{} {}", object["kind"], object.name())
}

fn target_of(wrapper: &Value) -> Value {
    wrapper["spec"]["forProvider"]["manifest"].clone()
}

#[test]
fn objects_that_the_first_release_stored_are_taken_up_with_nothing_recreated() {
    let cluster = Upgrade::start(PLUMB.as_ref(), include_str!("upgrading/e909e0e.json"));
    let of_kind = |kind: &'static str| cluster.before.iter().filter(move |object| object["kind"] == kind);
    let [copy, key] = ["copy", "key"].map(|name| cluster.stored("Object", name));

    // The stored statuses say Ready already, so only an edit shows that the new program has been at work.
    for root in [cluster.stored("App", "shop"), cluster.stored("Store", "orders")] {
        cluster.patch(&root, json!({"spec": {"size": 2}}));
    }
    let labelled = json!({"metadata": {"labels": {"edited": "true"}}});
    for wrapper in [&copy, &key] {
        cluster.patch(wrapper, json!({"spec": {"forProvider": {"manifest": labelled}}}));
        cluster.until(&target_of(wrapper), "edited", |target| target["metadata"]["labels"]["edited"] == "true");
    }
    assert_eq!(of_kind("Widget").count(), 2, "one is beneath the nested composite, and one beneath the claim");
    for widget in of_kind("Widget") {
        cluster.until(widget, "resized", |widget| widget["spec"]["size"] == 2);
    }
    cluster.until(&cluster.stored("ConfigMap", "settings"), "resized", |map| map["data"]["value"] == "2");
    for object in cluster.before.iter().filter(|object| object.holds("Ready")) {
        cluster.until(object, "Ready and Synced", |now| now.holds("Ready") && now.holds("Synced"));
    }

    consistently("nothing is deleted, changed or made again", || {
        let now = cluster.now();
        for before in &cluster.before {
            let after = now.iter().find(|after| after.uid() == before.uid() && !after.is_deleting());
            let after = after.unwrap_or_else(|| panic!("{} has been deleted", describe(before)));
            if before.name() != "settings" {
                assert_eq!(after["data"], before["data"], "{}", describe(before));
            }
        }
        for new in now.iter().filter(|after| cluster.before.iter().all(|before| before.uid() != after.uid())) {
            // An Object keeps the values of a Secret in a Secret of its own, and no longer in its status.
            let is_for_values = new["kind"] == "Secret" && new["metadata"]["ownerReferences"][0]["uid"] == key.uid();
            assert!(is_for_values, "{} is new", describe(new));
        }
        true
    });
    let value = target_of(&key)["data"]["key"].to_string();
    assert!(key["status"].to_string().contains(&value) && !cluster.get(&key)["status"].to_string().contains(&value));

    // What the release held is still held, and is let go.
    let refusal = cluster.try_delete(&cluster.stored("Store", "orders"), &json!({})).unwrap_err();
    assert!(refusal.message.contains("in use"), "{}", refusal.message);
    cluster.delete(&copy);
    cluster.gone(&copy);
    assert_eq!(cluster.find(&target_of(&copy)), None);
    assert_eq!(cluster.get(&cluster.stored("ConfigMap", "site"))["metadata"]["finalizers"], Value::Null);
}
