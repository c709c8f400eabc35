//! The folder in which a cluster keeps everything, and its format.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::error::{Error, IoContext, Result};

/// The version of the folder's layout. Raise it with any change that an older plumb would misread.
const FORMAT: u32 = 1;
const FORMAT_FILE: &str = "format";
const LOCK_FILE: &str = "lock";
const PRIVATE: u32 = 0o700;

/// A cluster's data folder, readable only by its user and locked for as long as this value lives.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    lock: File,
}

impl Folder {
    /// Where a cluster lives unless its user chooses.
    pub fn default_path() -> Result<PathBuf> {
        Ok(user_folder("XDG_DATA_HOME", ".local/share")?.join("cluster"))
    }

    /// Opens a cluster's folder, or makes one where there is nothing or an empty folder.
    pub fn open(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).during("resolve", path)?;
        create_private(&path)?;
        // This comes before anything is changed, as the path may be a typo for a folder that matters.
        let is_new = !has_known_format(&path)?;
        fs::set_permissions(&path, Permissions::from_mode(PRIVATE)).during("protect", &path)?;
        let lock = try_lock(&path.join(LOCK_FILE))?.ok_or_else(|| Error::Locked(path.clone()))?;
        if is_new {
            write_private(&path.join(FORMAT_FILE), &format!("{FORMAT}\n"))?;
        }
        create_private(&path.join("logs"))?;
        Ok(Self { path, lock })
    }

    /// The folder's absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The log file of one program.
    pub fn log(&self, name: &str) -> PathBuf {
        self.path.join("logs").join(format!("{name}.log"))
    }

    /// The port that the API server last had.
    pub(crate) fn saved_port(&self) -> Option<u16> {
        fs::read_to_string(self.path.join("port")).ok()?.trim().parse().ok().filter(|port| *port != 0)
    }

    pub(crate) fn save_port(&self, port: u16) -> Result<()> {
        write_private(&self.path.join("port"), &format!("{port}\n"))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Closing is not enough while another thread's new child still holds a copy of the descriptor.
        let _ = self.lock.unlock();
    }
}

/// Whether a folder holds a cluster. It is false for an empty folder, and an error for any other content.
fn has_known_format(folder: &Path) -> Result<bool> {
    let file = folder.join(FORMAT_FILE);
    let foreign = || Error::ForeignFolder(folder.to_owned());
    match fs::read_to_string(&file) {
        Ok(text) => match text.trim().parse().map_err(|_| foreign())? {
            FORMAT => Ok(true),
            0 => Err(foreign()),
            found => Err(Error::NewerFormat { path: folder.to_owned(), found, known: FORMAT }),
        },
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let mut entries = fs::read_dir(folder).during("read", folder)?.flatten();
            if entries.all(|entry| entry.file_name() == LOCK_FILE) { Ok(false) } else { Err(foreign()) }
        }
        Err(error) => Err(error).during("read", &file),
    }
}

/// Plumbline's folder under an XDG base directory.
pub(crate) fn user_folder(variable: &'static str, under_home: &str) -> Result<PathBuf> {
    let chosen = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = chosen.or_else(|| Some(std::env::home_dir()?.join(under_home))).ok_or(Error::NoHome(variable))?;
    Ok(base.join("plumbline"))
}

/// The file, locked until it is closed, unless someone else has it.
pub(crate) fn try_lock(path: &Path) -> Result<Option<File>> {
    let file = File::options().create(true).append(true).open(path).during("open", path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).during("lock", path),
    }
}

pub(crate) fn create_private(folder: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE).create(folder).during("create", folder)
}

/// Makes an empty folder in which to build what is then renamed into place, discarding an interrupted attempt.
pub(crate) fn start_staging(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder).during("remove", folder)?;
    }
    create_private(folder)
}

/// Replaces a file whole or not at all, with mode 0600.
pub(crate) fn write_private(path: &Path, content: &str) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(content.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(io::Error::from)
    };
    write().during("write", path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().permissions().mode() & 0o777
    }

    #[test]
    fn a_new_folder_is_private_versioned_and_remembers_its_port() {
        let temp = tempfile::tempdir().unwrap();
        fs::set_permissions(temp.path(), Permissions::from_mode(0o755)).unwrap();
        Folder::open(temp.path()).unwrap().save_port(21000).unwrap();

        assert_eq!(mode(temp.path()), 0o700);
        assert_eq!(fs::read_to_string(temp.path().join("format")).unwrap(), "1\n");
        assert_eq!(Folder::open(temp.path()).unwrap().saved_port(), Some(21000));
    }

    #[test]
    fn a_folder_has_one_user_at_a_time() {
        let temp = tempfile::tempdir().unwrap();
        let first = Folder::open(temp.path()).unwrap();
        assert!(matches!(Folder::open(temp.path()), Err(Error::Locked(_))));
        drop(first);
        assert!(Folder::open(temp.path()).is_ok());
    }

    #[test]
    fn a_newer_format_is_refused() {
        let temp = tempfile::tempdir().unwrap();
        fs::write(temp.path().join("format"), "2\n").unwrap();
        assert!(matches!(Folder::open(temp.path()), Err(Error::NewerFormat { found: 2, known: 1, .. })));
    }

    #[test]
    fn somebody_elses_folder_is_left_untouched() {
        let temp = tempfile::tempdir().unwrap();
        fs::set_permissions(temp.path(), Permissions::from_mode(0o755)).unwrap();
        fs::write(temp.path().join("thesis.tex"), "").unwrap();

        assert!(matches!(Folder::open(temp.path()), Err(Error::ForeignFolder(_))));
        assert_eq!(mode(temp.path()), 0o755);
        assert_eq!(fs::read_dir(temp.path()).unwrap().count(), 1);
    }
}
