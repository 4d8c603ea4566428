#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each test touches only memory that it mapped"
)]

use super::*;
use crate::tests::finishes_in_child;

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
    // In a child, no other thread maps anything meanwhile.
    assert!(finishes_in_child(|| unsafe {
        mapped();
        for size in [64 << 10, 256 << 10, 64 << 10, 1 << 20, 2 << 20] {
            // An odd neighbour makes the system's next choice of address unaligned.
            let kind = libc::MAP_PRIVATE | libc::MAP_ANON;
            libc::mmap(std::ptr::null_mut(), 2 * size + 1, 0, kind, -1, 0);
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
fn a_command_that_membarrier_refuses_is_a_failure() {
    assert!(!membarrier(1 << 30));
}

#[test]
fn each_thread_has_its_own_name() {
    assert_ne!(crate::tests::on_new_thread(thread_id), thread_id());
}
