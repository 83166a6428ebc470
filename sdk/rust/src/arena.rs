//! The allocator. Growing Wasm memory costs the host two system calls, which is more than most hooks do, so the first
//! allocations come from memory that is there from the start.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};

const BYTES: usize = 192 << 10;

/// Hands out its bytes in order, and takes back only the last that it gave. An instance does not live long.
struct Arena {
    bytes: UnsafeCell<[u8; BYTES]>,
    used: Cell<usize>,
}

// SAFETY: a component has one thread.
unsafe impl Sync for Arena {}

#[global_allocator]
static ARENA: Arena = Arena { bytes: UnsafeCell::new([0; BYTES]), used: Cell::new(0) };

impl Arena {
    fn start(&self) -> *mut u8 {
        self.bytes.get().cast()
    }

    fn offset_of(&self, block: *mut u8) -> Option<usize> {
        block.addr().checked_sub(self.start().addr()).filter(|offset| *offset < BYTES)
    }
}

// SAFETY: each block is aligned, and lies either in `bytes` past every live block, or with the system's allocator.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let base = self.start().addr();
        let offset = (base + self.used.get()).next_multiple_of(layout.align()) - base;
        match offset.checked_add(layout.size()).filter(|end| *end <= BYTES) {
            Some(end) => {
                self.used.set(end);
                self.start().wrapping_add(offset)
            }
            None => unsafe { System.alloc(layout) },
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match self.offset_of(block) {
            Some(offset) if offset + layout.size() == self.used.get() => self.used.set(offset),
            Some(_) => {}
            None => unsafe { System.dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let Some(offset) = self.offset_of(block) else { return unsafe { System.realloc(block, layout, size) } };
        if offset + layout.size() == self.used.get() && size <= BYTES - offset {
            self.used.set(offset + size);
            return block;
        }
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
            }
            moved
        }
    }
}
