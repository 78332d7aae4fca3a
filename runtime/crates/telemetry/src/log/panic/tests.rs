use super::*;

#[tokio::test]
async fn tokios_own_panics_get_their_hints() {
    let cases: [(fn(), &str); 2] = [
        (|| tokio::task::block_in_place(|| ()), "work-stealing"),
        (
            || tokio::runtime::Handle::current().block_on(async {}),
            "await the future",
        ),
    ];
    for (misuse, remedy) in cases {
        let panic = std::panic::catch_unwind(misuse).unwrap_err();
        let owned = panic.downcast_ref::<String>().map(String::as_str);
        let text = owned.or(panic.downcast_ref::<&str>().copied()).unwrap();
        assert!(hint(text).unwrap().contains(remedy), "{text}");
    }
    assert_eq!(hint("index out of bounds"), None);
}
