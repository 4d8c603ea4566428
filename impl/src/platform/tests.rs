#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each test touches only memory that it mapped"
)]

use super::*;
use crate::tests::{finishes_in_child, turn};

/// The bytes that the process has mapped.
fn mapped() -> usize {
    let size = |line: &str| {
        let mut ends = line.split(['-', ' ']);
        let mut end = || usize::from_str_radix(ends.next().unwrap(), 16).unwrap();
        end().abs_diff(end())
    };
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    maps.lines().map(size).sum()
}

#[test]
fn a_mapping_is_aligned_and_takes_exactly_its_size_until_it_is_unmapped() {
    let _turn = turn();
    // In a child, no other thread maps anything meanwhile.
    assert!(finishes_in_child(|| unsafe {
        mapped();
        let sizes = [64 << 10, 256 << 10, 64 << 10, 1 << 20, 2 << 20].repeat(4);
        for (&size, pages) in sizes.iter().zip(1..) {
            // Odd neighbours leave the system's next choice of address unaligned, each differently.
            let kind = libc::MAP_PRIVATE | libc::MAP_ANON;
            libc::mmap(std::ptr::null_mut(), 2 * size + pages * 4096, 0, kind, -1, 0);
            let (before, start) = (mapped(), map(size));
            assert_eq!((start.addr() % size, mapped() - before), (0, size));
            start.write(1);
            start.add(size - 1).write(1);
            unmap(start, size);
            assert_eq!(mapped(), before);
        }
    }));
}

#[test]
fn a_key_that_is_dropped_is_given_back() {
    let _turn = turn();
    extern "C" fn ignore(_: *mut c_void) {}
    // A process has 1,024.
    assert!(finishes_in_child(|| (0..2000).for_each(|_| drop(ExitKey::new(ignore)))));
}

#[test]
fn each_thread_has_its_own_name() {
    assert_ne!(crate::tests::on_new_thread(thread_id), thread_id());
}

/// qemu's user mode, which runs the other targets' tests, drops advice.
#[cfg(target_arch = "x86_64")]
mod on_a_real_kernel {
    use super::*;

    #[test]
    fn discarded_memory_reads_as_zeros() {
        let start = map(64 << 10);
        unsafe {
            start.write(1);
            discard(start, 64 << 10);
            assert_eq!(start.read(), 0);
            unmap(start, 64 << 10);
        }
    }

    #[test]
    fn huge_pages_are_asked_for_if_the_kernel_has_them() {
        let _turn = turn();
        let advised = || {
            let details = std::fs::read_to_string("/proc/self/smaps").unwrap();
            details.split_whitespace().filter(|&flag| flag == "hg").count()
        };
        let offered = std::fs::exists("/sys/kernel/mm/transparent_hugepage").unwrap();
        assert!(finishes_in_child(|| {
            // The middle of a mapping cannot merge with an advised neighbour.
            let (before, middle) = (advised(), map(8 << 20).wrapping_add(2 << 20));
            prefer_huge_pages(middle, 2 << 20);
            assert_eq!(advised() - before, usize::from(offered));
        }));
    }
}
