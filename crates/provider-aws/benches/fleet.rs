//! What `plumb-aws` costs: AWS calls for each kind, and memory and CPU for a fleet, against moto.
//!
//! `cargo bench --package plumb-provider-aws -- [OBJECTS]`. The time that it takes is mostly moto's.

#![allow(clippy::unwrap_used, reason = "a panic is how a benchmark fails")]

use std::thread::sleep;
use std::time::{Duration, Instant};

use plumb_testkit::Object;
use plumb_testkit::aws::{ACCOUNT, REGION, SYNCED, Tenant};
use plumb_testkit::manifests::With;
use serde_json::{Value, json};

const PAUSE: Duration = Duration::from_secs(1);
const DEADLINE: Duration = Duration::from_secs(1800);

fn main() {
    let size = std::env::args().skip(1).find_map(|argument| argument.parse().ok()).unwrap_or(1000);
    let t = Tenant::private(&[]);
    println!("| Kind | Calls to create | Of which mutations | Calls to resync |\n|---|---|---|---|");
    for manifest in one_of_each(&t, "sample") {
        calls(&t, &manifest);
    }

    let fleet: Vec<_> = (0..).flat_map(|number| one_of_each(&t, &format!("n{number}"))).take(size).collect();
    println!(
        "\n| {size} objects | Seconds | CPU seconds | Peak MiB | AWS calls | Kubernetes writes |\n|---|---|---|---|---|---|"
    );
    phase(&t, "Create", || {
        fleet.iter().for_each(|manifest| drop(t.create(manifest)));
        let is_synced = |like: &Value| t.list(like).iter().all(|object| object.holds(SYNCED));
        let kinds = one_of_each(&t, "any");
        watch(&t, || kinds.iter().all(is_synced))
    });
    phase(&t, "Restart and resync", || {
        t.engine().restart_after(|| ());
        await_silence(&t)
    });
}

/// Referents come before their users.
fn one_of_each(t: &Tenant, name: &str) -> Vec<Value> {
    let document = |statement: Value| json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
    let trust = json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}});
    let grant = json!({"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"});
    let (queue, from) = (format!("arn:aws:sqs:{REGION}:{ACCOUNT}:{name}"), json!({"from": {"name": name}}));
    let table = json!({
        "tableName": format!("table-{name}"),
        "billingMode": "PAY_PER_REQUEST",
        "attributeDefinitions": [{"attributeName": "id", "attributeType": "S"}],
        "keySchema": [{"attributeName": "id", "keyType": "HASH"}],
    });
    let specs = [
        ("s3/Bucket", json!({"name": format!("bucket-{name}")})),
        ("sqs/Queue", json!({"queueName": name})),
        ("sns/Topic", json!({"name": name})),
        ("sns/Subscription", json!({"topicRef": from, "protocol": "sqs", "endpoint": queue})),
        ("dynamodb/Table", table),
        ("iam/Role", json!({"name": name, "assumeRolePolicyDocument": document(trust)})),
        ("iam/Policy", json!({"name": name, "policyDocument": document(grant)})),
        #[cfg(feature = "ec2")]
        ("ec2/VPC", json!({"cidrBlocks": ["10.0.0.0/16"]})),
        #[cfg(feature = "ec2")]
        ("ec2/Subnet", json!({"vpcRef": from, "cidrBlock": "10.0.1.0/24"})),
    ];
    specs.into_iter().map(|(kind, spec)| t.manifest(kind, spec).named(name)).collect()
}

fn calls(t: &Tenant, manifest: &Value) {
    let count = |step: &dyn Fn()| {
        t.aws.clear();
        step();
        await_silence(t);
        let calls = t.aws.calls().into_iter().filter(|call| call.operation != "GetCallerIdentity");
        (calls.count(), t.aws.mutations().len())
    };
    let (create, mutations) = count(&|| drop(t.synced(&t.create(manifest))));
    let (resync, _) = count(&|| t.nudge(manifest));
    println!("| {} | {create} | {mutations} | {resync} |", manifest["kind"].as_str().unwrap());
}

/// `work` returns the most memory that it saw in use.
fn phase(t: &Tenant, name: &str, work: impl FnOnce() -> f64) {
    let metric = |name| t.engine().metric(name, &[]);
    let usage = || (metric("process_start_time_seconds"), metric("process_cpu_seconds_total"));
    t.aws.clear();
    let (started, before, writes) = (Instant::now(), usage(), t.writes().len());
    let mebibytes = work() / f64::from(1 << 20);
    let (seconds, after) = (started.elapsed().as_secs_f64(), usage());
    let cpu = if after.0 == before.0 { after.1 - before.1 } else { after.1 };
    println!(
        "| {name} | {seconds:.0} | {cpu:.1} | {mebibytes:.0} | {} | {} |",
        t.aws.calls().len(),
        t.settle() - writes
    );
}

/// Samples the memory in use until `is_done`, and returns the most.
fn watch(t: &Tenant, mut is_done: impl FnMut() -> bool) -> f64 {
    let (started, mut peak) = (Instant::now(), 0.0_f64);
    loop {
        sleep(PAUSE);
        peak = peak.max(t.engine().metric("process_resident_memory_bytes", &[]));
        if is_done() {
            return peak;
        }
        assert!(started.elapsed() < DEADLINE, "the fleet does not settle");
    }
}

/// Until AWS has been called, and then left alone for three pauses.
fn await_silence(t: &Tenant) -> f64 {
    let mut counts = Vec::new();
    watch(t, || {
        counts.push(t.aws.calls().len());
        matches!(counts[..], [.., then, _, _, now] if now == then && now > 0)
    })
}
