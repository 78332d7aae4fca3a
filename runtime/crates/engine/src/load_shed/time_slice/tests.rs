use super::*;

fn at(micros: u64) -> Moment {
    Moment::ZERO + Duration::from_secs(1) + Duration::from_micros(micros)
}

/// How many handlers of `cost` microseconds start in a row, up to 5,000.
fn run(slice: &mut TimeSlice, from: u64, cost: u64) -> usize {
    slice.begin(at(from));
    let starts = (0..5000).take_while(|n| slice.try_start(at(from + n * cost)));
    starts.count()
}

#[test]
fn costly_handlers_stop_at_the_end_of_the_slice_and_cheap_ones_do_not() {
    for (cost, want) in [(50_000, 1), (1000, 10), (200, 50), (20, 5000)] {
        assert_eq!(run(&mut TimeSlice::new(at(0)), 0, cost), want, "{cost} µs");
    }
}

#[test]
fn repeated_overruns_limit_the_starts_and_one_does_not() {
    let mut slice = TimeSlice::new(at(0));
    slice.end(at(500_000));
    assert_eq!(run(&mut slice, 500_000, 1000), 10);
    slice.end(at(550_000));
    assert_eq!(run(&mut slice, 550_000, 1), 2);
    assert_eq!(run(&mut slice, 590_000, 1), 8);
    assert_eq!(run(&mut slice, 900_000, 1), 5000);
}

#[test]
fn a_burst_of_short_requests_is_extended_until_it_has_lasted_too_long() {
    for (cost, want) in [(500, 400), (1000, 10), (20_000, 1)] {
        let mut slice = TimeSlice::new(at(0));
        let starts = (0..5000).map(|n| at(n * cost)).take_while(|&now| {
            slice.try_start(now) || (slice.try_extend(now) && slice.try_start(now))
        });
        assert_eq!(starts.count(), want, "{cost} µs");
    }
}
