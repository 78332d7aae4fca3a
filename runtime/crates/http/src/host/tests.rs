use super::*;

proptest::proptest! {
    #[test]
    fn a_host_is_accepted_until_something_is_put_after_it(
        host in r"([a-z0-9._-]{1,9}|\[[0-9a-f:]{2,9}\])(:[0-9]{1,5})?",
        rest in r"[ /\\@?#][ -~]{0,9}",
    ) {
        let with = |host| Request::builder().header(HOST, host).body(()).unwrap();
        assert_eq!(check(&with(host.clone())), Ok(()));
        assert!(check(&with(host + &rest)).is_err());
    }
}
