//! Upgrades of providers that are shaped like upjet's for AWS: a family of safe-start packages that need a common one,
//! whose kinds have several versions and a conversion webhook.

use plumb_testkit::chart::user_of;

use super::*;

impl Shop {
    /// Stores a package of the family. Each but `family` itself needs that at its own version.
    ///
    /// The world's ID is their publisher, which members must share to get rights on each other's kinds.
    fn member(&self, name: &str, tag: &str, crds: &[Value]) -> Pushed {
        let mut spec = json!({"capabilities": ["SafeStart"], "crossplane": {"version": ">=v2.4.0-0"}});
        if name != "family" {
            let family = format!("{}/{}/family", self.registry.host(), self.id);
            spec["dependsOn"] = json!([{"provider": family, "version": tag}]);
        }
        let metadata = json!({"labels": {"pkg.crossplane.io/provider-family": self.id}, "annotations": {"tag": tag}});
        let meta = meta("Provider", spec).named(name).with(json!({"metadata": metadata}));
        self.registry.push(&format!("{}/{name}:{tag}", self.id), &image(&[&[meta], crds].concat()))
    }

    /// A CRD whose spec has these fields. It is stored in its last version, and has a webhook if there are several.
    fn kind(&self, kind: &str, versions: &[&str], fields: &[&str]) -> Value {
        let mut crd = part_crd(&self.group, kind);
        let mut template = crd["spec"]["versions"][0].take();
        let properties: Value = fields.iter().map(|field| (*field, json!({"type": "integer"}))).collect();
        template["schema"]["openAPIV3Schema"]["properties"]["spec"] =
            json!({"type": "object", "properties": properties});
        let version =
            |name: &&str| template.clone().with(json!({"name": name, "storage": Some(name) == versions.last()}));
        crd["spec"]["versions"] = versions.iter().map(version).collect();
        if versions.len() > 1 {
            let webhook =
                json!({"clientConfig": {"service": {"path": "/convert"}}, "conversionReviewVersions": ["v1"]});
            crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
        }
        crd
    }

    /// Waits until a kind's CRD has, or no longer has, a field in its spec.
    #[track_caller]
    fn serves_field(&self, crd: &Value, field: &str, is_there: bool) -> Value {
        let pointer = format!("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/{field}");
        self.until(crd, "upgraded", |it| it.pointer(&pointer).is_some() == is_there)
    }

    #[track_caller]
    fn is_converted_by(&self, crd: &Value, provider: &Value) {
        let secret = self.get(&Release::handle("v1", "Secret", &format!("{}-tls-server", provider.name())));
        let namespace = &secret["metadata"]["namespace"];
        let service = json!({"namespace": namespace, "name": provider.name(), "path": "/convert", "port": 9443});
        let expected = json!({"caBundle": secret["data"]["ca.crt"], "service": service});
        self.until(crd, "converted by its provider", |it| {
            it["spec"]["conversion"]["webhook"]["clientConfig"] == expected
        });
    }
}

const BOTH: [&str; 2] = ["v1beta1", "v1"];

#[test]
fn a_family_is_upgraded_and_rolled_back_together() {
    let shop = Shop::private(&["--enable-dependency-version-upgrades", "--enable-dependency-version-downgrades"]);
    let config = part_crd(&shop.group, "ProviderConfig");
    let release = |tag: &str, fields: &[&str]| {
        let [bucket, vault, network] = ["Bucket", "Vault", "Network"].map(|kind| shop.kind(kind, &BOTH, fields));
        let family = shop.member("family", tag, std::slice::from_ref(&config));
        [family, shop.member("storage", tag, &[bucket, vault]), shop.member("network", tag, &[network])]
    };
    let (old, new) = (release("v1.0.0", &["size"]), release("v1.1.0", &["size", "copies"]));
    let [buckets, vaults] = ["Bucket", "Vault"].map(|kind| part_crd(&shop.group, kind));
    let policy = shop.activate(&[buckets.name()]);
    let storage = shop.install("Provider", "storage", &old[1], json!({}));
    let network = shop.install("Provider", "network", &old[2], json!({}));
    let family = object(PKG, "Provider", &shop.name("family"));

    let comes_up = |release: &[Pushed; 3]| {
        shop.run(&family, &release[0], true);
        let pod = shop.run(&storage, &release[1], true);
        assert_eq!(container(&pod)["image"], pinned_image(&release[1]));
        for (provider, pushed) in [&family, &storage, &network].into_iter().zip(release) {
            assert_eq!(shop.healthy(provider)["status"]["currentRevision"], revision_name(provider, pushed));
        }
        assert_eq!(
            shop.get(&deployment_of(&network, &release[2]))["spec"]["replicas"],
            0,
            "none of its kinds is active"
        );
        shop.is_converted_by(&buckets, &storage);
        let may_read = json!({"verb": "get", "group": shop.group, "resource": "providerconfigs"});
        until("it may read its family's config", || shop.may(&user_of(pod.name()), may_read.clone()));
    };
    comes_up(&old);
    let bucket = shop.create(&shop.composite("Bucket", "kept", json!({"size": 1})));

    for (release, has_copies) in [(&new, true), (&old, false)] {
        shop.upgrade(&storage, &release[1]);
        shop.upgrade(&network, &release[2]);
        comes_up(release);
        shop.serves_field(&buckets, "copies", has_copies);
        assert_eq!((shop.get(&bucket), shop.find(&vaults)), (bucket.clone(), None));
    }
    shop.delete(&bucket);
    shop.delete(&policy);
    shop.uninstall(&[&storage, &network, &family]);
}

#[test]
fn a_kind_gains_a_version_and_a_webhook_though_a_restore_wrote_its_crds_controller() {
    let shop = Shop::open();
    let (single, converted) = (shop.kind("Bucket", &["v1beta1"], &["size"]), shop.kind("Bucket", &BOTH, &["size"]));
    let old = shop.member("family", "v1.0.0", std::slice::from_ref(&single));
    let new = shop.member("family", "v2.0.0", &[converted]);
    shop.activate(&[single.name()]);
    let provider = shop.install("Provider", "family", &old, json!({}));
    shop.run(&provider, &old, true);
    shop.healthy(&provider);
    let owners = shop.until(&single, "there", |_| true)["metadata"]["ownerReferences"].take();
    shop.apply_as("restore", &crd(single.name()).with(json!({"metadata": {"ownerReferences": owners}})));

    shop.upgrade(&provider, &new);
    shop.run(&provider, &new, true);
    shop.is_converted_by(&single, &provider);
    shop.healthy(&provider);
    let owners = shop.get(&single)["metadata"]["ownerReferences"].take();
    let controller = owners.as_array().unwrap().iter().find(|owner| owner["controller"] == true);
    assert_eq!(controller.unwrap()["name"], revision_name(&provider, &new));
}

#[test]
fn an_upgrade_that_was_checked_starts_although_the_webhook_went_with_the_old_pod() {
    let shop = Shop::private(&[]);
    let buckets = shop.kind("Bucket", &BOTH, &["size", "unused"]);
    let old = shop.member("family", "v1.0.0", std::slice::from_ref(&buckets));
    let new = shop.member("family", "v1.1.0", &[shop.kind("Bucket", &BOTH, &["size"])]);
    let policy = shop.activate(&[buckets.name()]);
    let provider = shop.install("Provider", "family", &old, json!({}));
    shop.run(&provider, &old, true);
    shop.healthy(&provider);
    let bucket = shop.create(&shop.composite("Bucket", "kept", json!({"size": 1})));

    // Activating by hand lets the test act between the checks and the switch.
    shop.edit(&provider, json!({"package": new.reference, "revisionActivationPolicy": "Manual"}));
    let next = shop
        .until(&revision_of(&provider, &revision_name(&provider, &new)), "checked", |it| it.holds("RevisionHealthy"));
    let webhook_down = shop.proxy().inject(Requests::reads(&format!("{}/v1/buckets", shop.group)), Effect::Fail(500));
    shop.edit(&next, json!({"desiredState": "Active"}));
    shop.run(&provider, &new, true);
    shop.failing(&mrd(&buckets), "their conversion webhook may be down");
    shop.serves_field(&buckets, "unused", true);

    drop(webhook_down);
    shop.serves_field(&buckets, "unused", false);
    shop.healthy(&provider);
    assert_eq!(shop.get(&bucket), bucket);
    shop.delete(&bucket);
    shop.delete(&policy);
    shop.uninstall(&[&provider]);
}

#[test]
fn a_plain_crd_is_narrowed_only_once_the_new_pod_serves_its_webhook() {
    let shop = Shop::private(&["--enable-custom-to-managed-resource-conversion=false"]);
    let buckets = shop.kind("Bucket", &BOTH, &["size", "unused"]);
    let old = shop.member("family", "v1.0.0", std::slice::from_ref(&buckets));
    let new = shop.member("family", "v1.1.0", &[shop.kind("Bucket", &BOTH, &["size"])]);
    let provider = shop.install("Provider", "family", &old, json!({}));
    shop.run(&provider, &old, true);
    shop.healthy(&provider);

    shop.edit(&provider, json!({"package": new.reference, "revisionActivationPolicy": "Manual"}));
    let next = revision_of(&provider, &revision_name(&provider, &new));
    shop.until(&next, "checked", |it| it.holds("RevisionHealthy"));
    let webhook_down = shop.proxy().inject(Requests::reads(&format!("{}/v1/buckets", shop.group)), Effect::Fail(500));
    shop.edit(&next, json!({"desiredState": "Active"}));
    shop.run(&provider, &new, true);
    shop.until(&next, "waiting", |it| it.message("RevisionHealthy").contains("once its conversion webhook answers"));
    shop.serves_field(&buckets, "unused", true);

    drop(webhook_down);
    shop.serves_field(&buckets, "unused", false);
    shop.healthy(&provider);
    shop.uninstall(&[&provider]);
}

#[test]
fn a_revision_that_would_drop_values_does_not_start_by_being_activated() {
    let shop = Shop::private(&[]);
    let buckets = shop.kind("Bucket", &BOTH, &["size", "copies"]);
    let old = shop.member("family", "v1.0.0", std::slice::from_ref(&buckets));
    let new = shop.member("family", "v1.1.0", &[shop.kind("Bucket", &BOTH, &["size"])]);
    let policy = shop.activate(&[buckets.name()]);
    let provider = shop.install("Provider", "family", &old, json!({}));
    shop.run(&provider, &old, true);
    shop.healthy(&provider);
    let bucket = shop.create(&shop.composite("Bucket", "kept", json!({"copies": 3})));

    shop.edit(&provider, json!({"package": new.reference, "revisionActivationPolicy": "Manual"}));
    let next = revision_of(&provider, &revision_name(&provider, &new));
    shop.until(&next, "held", |it| it.reason("Stalled") == "WouldDropValues");
    let webhook_down = shop.proxy().inject(Requests::reads(&format!("{}/v1/buckets", shop.group)), Effect::Fail(500));
    shop.edit(&next, json!({"desiredState": "Active"}));
    shop.until(&next, "still held", |it| it.message("Stalled").contains("conversion webhook may be down"));
    assert_eq!(shop.find(&deployment_of(&provider, &new)), None);

    drop(webhook_down);
    shop.delete(&bucket);
    shop.delete(&policy);
    shop.uninstall(&[&provider]);
}
