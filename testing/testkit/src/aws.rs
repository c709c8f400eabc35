//! Tests of `plumb-aws`: moto in place of AWS, behind a scripted proxy for each test.

mod moto;
mod proxy;
mod tenant;

use std::path::PathBuf;
use std::process::Command;

pub use self::moto::{Moto, elements};
pub use self::proxy::{Answer, AwsProxy, Exchange, Script};
pub use self::tenant::Tenant;

/// moto's account.
pub const ACCOUNT: &str = "123456789012";
/// The region of every test that names no other.
pub const REGION: &str = "eu-west-1";
/// What `Synced` is called on ACK's kinds.
pub const SYNCED: &str = "ACK.ResourceSynced";

/// The `plumb-aws` that Cargo has built for this test or benchmark.
pub fn program() -> PathBuf {
    std::env::var_os("CARGO_BIN_EXE_plumb-aws").expect("this runs under `cargo test` or `cargo bench`").into()
}

/// Hides the machine's own AWS settings from a program.
pub fn isolate(command: &mut Command) -> &mut Command {
    command.env_clear().envs([
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ])
}

/// The flags that send all of `plumb-aws`'s calls to one loopback URL.
pub fn flags(url: &str) -> Vec<String> {
    let switches = ["--allow-unsafe-aws-endpoint-urls", "--aws-endpoint-use-path-style"].map(String::from);
    [format!("--aws-region={REGION}"), format!("--aws-endpoint-url={url}")].into_iter().chain(switches).collect()
}
