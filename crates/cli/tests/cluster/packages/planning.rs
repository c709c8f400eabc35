//! `plumb plan --delete` says what goes with a package, and what stays.

use super::*;
use crate::planning::{Planned, id};

#[test]
fn a_configuration_takes_only_the_definitions_that_no_object_needs() {
    let shop = Shop::open();
    let function = shop.function(echo_size);
    let [used, unused] = ["App", "Old"].map(|kind| [shop.xrd(kind), shop.composition(kind, [step(&function)])]);
    let contents = [&[meta("Configuration", json!({}))][..], &used, &unused].concat();
    let package =
        shop.healthy(&shop.install("Configuration", "platform", &shop.push("platform:v1", &contents), json!({})));
    let app = shop.ready(&shop.app(json!({"size": 1})));
    let revision = revision_of(&package, package["status"]["currentRevision"].as_str().unwrap());

    let planned = Planned::deleting(&shop, &[&package], 2);
    assert_eq!(planned.ids("release"), used.iter().map(id).collect());
    assert!(!planned.ids("delete").contains(&id(&app)));
    shop.delete(&package);
    for object in unused.iter().chain([&revision, &crd(unused[0].name())]) {
        planned.says("delete", object, "");
        shop.gone(object);
    }
    assert!(used.iter().chain([&app]).all(|object| !shop.get(object).is_deleting()));
}
