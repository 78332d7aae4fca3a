//! Has a running thread record its own stack.
//!
//! The signal comes from a timer on the thread's CPU time. The kernel expires such a timer only as
//! the thread returns to user space (`CONFIG_POSIX_CPU_TIMERS_TASK_WORK`), so no system call ever
//! finds the signal pending. A signal from another thread, or from a timer of the whole process,
//! could not promise that.

#![allow(unsafe_code)]

use std::env::consts::ARCH;
use std::ffi::{c_int, c_void};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, io, mem, ptr};

use bosun_engine::os::thread::Tid;

use super::slot::Slot;

/// Processes and debuggers ignore `SIGURG` by default, and few programs use TCP's urgent data.
const SIGNAL: c_int = libc::SIGURG;

pub(super) static CAPTURED: Slot = Slot::new();
pub(super) static SAMPLES: [Slot; 256] = [const { Slot::new() }; 256];

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// One stack, in [`CAPTURED`].
    Capture,
    /// A stack in [`SAMPLES`] for each such period of CPU time.
    Sample(Duration),
}

/// Signals one thread as the thread uses CPU time. Dropping the timer stops the signals.
pub(super) struct CpuTimer(libc::timer_t);

impl CpuTimer {
    pub(super) fn start(tid: Tid, purpose: Purpose, first: Duration) -> io::Result<Self> {
        install()?;
        let period = match purpose {
            Purpose::Capture => Duration::ZERO,
            Purpose::Sample(period) => period,
        };
        // The kernel's id for a thread's CPU clock. `pthread_getcpuclockid` computes the same, but
        // needs a `pthread_t`.
        let clock = (!tid << 3) | 6;
        // SAFETY: all zeroes is a valid `sigevent` and `itimerspec`, and each pointer is valid for
        // its call.
        unsafe {
            let mut event: libc::sigevent = mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_notify_thread_id = tid;
            event.sigev_signo = SIGNAL;
            event.sigev_value.sival_ptr = ptr::without_provenance_mut(period.is_zero().into());
            let mut id = ptr::null_mut();
            check(libc::timer_create(clock, &mut event, &mut id))?;
            let timer = Self(id);

            let mut times: libc::itimerspec = mem::zeroed();
            for (field, time) in [
                (&mut times.it_value, first),
                (&mut times.it_interval, period),
            ] {
                (field.tv_sec, field.tv_nsec) = (time.as_secs() as _, time.subsec_nanos() as _);
            }
            check(libc::timer_settime(id, 0, &times, ptr::null_mut()))?;
            Ok(timer)
        }
    }
}

impl Drop for CpuTimer {
    fn drop(&mut self) {
        // SAFETY: this value owns the timer, and deletes it once.
        unsafe { libc::timer_delete(self.0) };
    }
}

extern "C" fn on_signal(_: c_int, info: *mut libc::siginfo_t, signal_frame: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`, and `errno` is this thread's own.
    let (info, errno) = unsafe { (&*info, libc::__errno_location().read()) };
    if info.si_code != libc::SI_TIMER {
        return;
    }
    // SAFETY: a timer's signal carries a value.
    if !unsafe { info.si_value() }.sival_ptr.is_null() {
        CAPTURED.fill(signal_frame, 1);
    } else {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        // SAFETY: `si_overrun`, the periods that went by unsignalled, lies where `si_uid` does.
        let weight = unsafe { info.si_uid() }.saturating_add(1);
        SAMPLES[NEXT.fetch_add(1, Relaxed) % SAMPLES.len()].fill(signal_frame, weight);
    }
    // SAFETY: `errno` is this thread's own.
    unsafe { libc::__errno_location().write(errno) };
}

/// Installs the signal handler for the life of the process. Fails where the handler would not be
/// safe, or where the service has a handler of its own.
pub(super) fn install() -> io::Result<()> {
    static SAFETY: LazyLock<Result<(), String>> = LazyLock::new(|| {
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        is_safe(ARCH, kernel.trim(), glibc_version())
    });
    let refuse = |why| io::Error::new(io::ErrorKind::Unsupported, why);
    SAFETY.clone().map_err(refuse)?;
    let handler = on_signal as *const () as usize;
    // SAFETY: all zeroes is a valid `sigaction`, and the handler is safe at any instruction.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        check(libc::sigaction(SIGNAL, ptr::null(), &mut action))?;
        match action.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {}
            installed if installed == handler => return Ok(()),
            _ => return Err(refuse("the service handles SIGURG itself".into())),
        }
        // The unwinder sets itself up on first use, which must not be inside the handler.
        backtrace::trace(|_| false);
        action.sa_sigaction = handler;
        // Not `SA_ONSTACK`: the alternate stack is too small to unwind on.
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        libc::sigfillset(&mut action.sa_mask);
        check(libc::sigaction(SIGNAL, &action, ptr::null_mut()))
    }
}

/// Whether this platform lets a signal take a stack without disturbing the thread, or why not.
pub(super) fn is_safe(arch: &str, kernel: &str, glibc: Option<&str>) -> Result<(), String> {
    let version = |text: &str| {
        let mut numbers = text.split(|c: char| !c.is_ascii_digit());
        let mut next = || numbers.next()?.parse::<u32>().ok();
        next().zip(next())
    };
    let needs = |what: String| Err(format!("the stack of a running thread needs {what}"));
    // An older glibc takes the loader's lock to find unwind tables, and the interrupted thread may
    // be taking that lock itself.
    if glibc.and_then(version) < Some((2, 35)) {
        let found = glibc.unwrap_or("another C library");
        return needs(format!("glibc 2.35 or later, not {found}"));
    }
    // An older kernel expires CPU timers in the tick's interrupt, which may be inside a system call.
    let (major, minor) = match arch {
        "x86_64" => (5, 10),
        "aarch64" => (5, 16),
        _ => return needs(format!("x86_64 or aarch64, not {arch}")),
    };
    if version(kernel) < Some((major, minor)) {
        return needs(format!("Linux {major}.{minor} or later, not {kernel}"));
    }
    Ok(())
}

fn glibc_version() -> Option<&'static str> {
    #[cfg(target_env = "gnu")]
    // SAFETY: the function returns a static C string.
    let version = unsafe { std::ffi::CStr::from_ptr(libc::gnu_get_libc_version()) }.to_str();
    #[cfg(not(target_env = "gnu"))]
    let version = Err(());
    version.ok()
}

fn check(status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
