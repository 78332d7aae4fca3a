use super::*;

#[test]
fn percentiles_are_of_successes_and_within_two_percent() {
    let mut counts = Counts::default();
    assert_eq!(counts.percentile(99), None);
    for millis in 1..=1000 {
        let mut one = Counts::default();
        one.succeed(Duration::from_millis(millis));
        one.fail(format!("failure {millis}"));
        counts.add(&one);
    }
    assert_eq!((counts.successes(), counts.error_share()), (1000, 0.5));
    assert_eq!(counts.causes.len(), MAX_CAUSES);
    assert!((500..=510).contains(&counts.percentile(50).unwrap().as_millis()));
    assert!((990..=1010).contains(&counts.percentile(99).unwrap().as_millis()));
}
