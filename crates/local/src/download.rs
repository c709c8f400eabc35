//! Fetches one conda package, checks it, and takes its programs out.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sha2::{Digest, Sha256};

use crate::error::{Error, IoContext, Result};

const MAX_BYTES: u64 = 512 << 20;
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const ATTEMPTS: usize = 3;

/// A package of conda-forge, for Linux on x86-64.
pub struct Package {
    /// The name of its archive.
    pub file: &'static str,
    /// The archive's checksum.
    pub sha256: &'static str,
    /// What to keep of its `bin` folder.
    pub programs: &'static [&'static str],
}

/// Puts the package's programs into `folder`. Nothing is unpacked before its checksum has matched.
pub(crate) async fn install(base_url: &str, package: &Package, folder: &Path) -> Result<()> {
    let url = format!("{base_url}{}", package.file);
    let scratch = tempfile::tempdir_in(folder).during("write in", folder)?;
    let archive = scratch.path().join(package.file);
    let unpacked = scratch.path().join("unpacked");
    let progress = progress_bar(package.file);

    let mut fetched = fetch(&url, &archive, &progress).await;
    for _ in 1..ATTEMPTS {
        if matches!(fetched, Err(Error::Download { .. })) {
            fetched = fetch(&url, &archive, &progress).await;
        }
    }
    let found = fetched?;
    if found != package.sha256 {
        return Err(Error::Checksum { url, expected: package.sha256.to_owned(), found });
    }

    progress.set_prefix("Unpacking");
    let programs = unpacked.join("bin");
    let extract = move || rattler_package_streaming::fs::extract(&archive, &unpacked).map_err(|e| root_cause(&e));
    let extracted = tokio::task::spawn_blocking(extract).await.unwrap_or_else(|error| Err(error.to_string()));
    extracted.map_err(|cause| Error::Unpack { file: package.file, cause })?;
    for name in package.programs {
        let program = programs.join(name);
        fs::rename(&program, folder.join(name)).during("move", &program)?;
    }
    Ok(())
}

/// Saves `url` as `path`, and returns its SHA-256.
async fn fetch(url: &str, path: &Path, progress: &ProgressBar) -> Result<String> {
    let failed = |cause: String| Error::Download { url: url.to_owned(), cause };
    let client = reqwest::Client::builder().connect_timeout(IDLE_TIMEOUT).read_timeout(IDLE_TIMEOUT).build()?;
    let sent = client.get(url).send().await.and_then(reqwest::Response::error_for_status);
    let mut response = sent.map_err(|error| failed(root_cause(&error.without_url())))?;
    progress.reset();
    progress.set_length(response.content_length().unwrap_or_default());

    let mut file = File::create(path).during("create", path)?;
    let mut digest = Sha256::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| failed(root_cause(&error)))? {
        progress.inc(chunk.len() as u64);
        if progress.position() > MAX_BYTES {
            return Err(failed(format!("it is larger than {} MiB", MAX_BYTES >> 20)));
        }
        digest.update(&chunk);
        file.write_all(&chunk).during("write", path)?;
    }
    Ok(hex::encode(digest.finalize()))
}

fn progress_bar(file: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {msg} {wide_bar} {bytes}/{total_bytes}");
    let bar = ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    if bar.is_hidden() {
        eprintln!("Downloading {file}");
    }
    bar.with_prefix("Downloading").with_message(file).with_finish(ProgressFinish::AndClear)
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;

    use super::*;

    /// Answers one request with each of the replies, and returns its base URL.
    fn serve(replies: &'static [&'static str]) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for (reply, stream) in replies.iter().zip(listener.incoming().flatten()) {
                BufReader::new(&stream).lines().map_while(std::io::Result::ok).find(String::is_empty);
                (&stream).write_all(reply.as_bytes()).unwrap();
            }
        });
        url
    }

    const PACKAGE: Package = Package { file: "tool-1-0.conda", sha256: "00", programs: &["tool"] };
    const MISSING: &str = "HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n";

    #[tokio::test]
    async fn a_broken_transfer_is_retried_and_a_wrong_checksum_leaves_nothing() {
        let temp = tempfile::tempdir().unwrap();
        let url = serve(&[
            "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\ncut",
            "HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\nabc",
        ]);
        let refusal = install(&url, &PACKAGE, temp.path()).await.unwrap_err();

        assert!(matches!(&refusal, Error::Checksum { found, .. } if found.starts_with("ba7816bf")), "{refusal}");
        assert_eq!(fs::read_dir(temp.path()).unwrap().count(), 0);
    }

    #[tokio::test]
    async fn a_failed_download_names_the_way_around_it() {
        let temp = tempfile::tempdir().unwrap();
        let message = install(&serve(&[MISSING; ATTEMPTS]), &PACKAGE, temp.path()).await.unwrap_err().to_string();
        assert!(message.contains("404") && message.contains("PLUMB_K8S_BIN"), "{message}");
    }
}
