use proptest::test_runner::{Config, RngSeed};

use super::*;

proptest::proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_method_is_read_in_each_form_that_tools_print(
        service in r"([a-z]{1,5}\.){0,3}[A-Z][a-z_0-9]{0,5}",
        method in "[A-Z][a-z]{0,5}",
        (start, separator) in ("/?", "[./]"),
    ) {
        let path = grpc_method(&format!("{start}{service}{separator}{method}")).unwrap();
        assert_eq!(path.as_str(), format!("/{service}/{method}"));
        assert!(grpc_method(&format!("http://{service}/{method}")).is_err());
    }

    #[test]
    fn a_header_splits_at_its_first_colon(name in "[A-Za-z-]{1,9}", value in "[ -~]{0,9}") {
        let (parsed, text) = header(&format!(" {name} : {value}")).unwrap();
        assert_eq!(parsed.as_str(), name.to_lowercase());
        assert_eq!(text, value.trim());
    }
}
