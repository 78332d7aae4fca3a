//! Memory is not measured, so the budget stays as planned, and the allocator is left alone.

pub(crate) struct Resident;

impl Resident {
    pub(crate) fn open() -> Self {
        Self
    }

    pub(crate) fn read(&self) -> Option<usize> {
        None
    }
}

pub fn return_large_blocks(_spare: usize) {}

pub fn trim() {}
