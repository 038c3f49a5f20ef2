//! Huge pages make large work up to a sixth faster. But each is zeroed when it is first touched, and a virtual machine
//! that has been idle takes 5 ms over one, so a small scan is several times as fast without them.

use std::sync::atomic::{AtomicBool, Ordering};

use icegauge_scan::split::{Slice, Split};

const LARGE_ROWS: u64 = 1 << 19;
const LARGE_BYTES: u64 = 16 << 20;

static IS_DEFERRED: AtomicBool = AtomicBool::new(false);

/// The process gets no huge pages until it reads a large slice.
pub fn defer_huge_pages() {
    IS_DEFERRED.store(!disable(true), Ordering::Relaxed);
}

pub(crate) fn expect(slice: &Slice) {
    let sum = |figure: fn(&Split) -> u64| slice.splits.iter().map(figure).fold(0, u64::saturating_add);
    if IS_DEFERRED.load(Ordering::Relaxed) && (sum(Split::rows) >= LARGE_ROWS || sum(Split::bytes) >= LARGE_BYTES) {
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
