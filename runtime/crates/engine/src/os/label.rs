//! Lets the profiler's signal handler ask what the interrupted thread is working on.

#![allow(unsafe_code)]

use std::ops::Deref;
use std::ptr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;

/// What a thread's samples are grouped by in a profile.
pub trait Label: 'static {
    /// Passes on the label's text, if there is one now. A signal handler calls this method at any
    /// instruction of the thread, so the method must not allocate or wait.
    fn read(&self, take: &mut dyn FnMut(&str));
}

thread_local! {
    /// Constant and without a destructor, so that reading the pointer runs no code.
    static LABEL: AtomicPtr<Arc<dyn Label>> = const { AtomicPtr::new(ptr::null_mut()) };
}

/// Labels the samples of the creating thread, until this guard is dropped.
pub struct Labelled<T> {
    value: Arc<T>,
    /// `Rc` keeps the label at one address, and on one thread.
    _published: Rc<Arc<dyn Label>>,
}

impl<T: Label> Labelled<T> {
    pub fn new(value: Arc<T>) -> Self {
        let _published = Rc::<Arc<dyn Label>>::new(value.clone());
        LABEL.with(|label| label.store(Rc::as_ptr(&_published).cast_mut(), SeqCst));
        Self { value, _published }
    }
}

impl<T> Deref for Labelled<T> {
    type Target = Arc<T>;

    #[inline]
    fn deref(&self) -> &Arc<T> {
        &self.value
    }
}

impl<T> Drop for Labelled<T> {
    fn drop(&mut self) {
        LABEL.with(|label| label.store(ptr::null_mut(), SeqCst));
    }
}

/// Passes on the calling thread's label, if it has one.
pub fn read(take: &mut dyn FnMut(&str)) {
    // SAFETY: this thread's `Labelled` withdraws the pointer before it frees what that points to,
    // and does not run while a signal handler does.
    if let Some(label) = unsafe { LABEL.with(|label| label.load(SeqCst)).as_ref() } {
        label.read(take);
    }
}
