//! Huge pages make large work up to a sixth faster. But each is zeroed when it is first touched, and a virtual machine
//! that has been idle takes 5 ms over one, so a small scan is several times as fast without them.

use std::sync::atomic::{AtomicBool, Ordering};

use icegauge_scan::budget::allocated;
use icegauge_scan::split::{Slice, Split};

const MANY_ROWS: u64 = 1 << 19;
const MUCH_MEMORY: u64 = 24 << 20;

static IS_DEFERRED: AtomicBool = AtomicBool::new(false);

/// The process gets no huge pages until it reads many rows, or has taken much memory for a few.
pub fn defer_huge_pages() {
    IS_DEFERRED.store(!disable(true), Ordering::Relaxed);
}

pub(crate) fn allow_for(slice: &Slice) {
    allow_if(|| slice.splits.iter().map(Split::rows).fold(0, u64::saturating_add) >= MANY_ROWS);
}

pub(crate) fn allow_once_grown() {
    allow_if(|| allocated() >= MUCH_MEMORY);
}

fn allow_if(is_large: impl FnOnce() -> bool) {
    if IS_DEFERRED.load(Ordering::Relaxed) && is_large() {
        IS_DEFERRED.store(false, Ordering::Relaxed);
        disable(false);
    }
}

/// Gives whether they were disabled before.
#[cfg(target_os = "linux")]
fn disable(is_disabled: bool) -> bool {
    use std::ffi::{c_int, c_ulong};

    const PR_SET_THP_DISABLE: c_int = 41;
    const PR_GET_THP_DISABLE: c_int = 42;
    const UNUSED: c_ulong = 0;
    unsafe extern "C" {
        fn prctl(operation: c_int, ...) -> c_int;
    }
    // SAFETY: These two operations take only numbers, and touch no memory of the process.
    unsafe {
        let was_disabled = prctl(PR_GET_THP_DISABLE, UNUSED, UNUSED, UNUSED, UNUSED) != 0;
        prctl(PR_SET_THP_DISABLE, c_ulong::from(is_disabled), UNUSED, UNUSED, UNUSED);
        was_disabled
    }
}

#[cfg(not(target_os = "linux"))]
fn disable(_: bool) -> bool {
    true
}
