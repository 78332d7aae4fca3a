use super::*;

#[test]
fn a_thread_count_is_tried_only_where_that_is_fair() {
    let fair = sensible(Backend::Epoll, 4, true);
    for count in [None, Some(2), Some(1)] {
        assert!(fair.contains(&(Model::BossWorker, count)));
    }
    assert!(fair.contains(&(Model::Single, None)));

    // `single` and `pooled` are thread counts by another name.
    let unfair = sensible(Backend::Epoll, 4, false);
    let is_sized = |(model, count): &(Model, Option<usize>)| {
        count.is_some() || matches!(model, Model::Single | Model::Pooled)
    };
    assert!(!unfair.iter().any(is_sized), "{unfair:?}");
    assert_eq!(unfair.len(), Model::ALL.len() - 2);
    assert!(sensible(Backend::Epoll, 1, false).contains(&(Model::Single, None)));
}
