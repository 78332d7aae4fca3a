//! What cgroup v2 would count for a service: its resident memory, and its sockets' buffers.

use std::{
    fs,
    process::Command,
    sync::mpsc::{self, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Context, Result, ensure};

/// Samples a process until it is asked for the peak.
pub struct Sampler {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Result<u64>>,
}

impl Sampler {
    /// Watches process `pid`, and the connections to its `port`. It needs `ss`, from iproute2.
    pub fn start(pid: u32, port: u16) -> Self {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut peak = 0;
            while stopped.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout)
            {
                peak = peak.max(sockets(port)? + status(pid, "VmRSS:")?);
            }
            Ok(peak.max(status(pid, "VmHWM:")?))
        });
        Self { stop, thread }
    }

    /// The highest sum so far.
    pub fn peak_mib(self) -> Result<u64> {
        drop(self.stop);
        Ok(self.thread.join().ok().context("the sampler panicked")?? >> 20)
    }
}

fn status(pid: u32, field: &str) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let (_, rest) = status.split_once(field).context("the service has ended")?;
    Ok(rest
        .split_whitespace()
        .next()
        .unwrap_or_default()
        .parse::<u64>()?
        << 10)
}

/// The bytes that are queued to be read (`r`) and to be sent (`w`), with the kernel's overhead.
pub fn sockets(port: u16) -> Result<u64> {
    let filter = format!("sport = :{port}");
    let states = ["state", "connected", "exclude", "time-wait"];
    let output = Command::new("ss")
        .arg("-tmneHO")
        .args(states)
        .arg(filter)
        .output();
    let output = output.context("cannot run ss; install iproute2")?;
    ensure!(
        output.status.success(),
        "ss: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    let text = String::from_utf8(output.stdout)?;
    Ok(text.lines().filter_map(charged).sum())
}

/// cgroup v2 charges a socket from when it is accepted. One that has no inode is either still in the
/// listener's queue, or has been closed by the service, which its state tells apart.
fn charged(line: &str) -> Option<u64> {
    let is_open = line.starts_with("ESTAB") || line.starts_with("CLOSE-WAIT");
    if is_open && line.contains(" ino:0 ") {
        return None;
    }
    let fields = line.split_once("skmem:(")?.1.split(',').take(6);
    let bytes = fields.filter_map(|field| field.strip_prefix(['r', 'w'])?.parse::<u64>().ok());
    Some(bytes.sum())
}
