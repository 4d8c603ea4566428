//! Folders that arcspec saves scripts and C in, beside files of the user's.
//!
//! A script has no room for a mark, and a user may have added notes to one. So a manifest in the
//! folder has a checksum of each file that arcspec wrote, and no other file is ever replaced.

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Component, Path, PathBuf};

const MANIFEST: &str = ".arcspec.json";

/// Where the files of earlier checks go.
pub const EARLIER: &str = "earlier";

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    format: u32,
    /// By path within the folder.
    files: BTreeMap<PathBuf, Entry>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Entry {
    /// The subcommand that wrote it.
    command: String,
    crc32: u32,
}

/// A folder, as one subcommand sees it.
pub struct Folder {
    path: PathBuf,
    command: &'static str,
}

impl Folder {
    /// Makes the folder if need be, and checks that it can be written to.
    pub fn open(path: &Path, command: &'static str) -> Result<Self> {
        let folder = Self { path: path.into(), command };
        check_writable(&path.join(MANIFEST))?;
        folder.manifest()?;
        Ok(folder)
    }

    pub fn path_of(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name)
    }

    /// Whether writing this file would lose nothing, if it gets the given `text`.
    pub fn may_write(&self, name: &Path, text: Option<&str>) -> bool {
        let path = self.path_of(name);
        let is_same =
            |old: Vec<u8>| old.is_empty() || text.is_some_and(|text| old == text.as_bytes());
        path.symlink_metadata().is_err()
            || self.is_ours(name)
            || path.is_file() && fs::read(path).is_ok_and(is_same)
    }

    pub fn require_may_write(&self, name: &Path, text: Option<&str>) -> Result<()> {
        match self.may_write(name, text) {
            true => Ok(()),
            false => bail!(
                "{} is not a file that arcspec wrote, or it has been changed; move it or choose another name",
                self.path_of(name).display()
            ),
        }
    }

    pub fn write(&self, name: &Path, text: &str) -> Result<()> {
        self.require_may_write(name, Some(text))?;
        replace(&self.path_of(name), text)?;
        // It is current again.
        _ = fs::remove_file(self.retired(name, text.as_bytes()));
        _ = fs::remove_dir(self.path_of(EARLIER));
        self.update(|files| _ = files.insert(name.into(), self.entry(text.as_bytes())))
    }

    /// Deletes a file, if it is still as this subcommand wrote it.
    pub fn remove(&self, name: &Path) -> Result<()> {
        if self.is_ours(name) {
            let path = self.path_of(name);
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        self.update(|files| _ = files.remove(name))
    }

    /// Moves what this subcommand wrote earlier to [`EARLIER`], where it does not look current. A
    /// script and its C file both stay if the user has changed either.
    pub fn retire_all(&self) -> Result<()> {
        let names = Vec::from_iter(self.manifest()?.files.into_keys());
        let is_changed = |name: &PathBuf| self.path_of(name).exists() && !self.is_ours(name);
        let changed = Vec::from_iter(
            names.iter().filter(|it| is_changed(it)).map(|it| it.with_extension("")),
        );
        for name in
            names.iter().filter(|it| self.is_ours(it) && !changed.contains(&it.with_extension("")))
        {
            let path = self.path_of(name);
            let retire = || {
                fs::create_dir_all(self.path_of(EARLIER))?;
                fs::rename(&path, self.retired(name, &fs::read(&path)?))
            };
            retire().with_context(|| format!("cannot move {} aside", path.display()))?;
            self.update(|files| _ = files.remove(name))?;
        }
        Ok(())
    }

    /// The checksum keeps one earlier file from replacing another of the same name.
    fn retired(&self, name: &Path, contents: &[u8]) -> PathBuf {
        let (stem, extension) =
            (name.file_stem().unwrap_or_default(), name.extension().unwrap_or_default());
        let crc32 = crc32fast::hash(contents);
        self.path_of(EARLIER).join(format!(
            "{}.{crc32:08x}.{}",
            stem.display(),
            extension.display()
        ))
    }

    fn is_ours(&self, name: &Path) -> bool {
        let is_inside = name.components().all(|part| matches!(part, Component::Normal(_)));
        let recorded = self.manifest().ok().and_then(|mut manifest| manifest.files.remove(name));
        is_inside
            && recorded.is_some_and(|it| {
                fs::read(self.path_of(name)).is_ok_and(|now| it == self.entry(&now))
            })
    }

    fn entry(&self, contents: &[u8]) -> Entry {
        Entry { command: self.command.into(), crc32: crc32fast::hash(contents) }
    }

    fn manifest(&self) -> Result<Manifest> {
        let path = self.path_of(MANIFEST);
        let read = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Manifest::default()),
            read => read.map_err(anyhow::Error::from),
        };
        let manifest = read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        manifest.with_context(|| format!("cannot read {}", path.display()))
    }

    fn update(&self, change: impl FnOnce(&mut BTreeMap<PathBuf, Entry>)) -> Result<()> {
        let mut manifest = Manifest { format: 1, ..self.manifest()? };
        change(&mut manifest.files);
        replace(&self.path_of(MANIFEST), &(serde_json::to_string_pretty(&manifest)? + "\n"))
    }
}

/// A new file in the folder of `path`, which is made if need be.
fn draft_beside(path: &Path) -> std::io::Result<tempfile::NamedTempFile> {
    use std::os::unix::fs::PermissionsExt;
    let folder = Path::new(".").join(path.parent().unwrap_or(path));
    fs::create_dir_all(&folder)?;
    // As for any new file, the user's umask takes some of these away.
    tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)
}

fn check_writable(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    draft_beside(path).map(drop).with_context(|| format!("cannot write in {}", folder.display()))
}

/// Writes a file in one step, so that no reader and no interruption sees half of it.
pub fn replace(path: &Path, contents: &str) -> Result<()> {
    let write = || {
        let path = path.canonicalize().unwrap_or(path.into());
        let mut draft = draft_beside(&path)?;
        draft.write_all(contents.as_bytes())?;
        draft.persist(path).map(drop).map_err(|error| error.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
