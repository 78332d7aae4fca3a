use super::*;
use crate::tune::plan::{Backend, Model, Plan, Workers};

#[test]
fn only_a_clear_and_honest_lead_beats_the_default() {
    let default = Score::new(vec![100.0, 110.0, 90.0, 104.0], 0.0);
    assert_eq!(default.median, 102.0);
    for (case, rates, error_share, want) in [
        ("ahead in every round", vec![130.0, 120.0, 125.0], 0.0, true),
        (
            "a higher median, but one slow round",
            vec![150.0, 150.0, 105.0],
            0.0,
            false,
        ),
        ("ahead by a hair", vec![112.0, 113.0, 114.0], 0.0, false),
        ("fast, and failing", vec![200.0, 200.0, 200.0], 0.05, false),
    ] {
        assert_eq!(
            Score::new(rates, error_share).beats(default),
            want,
            "{case}"
        );
    }
}

fn candidate(reactors: usize) -> Candidate {
    let plan = Plan {
        cpus: vec![0, 1],
        budget: 2.0,
        workers: Workers::Reactors {
            cpus: vec![None; reactors],
        },
        listeners: Vec::new(),
        pools: Vec::new(),
        max_connections: 0,
    };
    Candidate {
        model: Model::BossWorker,
        backend: Backend::Epoll,
        plan,
        workers: Some(reactors),
        variables: Vec::new(),
    }
}

#[test]
fn fewer_threads_win_only_if_the_load_kept_up() {
    let (one, two) = (candidate(1), candidate(2));
    let standing = |candidate, rate, generator_share| Standing {
        candidate,
        score: Score::new(vec![rate], 0.0),
        counts: Counts::default(),
        cpu: Duration::ZERO,
        generator_share,
    };
    for (ours, share, default_share, wins) in [
        (&one, 0.5, 0.5, true),
        (&one, 0.95, 0.5, false),
        (&one, 0.5, 0.95, false),
        (&two, 0.95, 0.95, true),
    ] {
        let default = standing(&two, 100.0, default_share);
        assert_eq!(standing(ours, 120.0, share).improves_on(&default), wins);
    }
}
