//! Loading a shared library, and saying why one cannot be loaded.

use elf::ElfStream;
use elf::endian::AnyEndian;
use elf::file::{Class, FileHeader};
use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};
use std::collections::HashMap;
use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

/// Why a file cannot be checked.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The file is missing or cannot be read.
    #[error("cannot read {0}: {1}")]
    Unreadable(PathBuf, io::Error),
    /// The file is something other than a shared library.
    #[error("{0} is not a shared library: {1}")]
    NotALibrary(PathBuf, &'static str),
    /// The library is for another processor.
    #[error("{path} has the wrong architecture: it is built for {found}, and arcspec for {host}")]
    WrongArchitecture {
        /// The library.
        path: PathBuf,
        /// Its architecture.
        found: String,
        /// This program's.
        host: String,
    },
    /// The system's loader refused it, perhaps for want of a library that it needs.
    #[error("cannot load {0}: {1}")]
    Refused(PathBuf, String),
    /// It does not export `objc_release`.
    #[error("{0} has no ARC entry points: it does not export objc_release")]
    NoEntryPoints(PathBuf),
    /// There is no way to make an object.
    #[error(
        "{0} exports objc_release but not arc_port_new, and is neither libobjc2 nor ObjFW; \
         add the constructor that arc_port.h describes"
    )]
    NoConstructor(PathBuf),
    /// It is a known Objective-C runtime, but the adapter's classes cannot be made in it.
    #[error("cannot adapt {0}: {1}")]
    Unadaptable(PathBuf, String),
    /// The index is past the end of [`Family::modes`](super::Family::modes).
    #[error("{0} has no mode {1}")]
    NoSuchMode(PathBuf, usize),
}

/// The exports of a loaded library and of those that it needs.
pub(super) struct Symbols {
    /// Never closed: a runtime leaves thread-exit handlers behind that point into its code.
    library: ManuallyDrop<Library>,
    /// What the adapter gives in place of symbols that the library lacks.
    supplied: HashMap<&'static str, *const c_void>,
    pub path: PathBuf,
}

impl Symbols {
    pub fn load(path: &Path) -> Result<Self, OpenError> {
        inspect(path)?;
        // Given a bare name, the loader would search the system's folders instead of this one.
        let file = Path::new(".").join(path);
        // SAFETY: running the library's initialisers is what the user asked for. Binding is lazy
        // because old runtimes name functions that only their Foundation defines.
        let library = unsafe { Library::open(Some(&file), RTLD_LAZY | RTLD_LOCAL) }
            .map_err(|error| OpenError::Refused(path.into(), error.to_string()))?;
        Ok(Self {
            library: ManuallyDrop::new(library),
            supplied: HashMap::new(),
            path: path.into(),
        })
    }

    pub fn supply(&mut self, name: &'static str, address: *const c_void) {
        self.supplied.insert(name, address);
    }

    /// Null if there is no such symbol.
    pub fn address(&self, name: &str) -> *const c_void {
        // SAFETY: any symbol's address is a pointer, and by L1 it stays valid.
        let exported = || unsafe { self.library.get(name.as_bytes()) }.ok().map(|symbol| *symbol);
        self.supplied.get(name).copied().or_else(exported).unwrap_or(std::ptr::null())
    }

    /// Whether the library's own file needs this symbol, and does not merely look for it.
    pub fn imports(&self, name: &str) -> bool {
        let search = || {
            let mut file =
                ElfStream::<AnyEndian, _>::open_stream(File::open(&self.path).ok()?).ok()?;
            let (symbols, names) = file.dynamic_symbol_table().ok()??;
            let mut needed = symbols.iter().filter(|it| it.st_bind() != elf::abi::STB_WEAK);
            Some(needed.any(|it| names.get(it.st_name as usize).is_ok_and(|it| it == name)))
        };
        search() == Some(true)
    }

    pub fn has(&self, name: &str) -> bool {
        !self.address(name).is_null()
    }

    /// # Safety
    ///
    /// `T` is the symbol's type as a function pointer, or a pointer to its type.
    pub unsafe fn get<T: Copy>(&self, name: &str) -> Option<T> {
        let address = self.address(name);
        // SAFETY: the caller vouches for the type, and by L1 the address stays valid.
        (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
    }

    pub fn unadaptable(&self, reason: impl Into<String>) -> OpenError {
        OpenError::Unadaptable(self.path.clone(), reason.into())
    }
}

/// An optional symbol that is only used when its feature is listed.
#[inline]
#[track_caller]
pub(super) fn present<T>(symbol: Option<T>) -> T {
    symbol.expect("the suite uses only the features that a library lists")
}

/// Finds the mistakes that the loader describes badly: it says "No such file" of a library for
/// another processor, and crashes on one that is cut short.
fn inspect(path: &Path) -> Result<(), OpenError> {
    let unreadable = |error| OpenError::Unreadable(path.into(), error);
    let not_a_library = |reason| OpenError::NotALibrary(path.into(), reason);
    if !path.metadata().map_err(unreadable)?.is_file() {
        return Err(not_a_library("it is not a regular file"));
    }
    let file = File::open(path).map_err(unreadable)?;
    let this_program = std::env::current_exe().and_then(File::open);
    let Some(host) = this_program.ok().and_then(header) else {
        return Ok(()); // This system does not use ELF, so its loader has the last word.
    };
    let found = header(file).ok_or_else(|| not_a_library("it is not a complete ELF file"))?;
    let (found_for, host) = (architecture(&found), architecture(&host));
    if found_for != host {
        return Err(OpenError::WrongArchitecture { path: path.into(), found: found_for, host });
    }
    if found.e_type != elf::abi::ET_DYN {
        return Err(not_a_library("it was not linked with -shared"));
    }
    Ok(())
}

fn header(file: File) -> Option<FileHeader<AnyEndian>> {
    Some(ElfStream::open_stream(file).ok()?.ehdr)
}

fn architecture(header: &FileHeader<AnyEndian>) -> String {
    let bits = if header.class == Class::ELF64 { 64 } else { 32 };
    match elf::to_str::e_machine_to_str(header.e_machine) {
        Some(name) => format!("{bits}-bit {}", name.trim_start_matches("EM_").to_lowercase()),
        None => format!("{bits}-bit machine {}", header.e_machine),
    }
}
