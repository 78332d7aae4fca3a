use super::*;

#[test]
fn the_bound_is_exact_whichever_workers_ask() {
    let (limit, mut taken) = (InFlightLimit::new(5, 3), 0);
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..2000 {
        let worker = random.usize(..3);
        if taken > 0 && random.bool() {
            limit.release(worker);
            taken -= 1;
        } else {
            assert_eq!(limit.try_acquire(worker), taken < 5);
            taken = 5.min(taken + 1);
        }
    }
}
