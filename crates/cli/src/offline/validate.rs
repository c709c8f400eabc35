//! `plumb validate`.

use std::io::stdout;
use std::path::PathBuf;
use std::process::ExitCode;

use plumb_offline::validate::{BuiltinProvider, Network, Options, Packages, validate};
use plumb_xpkg::Credentials;

use super::{
    FunctionArgs, exit_code, format_diagnostics, input_path, installed_schemas, interruptible, print, print_stderr,
};
use crate::builtins::PROVIDER_KUBERNETES;
use crate::output::sanitize_error;
use crate::xpkg::RegistryArgs;

const EXAMPLES: &str = "Examples:
  plumb validate apis/ crds/                  The XRDs and CRDs supply the schemas
  plumb validate apis/ providers.yaml         So do the packages that the files name
  plumb validate apis/ --against installed/   Also find edits that break stored objects";

const BUILTIN_PROVIDER: BuiltinProvider =
    BuiltinProvider { baseline: PROVIDER_KUBERNETES.baseline, serves: |provider| PROVIDER_KUBERNETES.serves(provider) };

/// The arguments of `plumb validate`.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Manifests, folders of them, .xpkg files, or -. The XRDs, CRDs and packages among them supply the schemas
    #[arg(value_name = "PATH", default_value = ".", value_parser = input_path)]
    paths: Vec<PathBuf>,

    /// The XRDs as they are installed, and any stored composites: finds the edits that break stored objects
    #[arg(long, value_name = "PATH", value_parser = input_path)]
    against: Vec<PathBuf>,

    /// OpenAPI v3 documents with further schemas, from `kubectl get --raw /openapi/v3/apis/GROUP/VERSION`
    #[arg(short, long, value_name = "PATH")]
    schemas: Vec<PathBuf>,

    /// Fail if the schema of some kind is not known
    #[arg(long)]
    error_on_missing_schemas: bool,

    /// Also call functions that are not built in, to check what they make
    #[arg(long)]
    run_functions: bool,

    /// How to print the findings
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,

    #[command(flatten)]
    function_args: FunctionArgs,

    #[command(flatten)]
    package_args: PackageArgs,
}

/// How packages are got.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Packages")]
struct PackageArgs {
    /// Where packages are kept [default: ~/.cache/plumbline/xpkg]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,

    /// Empty the cache first
    #[arg(long)]
    clean_cache: bool,

    /// Ask again what each tag and range of versions means
    #[arg(long, conflicts_with = "offline")]
    update_cache: bool,

    /// Ask no registry, and use only the packages in the cache
    #[arg(long, env = "PLUMB_OFFLINE", value_parser = clap::builder::FalseyValueParser::new())]
    offline: bool,

    /// Crossplane's flag. Its kinds are built in
    #[arg(long = "crossplane-image", hide = true)]
    _crossplane_image: Option<String>,

    /// Crossplane's flag. Successes are never listed
    #[arg(long = "skip-success-results", hide = true)]
    _skip_success_results: bool,

    #[command(flatten)]
    registry: RegistryArgs,
}

impl PackageArgs {
    fn packages(self) -> anyhow::Result<Packages> {
        let client = self.registry.client(self.cache_dir)?;
        if self.clean_cache {
            client.clear_cache()?;
        }
        let network = match (self.offline, self.update_cache) {
            (true, _) => Network::Never,
            (_, true) => Network::Always,
            _ => Network::IfMissing,
        };
        Ok(Packages { client, credentials: Credentials::docker(), network, builtin_provider: BUILTIN_PROVIDER })
    }
}

/// Crossplane's CLI takes several paths in one argument.
fn split_at_commas(path: PathBuf) -> Vec<PathBuf> {
    match path.to_str().filter(|text| text.contains(',') && !path.exists()) {
        Some(text) => text.split(',').flat_map(input_path).collect(),
        None => vec![path],
    }
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub(crate) async fn run(args: Args) -> ExitCode {
    let Args { paths, against, schemas, error_on_missing_schemas, run_functions, output, function_args, package_args } =
        args;
    let packages = match package_args.packages() {
        Ok(packages) => Some(packages),
        Err(error) => {
            print_stderr(&format!("error: {}\n", sanitize_error(error)));
            return ExitCode::FAILURE;
        }
    };
    let paths = paths.into_iter().flat_map(split_at_commas).collect();
    let functions = function_args.functions().frozen();
    let functions = if run_functions { functions } else { functions.builtins_only() };
    let options = Options { paths, against, schemas, require_schemas: error_on_missing_schemas, packages };
    interruptible(async {
        let findings = validate(&options, installed_schemas(), &functions).await;
        let text = match output {
            Format::Text => format!("{}{}\n", format_diagnostics(&findings.diagnostics, &stdout()), findings.summary()),
            Format::Json => format!("{:#}\n", findings.to_json()),
        };
        exit_code(print(&text) && findings.is_valid())
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use plumb_offline::Functions;
    use serde_json::{Value, json};

    use super::*;

    const REPOSITORY: &str = "registry.invalid/crossplane-contrib/provider-kubernetes";

    /// Whether validating a manifest looks for a package. The cache is empty, and no registry is asked.
    async fn needs_a_package(manifest: Value) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("manifest.yaml");
        std::fs::write(&file, manifest.to_string()).unwrap();
        let packages = Packages {
            client: plumb_xpkg::Client::new(plumb_xpkg::Options::new(folder.path().join("cache"))).unwrap(),
            credentials: Credentials::default(),
            network: Network::Never,
            builtin_provider: BUILTIN_PROVIDER,
        };
        let options = Options { paths: vec![file], packages: Some(packages), ..Options::default() };
        let functions = Functions::new(Duration::MAX, None).builtins_only();
        let findings = validate(&options, installed_schemas(), &functions).await;
        assert!(findings.is_valid(), "{:?}", findings.diagnostics);
        findings.diagnostics.iter().any(|diagnostic| diagnostic.message.ends_with("is not in the cache"))
    }

    #[tokio::test]
    async fn a_provider_that_the_built_in_does_not_serve_has_the_schemas_of_its_package() {
        for (tag, annotations, expected) in [
            ("v1.2.1", json!({}), false),
            ("v0.18.0", json!({}), false),
            ("v1.5.0", json!({}), true),
            ("v1.5.0", json!({"plumbline.dev/runtime": "builtin"}), false),
            ("v1.2.1", json!({"plumbline.dev/runtime": "package"}), true),
        ] {
            let provider = json!({
                "apiVersion": "pkg.crossplane.io/v1",
                "kind": "Provider",
                "metadata": {"name": "kubernetes", "annotations": annotations},
                "spec": {"package": format!("{REPOSITORY}:{tag}")},
            });
            assert_eq!(needs_a_package(provider).await, expected, "{tag} {annotations}");
        }
    }

    #[tokio::test]
    async fn a_dependency_is_pulled_only_if_its_range_is_beyond_the_built_in() {
        for (range, expected) in
            [(">=v0.1.0", false), ("v0.15.0", false), ("~0.15", false), ("<1", false), (">=v1.5.0", true), ("^2", true)]
        {
            let configuration = json!({
                "apiVersion": "meta.pkg.crossplane.io/v1",
                "kind": "Configuration",
                "metadata": {"name": "platform"},
                "spec": {"dependsOn": [{"provider": REPOSITORY, "version": range}]},
            });
            assert_eq!(needs_a_package(configuration).await, expected, "{range}");
        }
    }
}
