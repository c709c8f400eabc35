//! Credentials, mirrors, outages and signatures.

use super::*;

impl Shop {
    #[track_caller]
    fn image_config(&self, name: &str, prefix: &str, spec: Value) -> Value {
        let spec = spec.with(json!({"matchImages": [{"prefix": prefix}]}));
        self.apply(&object("pkg.crossplane.io/v1beta1", "ImageConfig", &self.name(name)).with(json!({"spec": spec})))
    }

    #[track_caller]
    fn pull_secret(&self, config: &str) {
        let content = json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": config}});
        self.apply(&Release::handle("v1", "Secret", &self.id).with(content));
    }
}

#[test]
fn an_outage_and_wrong_credentials_are_reported_and_clear() {
    let shop = Shop { w: world(), registry: Registry::with_login("user", "password") };
    let pushed = shop.push("platform:v1", &shop.configuration("App", "one", json!({})));
    shop.registry.stop();
    let package =
        shop.install("Configuration", "platform", &pushed, json!({"packagePullSecrets": [{"name": shop.id}]}));
    shop.unhealthy(&package, "the registry cannot be reached");

    shop.registry.resume();
    shop.unhealthy(&package, &format!("the pull secret crossplane-system/{} does not exist", shop.id));
    shop.pull_secret(
        &json!({"auths": {shop.registry.host(): {"username": "user", "password": "hunter2"}}}).to_string(),
    );
    let refused = shop.unhealthy(&package, "refused");
    assert!(!refused.to_string().contains("hunter2") && !shop.engine().log().contains("hunter2"));

    shop.pull_secret(&shop.registry.docker_config());
    shop.healthy(&package);
}

#[test]
fn a_private_authority_is_trusted_only_if_it_is_named_and_an_index_leads_to_its_image() {
    let (registry, scratch) = (Registry::with_tls(), Scratch::default());
    let of =
        |architecture| image(&[meta("Configuration", json!({})).named(architecture)]).platform("linux", architecture);
    let pushed = registry.push_index("platform:v1", &[of("s390x"), of("amd64"), of("arm64")]);
    let extract = |more: &[&str]| {
        let mut command = std::process::Command::new(PLUMB);
        command.env_clear().env("HOME", scratch.join("")).args(["xpkg", "extract", "-o", "-", &pushed.reference]);
        let output = command.args(more).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(extract(&[]).contains("certificate"));
    let said = extract(&["--ca-bundle-path", scratch.write("ca.pem", registry.ca_pem()).to_str().unwrap()]);
    assert!(said.contains("Configuration") && !said.contains("s390x"), "{said}");
}

#[test]
fn an_image_config_leads_to_a_mirror_and_logs_in_there() {
    let shop = Shop { w: world(), registry: Registry::with_login("user", "password") };
    let mirrored = shop.push("gadgets:v1", &[meta("Provider", json!({}))]);
    let original = Registry::start();
    shop.pull_secret(&shop.registry.docker_config());
    shop.image_config("mirror", original.host(), json!({"rewriteImage": {"prefix": shop.registry.host()}}));
    let login = json!({"registry": {"authentication": {"pullSecretRef": {"name": shop.id}}}});
    shop.image_config("login", shop.registry.host(), login);

    let named = json!({"package": format!("{}/{}:v1", original.host(), shop.name("gadgets"))});
    let provider = shop.install("Provider", "gadgets", &mirrored, named);
    let pod = shop.run(&provider, &mirrored, true)["spec"]["template"]["spec"].take();
    assert_eq!(pod["containers"][0]["image"], pinned_image(&mirrored));
    assert_eq!(pod["imagePullSecrets"], json!([{"name": shop.id}]));
    assert_eq!(shop.healthy(&provider)["status"]["resolvedPackage"], mirrored.reference);
}

#[test]
fn a_signature_that_is_asked_for_is_verified_or_the_package_is_refused() {
    let shop = Shop::open();
    let (key, stranger) = (SigningKey::generate(), SigningKey::generate());
    shop.create(&Release::handle("v1", "Secret", &shop.id).with(json!({"stringData": {"key": key.public_pem()}})));
    let ask = |authority: Value| {
        let cosign = json!({"authorities": [authority.with(json!({"name": "acme"}))]});
        shop.image_config(
            "signed",
            shop.registry.host(),
            json!({"verification": {"provider": "Cosign", "cosign": cosign}}),
        );
    };
    ask(json!({"keyless": {"identities": [{"issuer": "https://issuer.invalid", "subject": "someone"}]}}));
    let pushed = shop.push("gadgets:v1", &[meta("Provider", json!({}))]);
    shop.registry.sign(&pushed, &stranger);
    let package = shop.install("Provider", "gadgets", &pushed, json!({}));
    shop.unhealthy(&package, "keyless");

    ask(json!({"key": {"secretRef": {"name": shop.id, "key": "key"}, "hashAlgorithm": "sha256"}}));
    shop.until(&package, "refused for its signature", |it| {
        it.message(HEALTHY).contains("cannot verify") && !it.message(HEALTHY).contains("keyless")
    });
    assert_eq!(shop.find(&deployment_of(&package, &pushed)), None);
    shop.registry.sign(&pushed, &key);
    let pod = shop.run(&package, &pushed, true)["spec"]["template"]["spec"].take();
    assert_eq!(pod["containers"][0]["image"], pinned_image(&pushed));
    shop.healthy(&package);

    shop.patch(&Release::handle("v1", "Secret", &shop.id), json!({"stringData": {"key": stranger.public_pem()}}));
    shop.unhealthy(&package, "cannot verify");
}
