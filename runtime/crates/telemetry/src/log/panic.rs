//! The panic hook.

use std::panic::{self, PanicHookInfo};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bosun_engine::os::stack::StackSource;
use tracing::Level;

use super::Log;
use super::fields::Fields;
use super::record::{Origin, Record};

type Hook = Box<dyn Fn(&PanicHookInfo<'_>) + Send + Sync>;

impl Log {
    /// A hook that the service set earlier runs after Bosun's.
    pub(crate) fn hook_panics(&self, stacks: Arc<dyn StackSource>) {
        // The standard one would print the panic a second time. Taking a hook puts that one back.
        let (earlier, standard) = (take_hook(), take_hook());
        let earlier = Some(earlier).filter(|hook| !std::ptr::eq(&**hook, &*standard));
        let log = self.clone();
        panic::set_hook(Box::new(move |info| {
            log.panic(info, Arc::clone(&stacks));
            earlier.as_ref().inspect(|hook| hook(info));
        }));
    }

    /// Logs a panic as one record. It goes around the filter, so that no setting hides it.
    fn panic(&self, info: &PanicHookInfo<'_>, stacks: Arc<dyn StackSource>) {
        let text = info.payload_as_str().unwrap_or("(not text)");
        let mut fields = Fields::default();
        fields.set_text("message", "panicked");
        fields.set_text("panic", text);
        if let Some(location) = info.location() {
            fields.set_text("location", &location.to_string());
        }
        if let Some(hint) = hint(text) {
            fields.set_text("hint", hint);
        }
        let origin = Origin::here();
        let is_wanted = std::env::var_os("RUST_BACKTRACE").is_some_and(|value| value != "0");
        let write = |record: Record<'_>| self.write(&record);
        if cfg!(panic = "abort") || origin.thread_name() == "main" {
            record(
                &origin,
                fields,
                is_wanted.then(|| stacks.backtrace()()),
                write,
            );
            return self.flush(); // The process is about to end.
        }
        // Naming a backtrace's frames can take a second, which a reactor does not have. The
        // writer does it, for one panic at a time; those in between go without.
        static NAMING: AtomicBool = AtomicBool::new(false);
        let writer = (self.0.writer.as_ref()).filter(|_| is_wanted && !NAMING.swap(true, Relaxed));
        let Some(writer) = writer else {
            return record(&origin, fields, None, write);
        };
        let (log, backtrace) = (self.clone(), stacks.backtrace());
        writer.write_slow(move |out| {
            record(&origin, fields, Some(backtrace()), |record| {
                NAMING.store(false, Relaxed);
                log.0.format.write(&record, out);
                log.export(&record);
            });
        });
    }
}

/// One function, so that the standard hook has one vtable to be known by.
#[inline(never)]
fn take_hook() -> Hook {
    panic::take_hook()
}

fn record(
    origin: &Origin,
    mut fields: Fields,
    backtrace: Option<String>,
    write: impl FnOnce(Record<'_>),
) {
    if let Some(backtrace) = backtrace {
        fields.set_text("backtrace", &backtrace);
    }
    origin.event(Level::ERROR, "bosun::panic", &fields, write);
}

/// The remedy for tokio's panics about blocking on a reactor.
fn hint(panic: &str) -> Option<&'static str> {
    if panic.contains("`block_in_place`") {
        Some(
            "block_in_place needs a multi-threaded runtime, and a reactor has one thread: \
             run the work in the business pool, with `app.business().run(..)`, \
             or set BOSUN_MODEL=work-stealing",
        )
    } else if panic.contains("from within a runtime") {
        Some(
            "a handler must not block its reactor: await the future, \
             or run the work in the business pool, with `app.business().run(..)`",
        )
    } else {
        None
    }
}

#[cfg(test)]
mod tests;
