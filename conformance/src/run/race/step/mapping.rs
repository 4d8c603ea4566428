//! Memory for a stepped thread's stack, and for code.

use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, mprotect, munmap};
use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::ptr::NonNull;

const GUARD: usize = 64 << 10;

pub struct Mapping {
    start: NonNull<c_void>,
    size: usize,
}

impl Mapping {
    fn new(size: usize, access: ProtFlags) -> nix::Result<Self> {
        let length = NonZeroUsize::new(size).ok_or(nix::Error::EINVAL)?;
        let access = access | ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: a new mapping aliases nothing.
        let start = unsafe { mmap_anonymous(None, length, access, MapFlags::MAP_PRIVATE) }?;
        Ok(Self { start, size })
    }

    pub fn code(size: usize) -> nix::Result<Self> {
        Self::new(size, ProtFlags::PROT_EXEC)
    }

    /// A thread that overflows it crashes, as on a real one.
    pub fn stack(size: usize) -> nix::Result<Self> {
        let stack = Self::new(size + GUARD, ProtFlags::empty())?;
        // SAFETY: these are the first pages of a mapping that nothing uses yet.
        unsafe { mprotect(stack.start, GUARD, ProtFlags::PROT_NONE) }.map(|()| stack)
    }

    #[inline]
    pub fn addresses(&self) -> Range<usize> {
        let start = self.start.as_ptr().expose_provenance();
        start..start + self.size
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: `new` mapped it, and its owner has no more use for what is in it.
        _ = unsafe { munmap(self.start, self.size) };
    }
}
