//! What we ask of Linux's scheduler. Elsewhere, or if it refuses, threads are scheduled as usual.
//!
//! A thread that wakes on a busy core may wait for the kernel's next tick, which is up to 10 ms away.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// Since Linux 6.12, a thread with a shorter time slice than the running one interrupts it as soon as it wakes.
const SHORT_SLICE: Duration = Duration::from_micros(200);
const LONG_SLICE: Duration = Duration::from_millis(100);
const LOW_PRIORITY: i32 = 10;
/// On a core that it shares with a busy thread of the usual priority, such a thread gets a quarter.
const BACKGROUND_PRIORITY: i32 = 5;

/// For the threads that answer requests: this one, and those that it starts.
pub fn take_short_turns() {
    reschedule(SHORT_SLICE, i32::MIN);
}

/// For a thread that runs a long computation. It cannot be undone.
pub(crate) fn give_way() {
    reschedule(LONG_SLICE, LOW_PRIORITY);
}

/// For a thread that runs controllers. It cannot be undone.
pub(crate) fn stand_back() {
    reschedule(LONG_SLICE, BACKGROUND_PRIORITY);
}

/// Lets a waiting thread run, if this one has used up its slice. Reading a thread's clock has the kernel check that.
/// `sched_yield` would give up this thread's fair share as well.
pub(crate) fn offer_core() {
    thread_local!(static OFFERED: Cell<Instant> = Cell::new(Instant::now()));
    // It is a system call, and most steps are far shorter than a slice.
    let now = Instant::now();
    if now - OFFERED.get() >= SHORT_SLICE / 2 {
        OFFERED.set(now);
        let _ = clock_gettime(ClockId::ThreadCPUTime);
    }
}

#[cfg(not(target_os = "linux"))]
fn reschedule(_slice: Duration, _least_nice: i32) {}

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "no safe crate of ours has these calls")]
fn reschedule(slice: Duration, least_nice: i32) {
    // SAFETY: zeroes are a valid `sched_attr`, and the kernel writes no more of it than the size that it is given.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size_of_val(&attributes), 0) == 0 {
            attributes.sched_nice = attributes.sched_nice.max(least_nice);
            attributes.sched_runtime = slice.as_nanos() as u64;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
