use super::Division;

#[test]
fn the_load_takes_what_the_budget_leaves_or_else_half() {
    for (cpus, budget, service, load, is_fair) in [
        (&[2, 3, 6, 7][..], 1, &[2][..], &[3, 6, 7][..], true),
        (&[2, 3, 6, 7], 3, &[2, 3, 6], &[7], true),
        (&[2, 3, 6, 7], 4, &[2, 3], &[6, 7], false),
        (&[0, 1, 2], 3, &[0, 1], &[2], false),
        (&[0, 1], 2, &[0], &[1], false),
        // A quota of 2.5 CPUs.
        (&[0, 1], 3, &[0], &[1], false),
        (&[5], 1, &[5], &[5], false),
    ] {
        let division = Division::new(cpus, budget, true);
        assert_eq!((&*division.service, &*division.load), (service, load));
        assert_eq!(division.is_fair(), is_fair, "{division:?}");
        assert_eq!(division.to_string().contains("no thread count"), !is_fair);
    }
}

#[test]
fn without_affinity_no_division_is_fair() {
    assert!(!Division::new(&[0, 1, 2, 3], 1, false).is_fair());
}
