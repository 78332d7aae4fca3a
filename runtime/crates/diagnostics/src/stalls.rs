//! The service's latest stalls, as the threads page shows them.

use bosun_engine::os::clock::Moment;
use bosun_engine::os::stack::Frame;
use bosun_engine::stats::{Stall, StallGroup};
use serde::Serialize;

/// The stalls that one fault has caused.
#[derive(Default, Serialize)]
pub(super) struct StallRow {
    pub(super) id: u64,
    pub(super) count: u64,
    pub(super) longest_ms: u64,
    /// A stall that has not ended, or else the latest stall.
    #[serde(flatten)]
    pub(super) current: Occurrence,
    pub(super) earlier: Vec<Occurrence>,
    pub(super) route: Option<String>,
    pub(super) cause: &'static str,
    pub(super) advice: &'static str,
    pub(super) culprit: Option<String>,
    pub(super) stack: Vec<String>,
    /// The positions in `stack` of the service's own code.
    pub(super) own_frames: Vec<usize>,
    pub(super) stack_error: Option<String>,
}

#[derive(Default, Serialize)]
pub(super) struct Occurrence {
    pub(super) at: String,
    pub(super) ongoing: bool,
    /// The time since the stall ended.
    pub(super) seconds_ago: u64,
    pub(super) thread: String,
    pub(super) request_id: Option<String>,
    pub(super) duration_ms: u64,
}

pub(super) fn row(group: &StallGroup) -> StallRow {
    let (diagnosis, frames) = (&group.diagnosis, group.diagnosis.frames());
    let mut earlier = Vec::from_iter(group.latest.iter().map(occurrence));
    let ongoing = earlier.iter().rposition(|one| one.ongoing);
    StallRow {
        id: group.id,
        count: group.count,
        longest_ms: group.longest().as_millis() as u64,
        current: earlier.remove(ongoing.unwrap_or(0)),
        earlier,
        route: diagnosis.route.clone(),
        cause: diagnosis.cause.as_str(),
        advice: diagnosis.advice,
        culprit: diagnosis.culprit().map(Frame::to_string),
        stack: frames.iter().map(Frame::to_string).collect(),
        own_frames: (0..frames.len())
            .filter(|at| frames[*at].is_own())
            .collect(),
        stack_error: diagnosis.stack.as_ref().err().cloned(),
    }
}

fn occurrence(stall: &Stall) -> Occurrence {
    let ended = stall.span.ended();
    Occurrence {
        at: humantime::format_rfc3339_nanos(stall.at).to_string(),
        ongoing: ended.is_none(),
        seconds_ago: ended.map_or(0, |ended| Moment::now().since(ended).as_secs()),
        thread: stall.thread.clone(),
        request_id: stall.request_id.clone(),
        duration_ms: stall.span.length().as_millis() as u64,
    }
}
