//! Names and writes output files, and never replaces one that gridproof did not write.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::MARK;

const LONGEST_STEM: usize = 64;

pub struct File {
    pub name: String,
    pub text: String,
}

/// A safe and distinct piece of a file name for each name, even where case is ignored. None holds a dot.
pub fn stems<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let (mut taken, mut repeats) = (FxHashSet::default(), FxHashMap::<String, usize>::default());
    let stems = names.into_iter().map(|name| {
        let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        let mut plain = words.collect::<Vec<_>>().join("_");
        plain.truncate(LONGEST_STEM);
        let plain = if plain.is_empty() { "unnamed".into() } else { plain };
        if taken.insert(plain.to_lowercase()) {
            return plain;
        }
        let count = repeats.entry(plain.to_lowercase()).or_insert(1);
        *count += 1;
        format!("{plain}-{count}")
    });
    stems.collect()
}

pub struct Folder {
    pub path: PathBuf,
    written: AtomicUsize,
}

impl Folder {
    pub fn create(path: &Path) -> io::Result<Self> {
        fs::create_dir_all(path).map_err(|cause| failure("cannot create the folder", path, cause))?;
        Ok(Folder { path: path.to_owned(), written: AtomicUsize::new(0) })
    }

    pub fn write(&self, files: impl IntoIterator<Item = File>) -> io::Result<Vec<PathBuf>> {
        let write = |file: File| {
            let path = self.path.join(&file.name);
            refuse_a_stranger(&path)?;
            fs::write(&path, &file.text).map_err(|cause| failure("cannot write", &path, cause))?;
            self.written.fetch_add(1, Ordering::Relaxed);
            Ok(path)
        };
        files.into_iter().map(write).collect()
    }

    pub fn written(&self) -> usize {
        self.written.load(Ordering::Relaxed)
    }
}

/// Where an HTML report will go.
pub struct PageFile {
    pub path: PathBuf,
}

impl PageFile {
    /// A path that is not even named as a page is more likely a spec, given after a bare `--html`.
    pub fn reserve(path: &Path) -> io::Result<Self> {
        let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
        if path.is_dir() {
            return Err(failure("cannot write", path, io::ErrorKind::IsADirectory.into()));
        } else if path.is_file() && ending != "html" && ending != "htm" {
            refuse_a_stranger(path)?;
        }
        path.parent().map(Folder::create).transpose()?;
        Ok(PageFile { path: path.to_owned() })
    }

    pub fn write(&self, text: &str) -> io::Result<()> {
        fs::write(&self.path, text).map_err(|cause| failure("cannot write", &self.path, cause))
    }
}

fn refuse_a_stranger(path: &Path) -> io::Result<()> {
    let mut start = Vec::new();
    let ours = path.symlink_metadata().is_err()
        || (path.is_file()
            && fs::File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok()
            && (start.is_empty() || String::from_utf8_lossy(&start).contains(MARK)));
    let cause = || io::Error::new(io::ErrorKind::AlreadyExists, "gridproof did not write it");
    if ours { Ok(()) } else { Err(failure("will not replace", path, cause())) }
}

fn failure(what: &str, path: &Path, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("{what} {}: {cause}", path.display()))
}
