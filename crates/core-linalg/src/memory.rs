//! Hints about memory that will be read out of order. They change no value.
#![allow(unsafe_code, unused_variables)]

/// Asks for the cache line at an address that will be used soon.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has SSE, and a prefetch of any address reads nothing.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    }
}

/// Asks Linux to back a new buffer of zeros with huge pages, which spares it most page faults and
/// address translations. It is for buffers that will be written in full.
pub fn on_huge_pages<T>(values: Vec<T>) -> Vec<T> {
    #[cfg(target_os = "linux")]
    {
        const HUGE: usize = 2 << 20;
        let start = values.as_ptr().cast::<u8>();
        let skipped = start.addr().wrapping_neg() % HUGE;
        let len = size_of_val(&values[..]).saturating_sub(skipped) / HUGE * HUGE;
        if len > 0 {
            // SAFETY: the range lies within the buffer, and this advice leaves its contents alone.
            unsafe {
                libc::madvise(start.add(skipped).cast_mut().cast(), len, libc::MADV_HUGEPAGE)
            };
        }
    }
    values
}
