//! Stacks and their frames, and the seam through which the diagnostics crate supplies them.

use std::fmt::{self, Display};
use std::io;
use std::sync::Arc;

use super::types::Tid;

/// Takes and names stacks, for the watchdog and the panic hook.
pub trait StackSource: Send + Sync {
    /// Takes the stack of a thread of this process. This may wait for the thread, but not for long.
    fn capture(&self, thread: Tid) -> io::Result<Stack>;

    /// A stack's frames, innermost first. This is slow, because it reads the program's file.
    fn name(&self, stack: &Stack) -> Vec<Frame>;

    /// Takes the calling thread's stack, which is quick. The returned function is slow: it names
    /// the frames, one to a line.
    fn backtrace(self: Arc<Self>) -> Box<dyn FnOnce() -> String + Send>;
}

/// Where a thread was, as return addresses, innermost first. To match the others, the first address
/// is one past the start of the instruction that was to run.
#[derive(Debug)]
pub struct Stack(pub Vec<usize>);

/// A function in a stack, and its place in the source as far as that is known.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Frame {
    /// Code without symbols goes by the name of its file, such as `[libc.so.6]`.
    pub function: Arc<str>,
    /// Known where there is debug information.
    pub file: Option<Arc<SourceFile>>,
    /// 0 if the line is not known.
    pub line: u32,
}

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceFile {
    /// The path from the workspace's root, or from a library's name.
    pub path: String,
    /// Whether the file is the service's own code, as opposed to Bosun's or another library's.
    pub is_own: bool,
}

impl Frame {
    pub fn named(function: impl Into<Arc<str>>) -> Self {
        Self {
            function: function.into(),
            file: None,
            line: 0,
        }
    }

    pub fn is_own(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.is_own)
    }
}

impl Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.function, &self.file, self.line) {
            (function, None, _) => f.write_str(function),
            (function, Some(file), 0) => write!(f, "{function} ({})", file.path),
            (function, Some(file), line) => write!(f, "{function} ({}:{line})", file.path),
        }
    }
}
