use super::*;

#[test]
fn each_path_is_one_line_whatever_its_names_hold() {
    let path = |names: &[&str]| names.iter().copied().map(Frame::named).collect();
    let paths = [
        (path(&["b", "[u8; 4]\n"]), 2),
        (path(&["b"]), 1),
        (path(&["a"]), 5),
    ];
    let mut folded = String::new();
    Profile::of(paths).write_folded(&mut folded).unwrap();
    assert_eq!(folded, "a 5\nb 1\nb;[u8, 4]? 2\n");
}

#[test]
fn endless_distinct_stacks_take_bounded_room_and_lose_no_sample() {
    let mut recording = Recording::default();
    for n in 0..10_000 {
        let route = if n < 9_000 { "/early" } else { "/late" };
        recording.add([route, "worker"], &Stack((n..n + 5).collect()), 2);
    }
    assert!(recording.0.samples.len() <= MAX_ADDRESSES + MAX_LABELS);
    let profile = recording.resolve(&Stacks::new(usize::MAX));
    let routes = profile.node(ROOT).children.iter();
    let samples = Vec::from_iter(routes.map(|route| profile.node(*route).samples));
    assert_eq!(samples, [18_000, 2_000]);
}
