#![no_main]

use std::alloc::{GlobalAlloc, Layout, System};

use karafka::fuzzing::{BATCH_LIMIT, fetch_response};

/// Fails an allocation beyond the limit, which aborts the run. A growing vector may double.
struct Limited;

// SAFETY: it passes each call on to the system's allocator, or reports that memory has run out.
unsafe impl GlobalAlloc for Limited {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller vouches for the layout.
        if layout.size() > 2 * BATCH_LIMIT { std::ptr::null_mut() } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from `alloc`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Limited = Limited;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fetch_response(bytes));
