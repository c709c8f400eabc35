//! Packages that must not be installed. Each is offered as an upgrade, which must leave the running revision alone.

use super::*;

#[test]
fn a_bad_upgrade_is_explained_and_the_running_revision_stays_untouched() {
    let shop = Shop::open();
    let [provider_meta, gadgets] = [meta("Provider", json!({})), part_crd(&shop.group, "Gadget")];
    let good = shop.push("gadgets:v1", &[provider_meta.clone(), gadgets.clone()]);
    let provider = shop.install("Provider", "gadgets", &good, json!({}));
    let deployment = shop.run(&provider, &good, true);
    shop.healthy(&provider);
    let rival = shop.push("rival:v1", &[provider_meta.clone(), part_crd(&shop.group, "Gizmo")]);
    shop.run(&shop.install("Provider", "rival", &rival, json!({})), &rival, true);
    let before = shop.get(&gadgets);

    let sound = |name: &str| image(&[provider_meta.clone().named(name), gadgets.clone()]);
    let with = |more: Value| image(&[provider_meta.clone(), more]);
    let cases = [
        (sound("tampered"), "does not match its digest"),
        (sound("escaping").flattened().file("../../etc/cron.d/job", "x", 0o644), "leads out of the image"),
        (sound("bomb").flattened().zeros("package.yaml", 5 << 30), "larger than the limit"),
        (PackageImage::new("kind: [unclosed"), "package.yaml:1"),
        (image(&[meta("Function", json!({}))]), "is a Function package, not a Provider"),
        (image(&[meta("Provider", json!({"crossplane": {"version": ">=v3.0.0"}}))]), "needs Crossplane"),
        (with(gadgets.clone().with(json!({"spec": {"scope": "Cluster"}}))), "spec.scope"),
        (with(part_crd(&shop.group, "Gizmo")), "is controlled by ProviderRevision"),
        (with(part_crd("pkg.crossplane.io", "Provider")), "reserved group"),
    ];
    for (index, (image, words)) in cases.iter().enumerate() {
        let bad = shop.registry.push(&shop.name(&format!("gadgets:bad{index}")), image);
        if index == 0 {
            shop.registry.tamper(&bad.package_layer);
        }
        shop.upgrade(&provider, &bad);
        assert!(shop.unhealthy(&provider, words).message(HEALTHY).contains("stays active"));
        assert_eq!(shop.active(&provider), [revision_name(&provider, &good)], "{words}");
    }
    shop.edit(&provider, json!({"package": format!("{}:absent", good.source)}));
    shop.unhealthy(&provider, "the registry has no tag absent");

    shop.upgrade(&provider, &good);
    shop.healthy(&provider);
    assert_eq!((shop.get(&deployment), shop.get(&gadgets)), (deployment, before));
}
