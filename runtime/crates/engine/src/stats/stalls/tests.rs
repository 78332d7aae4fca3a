use super::*;
use crate::os::stack::SourceFile;

/// A stall in a library, under the service's `handler` at this line.
fn record(log: &StallLog, cause: StallCause, line: u32, seconds: Option<u64>) {
    let span = Arc::new(StallSpan::new(Moment::ZERO));
    seconds.inspect(|seconds| span.end(Moment::ZERO + Duration::from_secs(*seconds)));
    let (path, is_own) = ("src/http.rs".into(), true);
    let handler = Frame {
        file: Some(Arc::new(SourceFile { path, is_own })),
        line,
        ..Frame::named("handler")
    };
    let stall = Stall {
        at: SystemTime::UNIX_EPOCH,
        thread: "worker-0".into(),
        request_id: None,
        span,
    };
    let diagnosis = Diagnosis {
        route: None,
        cause,
        advice: "",
        stack: Ok(vec![Frame::named("library"), handler]),
    };
    log.record(stall, diagnosis);
}

#[test]
fn blocking_is_grouped_by_its_line_and_computing_by_its_handler() {
    let log = StallLog::default();
    for line in [10, 20, 10] {
        record(&log, StallCause::Blocked, line, Some(1));
        record(&log, StallCause::Busy, line, Some(1));
    }
    let counts = Vec::from_iter(log.groups().iter().map(|group| group.count));
    assert_eq!(counts, [3, 2, 1]);
}

#[test]
fn the_longest_is_remembered_and_what_goes_on_is_never_pushed_out() {
    let log = StallLog::default();
    record(&log, StallCause::Blocked, 1, Some(9));
    (0..50).for_each(|_| record(&log, StallCause::Blocked, 1, Some(1)));
    assert_eq!(log.groups()[0].longest(), Duration::from_secs(9));

    record(&log, StallCause::Blocked, 1, None);
    (0..50).for_each(|_| record(&log, StallCause::Blocked, 1, Some(1)));
    (2..50).for_each(|line| record(&log, StallCause::Blocked, line, Some(1)));
    let groups = log.groups();
    let stuck = &groups[GROUPS_KEPT - 1];
    assert_eq!((groups.len(), stuck.count), (GROUPS_KEPT, 102));
    assert_eq!(stuck.latest.len(), STALLS_KEPT_IN_GROUP);
    assert_eq!(stuck.latest.back().unwrap().span.ended(), None);
}
