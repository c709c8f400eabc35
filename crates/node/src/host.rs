//! Runs an image's program as a local process. It is given nothing of the user's environment, but nothing confines it.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use plumb_local::Process;
use plumb_xpkg::{Client, Credentials, Platform};

use crate::environment::Variables;
use crate::files;
use crate::port::{Owner, Port};
use crate::program::{ImagePull, Launch, Program};
use crate::volumes::Mount;

/// Begins the name of the folder that holds an image's files. Its digest follows.
pub(crate) const UNPACKED: &str = "image-";
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// An image's files, and how it says that it is started.
pub(crate) struct UnpackedImage {
    root: PathBuf,
    process: plumb_xpkg::Process,
}

impl UnpackedImage {
    /// Pulls and unpacks an image. It asks the registry nothing if this pod has run before.
    pub(crate) async fn obtain(images: &Client, pull: &ImagePull, workload_uid: &str, folder: &Path) -> Result<Self> {
        let mut credentials = Credentials::default();
        for secret in &pull.secrets {
            credentials.add_secret(secret)?;
        }
        let key = format!("{workload_uid} {}", pull.image);
        let digest = match images.recall(&key) {
            Some(digest) => digest,
            None => images.resolve(&pull.image, &credentials).await?,
        };
        let host = Platform::host();
        let image = images.image(&pull.image, &digest, &host, &credentials).await?;
        let built_for = image.platform().to_string();
        ensure!(built_for == host.to_string(), "its image is for {built_for}, and this machine is {host}");
        images.remember(&key, &digest)?;

        let unpacked =
            Self { root: folder.join(format!("{UNPACKED}{}", digest.hex())), process: image.process().clone() };
        if !unpacked.root.exists() {
            files::clear(folder, |name| !name.starts_with(UNPACKED));
            let root = unpacked.root.clone();
            tokio::task::spawn_blocking(move || image.unpack(&root)).await??;
        }
        Ok(unpacked)
    }

    pub(crate) fn start(&self, launch: &Launch<'_>) -> Result<Program> {
        let mut command = self.command(launch)?;
        files::create(&launch.folder.join("home"), files::READABLE)?;
        let process = Process::spawn("the package's program", &mut command, launch.log.clone()).context(
            "this machine cannot run its program, which may need its image's libraries and so a container engine",
        )?;
        let default_port = (launch.workload.port().1, Owner::Process(process.id()));
        let port = Port { offered: launch.port, default_port: Some(default_port) };
        Ok(Program { process, port, description: "as a local process".into() })
    }

    fn command(&self, launch: &Launch<'_>) -> Result<Command> {
        let chosen = launch.workload.container()["workingDir"].as_str();
        let folder = self.inside(&self.root, chosen.unwrap_or(&self.process.working_dir));
        let folder = if folder.is_dir() { folder } else { self.root.clone() };
        let line = match (&launch.command[..], &launch.arguments[..]) {
            ([], []) => [&self.process.entrypoint[..], &self.process.cmd].concat(),
            ([], arguments) => [&self.process.entrypoint, arguments].concat(),
            (command, arguments) => [command, arguments].concat(),
        };
        let (program, arguments) = line.split_first().context("its image holds no program")?;
        let mut command = Command::new(self.locate(program, &folder)?);
        command.current_dir(folder).env_clear().envs(self.variables(launch));
        command.args(arguments.iter().map(|argument| match argument.split_once('=') {
            Some((flag, value)) => format!("{flag}={}", host_path(value, &launch.mounts)),
            None => host_path(argument, &launch.mounts),
        }));
        if launch.workload.is_function {
            command.arg(format!("--address=127.0.0.1:{}", launch.port));
        }
        Ok(command)
    }

    fn variables(&self, launch: &Launch<'_>) -> Variables {
        let mut variables = Variables::new();
        for (name, value) in self.process.env.iter().filter_map(|pair| pair.split_once('=')) {
            let file = self.inside(&self.root, value);
            let is_path = value.starts_with('/') && file.exists();
            variables.insert(name.to_owned(), if is_path { file.display().to_string() } else { value.to_owned() });
        }
        let path: Vec<String> = self.path().map(|folder| folder.display().to_string()).collect();
        let home = launch.folder.join("home").display().to_string();
        variables.extend([("PATH".into(), path.join(":")), ("HOME".into(), home.clone()), ("TMPDIR".into(), home)]);
        variables.extend(launch.variables.iter().map(|(name, value)| (name.clone(), host_path(value, &launch.mounts))));
        variables
    }

    fn path(&self) -> impl Iterator<Item = PathBuf> {
        let path = self.process.env.iter().find_map(|pair| pair.strip_prefix("PATH=")).unwrap_or(DEFAULT_PATH);
        path.split(':').map(|folder| self.inside(&self.root, folder))
    }

    /// Only a binary will do: a script would be run by this machine's interpreter, and not by its image's.
    fn locate(&self, program: &str, folder: &Path) -> Result<PathBuf> {
        let folders: Vec<PathBuf> = if program.contains('/') { vec![folder.to_owned()] } else { self.path().collect() };
        let is_executable =
            |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        let file = folders.iter().map(|folder| self.inside(folder, program)).find(is_executable);
        let file = file.with_context(|| format!("its image has no executable file {program}"))?;
        let mut start = [0; 4];
        let is_binary =
            File::open(&file).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"\x7fELF";
        ensure!(is_binary, "its program {program} is not a Linux binary, so only a container engine can run it");
        Ok(file)
    }

    /// Where a path of the image is. Its links were made to stay inside when it was unpacked.
    fn inside(&self, from: &Path, path: &str) -> PathBuf {
        let mut resolved = from.to_owned();
        for part in Path::new(path).components() {
            match part {
                Component::RootDir => resolved.clone_from(&self.root),
                Component::ParentDir if resolved != self.root => {
                    resolved.pop();
                }
                Component::Normal(name) => resolved.push(name),
                _ => {}
            }
        }
        resolved
    }
}

/// A process cannot be given mounts, so a value that names a path in one is made to name that path on this machine.
fn host_path(value: &str, mounts: &[Mount]) -> String {
    let find_in = |mount: &Mount| {
        let rest = value.strip_prefix(&mount.target).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
        Some((rest.len(), format!("{}{rest}", mount.source.display())))
    };
    mounts.iter().filter_map(find_in).min().map_or_else(|| value.to_owned(), |(_, path)| path)
}

#[cfg(test)]
mod tests;
