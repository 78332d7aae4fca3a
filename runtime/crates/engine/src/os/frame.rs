//! A function in a stack, and how far its source is known.

use std::fmt::{self, Display};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Frame {
    /// Code without symbols goes by the name of its file, such as `[libc.so.6]`.
    pub function: Arc<str>,
    /// Known where there is debug information.
    pub file: Option<Arc<SourceFile>>,
    /// 0 if it is not known.
    pub line: u32,
}

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceFile {
    /// From the workspace's root, or from a library's name.
    pub path: String,
    /// Somebody wrote it for this service.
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

/// What a thread's samples are grouped by in a profile.
pub trait Label: 'static {
    /// Passes on the text, if there is one now. A signal handler calls this at any instruction of
    /// the thread, so it must not allocate or wait.
    #[cfg_attr(portable, allow(dead_code))]
    fn read(&self, take: &mut dyn FnMut(&str));
}
