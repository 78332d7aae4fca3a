//! Returns memory to the kernel after a crowd of connections has gone quiet or gone away.
//!
//! Their buffers are freed, but the allocator would keep the pages for the rest of the process.

use std::sync::Arc;
use std::time::Duration;

use crate::os::heap;
use crate::stats::Stats;

pub(super) async fn after_crowds(stats: Arc<Stats>) {
    const EVERY: Duration = Duration::from_millis(250);
    /// About 4 MiB of buffers.
    const CROWD: u64 = 256;
    let mut peak = 0;
    loop {
        tokio::time::sleep(EVERY).await;
        let now: u64 = stats.workers.iter().map(|w| w.buffered.get()).sum();
        peak = now.max(peak);
        // Only when half are gone, so that steady load never pays for faulting pages back in.
        if peak - now >= CROWD && now <= peak / 2 {
            peak = now;
            let _ = tokio::task::spawn_blocking(heap::trim).await;
        }
    }
}
