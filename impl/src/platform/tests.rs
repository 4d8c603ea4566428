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
fn a_command_that_membarrier_refuses_is_a_failure() {
    assert!(!membarrier(1 << 30));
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

/// qemu's user mode, which runs the other targets' tests, has no seccomp and drops advice.
#[cfg(target_arch = "x86_64")]
mod on_a_real_kernel {
    use super::*;
    use crate::bias;
    use crate::tests::{aborts_in_child, on_new_thread};

    /// Has the system refuse this thread, and those that it starts, one command of `membarrier`.
    fn refuse(command: c_int) {
        use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET};
        let step = |code, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
        let first_argument = std::mem::offset_of!(libc::seccomp_data, args);
        let mut steps = [
            step(BPF_LD | BPF_ABS, 0, 0),
            step(BPF_JMP | BPF_JEQ, libc::SYS_membarrier as u32, 3),
            step(BPF_LD | BPF_ABS, first_argument as u32, 0),
            step(BPF_JMP | BPF_JEQ, command as u32, 1),
            step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
            step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        ];
        let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        let mode = libc::SECCOMP_MODE_FILTER;
        unsafe {
            assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
            assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, mode, &program), 0);
        }
    }

    fn claim(stripe: usize) -> bool {
        drop(bias::visit([stripe]));
        bias::take_stripe(stripe);
        bias::visit([stripe]).exclusive
    }

    #[test]
    fn once_the_fence_is_refused_no_stripe_is_biased_and_only_its_owner_can_give_one_up() {
        let _turn = turn();
        let revoke = || bias::registry().revoke(1);
        assert!(finishes_in_child(|| {
            assert!(claim(1));
            refuse(PRIVATE_EXPEDITED);
            assert!(!claim(2) && !has_heavy_fence() && !heavy_fence());
            assert!(revoke());
        }));
        assert!(aborts_in_child(|| {
            assert!(claim(1));
            refuse(PRIVATE_EXPEDITED);
            on_new_thread(revoke);
        }));
    }

    #[test]
    fn a_process_that_has_registered_need_not_register_again() {
        let _turn = turn();
        assert!(finishes_in_child(|| {
            assert!(heavy_fence());
            refuse(REGISTER_PRIVATE_EXPEDITED);
            assert!(heavy_fence() && has_heavy_fence());
        }));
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
