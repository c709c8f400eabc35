//! `plumb why` on a package that does not run.

use super::*;

#[test]
fn why_reaches_the_pod_of_a_package() {
    let shop = Shop::open();
    let pushed = shop.push("gadgets:v1", &[meta("Provider", json!({}))]);
    let provider = shop.install("Provider", "gadgets", &pushed, json!({}));
    let deployment = shop.run(&provider, &pushed, false);
    shop.unhealthy(&provider, "as counted");

    let manifest = Release::handle("v1", "Pod", &shop.name("pod")).with(deployment["spec"]["template"].clone());
    let pod = eventually("the pod has its account", || shop.try_create(&manifest).ok());
    let container = json!({
        "name": "package-runtime", "image": pushed.reference, "imageID": "", "ready": false, "restartCount": 3,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}},
    });
    shop.set_status(&pod, json!({"phase": "Running", "containerStatuses": [container]}));

    let mut why = std::process::Command::new(PLUMB);
    let output = why.env("KUBECONFIG", shop.kubeconfig()).args(["why", "provider", provider.name()]).output().unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    let first = said.split("\n\n").nth(1).unwrap_or_default();
    assert!(first.starts_with(&format!("Pod/{} (crossplane-system) is failing", pod.name())), "{said}");
    assert!(first.contains("container package-runtime ran out of memory"), "{said}");
    shop.delete(&pod);
}
