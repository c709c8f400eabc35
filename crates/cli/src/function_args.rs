//! The flags of the commands that call a cluster's functions from outside it.

use std::path::PathBuf;
use std::time::Duration;

use plumb_preview::FunctionOptions;

#[derive(Debug, clap::Args)]
pub(crate) struct FunctionArgs {
    /// Where you run a Function yourself, without TLS; may be repeated
    #[arg(long = "endpoint", value_name = "FUNCTION=HOST:PORT", value_parser = endpoint, help_heading = "Functions")]
    endpoints: Vec<(String, String)>,

    /// The folder with tls.crt, tls.key and ca.crt [default: the Secret crossplane-tls-client]
    #[arg(long, value_name = "DIR", help_heading = "Functions")]
    tls_client_certs_dir: Option<PathBuf>,

    /// How long one call may take
    #[arg(long, default_value = "2m", value_parser = plumb_api::parse_duration, help_heading = "Functions")]
    function_timeout: Duration,
}

impl FunctionArgs {
    pub(crate) fn function_options(self) -> FunctionOptions {
        let endpoints = self.endpoints.into_iter().collect();
        FunctionOptions { endpoints, certificates: self.tls_client_certs_dir, deadline: self.function_timeout }
    }
}

fn endpoint(text: &str) -> Result<(String, String), &'static str> {
    let (function, target) = text.split_once('=').ok_or("it must be FUNCTION=HOST:PORT")?;
    Ok((function.to_owned(), target.to_owned()))
}
