use clap::Parser;

use super::*;

fn settings(flags: &[&str]) -> Result<Settings> {
    Flags::try_parse_from(["plumb-aws", "--aws-region=eu-west-1"].iter().chain(flags))?.settings()
}

#[test]
fn the_arguments_of_acks_charts_are_taken() {
    let empty =
        ["--aws-endpoint-url", "", "--watch-namespace", "", "--watch-selectors", "", "--reconcile-resources", ""];
    let stated = [
        "--resource-tags=a=%K8S_NAMESPACE%,b=2",
        "--reconcile-resource-resync-seconds=queue=60",
        "--feature-gates=IAMRoleSelector=true,ReadOnlyResources=false,IgnoreFieldDrift=false,FromANewerACK=true",
        "--enable-carm=false",
        "--metrics-addr=:9090",
    ];
    let settings = settings(&[&empty[..], &stated].concat()).unwrap();
    assert_eq!((&settings.endpoint, settings.kinds.len()), (&None, kinds::ALL.len()));
    assert_eq!(settings.default_tags.keys().collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!(
        settings.gates,
        FeatureGates { role_selectors: true, read_only: false, ignore_drift: false, ..FeatureGates::default() }
    );
    assert_eq!([0, 1].map(|kind| settings.fixed_resync(settings.kinds[kind])), [None, Some(Duration::from_secs(60))]);
}

#[test]
fn the_default_tags_are_those_of_acks_charts() {
    let keys: Vec<_> = settings(&[]).unwrap().default_tags.into_keys().collect();
    let of_ack = ["services.k8s.aws/controller-version", "services.k8s.aws/namespace"];
    assert_eq!(keys, [["app.kubernetes.io/managed-by", "kro.run/kro-version"], of_ack].concat());
}

#[test]
fn a_bad_value_is_refused_with_its_flag() {
    let cases = [
        ("--aws-region=EU West", "is not a region"),
        ("--aws-endpoint-url=http://127.0.0.1:1", "--allow-unsafe-aws-endpoint-urls is not set"),
        ("--aws-identity-endpoint-url=127.0.0.1", "is not an https URL"),
        ("--feature-gates=IAMRoleSelector=true", "needs --enable-carm=false"),
        ("--feature-gates=IgnoreFieldDrift=maybe", "must be true or false"),
        ("--resource-tags=team", "key=value"),
        ("--reconcile-resources=Buckit", "only Bucket, Queue"),
        ("--reconcile-resource-max-concurrent-syncs=Queue=0", "above zero"),
        ("--aws-rate-limits=s4=1", "there is no service"),
        ("--watch-selectors=a b", "is not a requirement"),
    ];
    for (flag, words) in cases {
        let error = format!("{:#}", settings(&[flag]).err().unwrap());
        assert!(error.starts_with(flag.split('=').next().unwrap()) && error.contains(words), "{error}");
    }
}

#[test]
fn an_address_without_a_host_of_its_own_stands_for_both_families() {
    let read = |text| address(text).unwrap().to_string();
    assert_eq!([":1", "0.0.0.0:1", "[::]:1"].map(read), ["[::]:1"; 3]);
    assert_eq!(["127.0.0.1:1", "[::1]:1"].map(read), ["127.0.0.1:1", "[::1]:1"]);
    assert!(address("::1").is_err());
}
