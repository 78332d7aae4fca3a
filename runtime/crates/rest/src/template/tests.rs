use proptest::prelude::*;

use super::*;

#[test]
fn a_template_against_the_grammar_is_refused() {
    for text in [
        "", "v1", "/a//b", "/{a", "/a{b}", "/{a}b", "/{a}/{a}", "/**/**", "/{a={b}}", "/a:",
        "/a b", "/{a=}", "/a?b",
    ] {
        assert!(Template::parse(text).is_err(), "{text}");
    }
}

#[test]
fn a_path_gives_each_variable_its_segments() {
    for (text, path, want) in [
        ("/", "/", Some(vec![])),
        ("/", "/a", None),
        ("/{a}", "/", None),
        ("/{a}", "/x/", None),
        ("/{a=**}", "/", Some(vec![""])),
        ("/v1/{a=b/**}", "/v1/b", Some(vec!["b"])),
        (
            "/v1/{a=**}/{b}:get",
            "/v1/x/y/z:get",
            Some(vec!["x/y", "z"]),
        ),
        ("/v1/{a=**}/{b}", "/v1/z", Some(vec!["", "z"])),
        ("/v1/a:get", "/v1/a", None),
        ("/v1/~a", "/v1/%7Ea", Some(vec![])),
        ("/{a=**}", "*", None),
        ("/**/", "   W/۰UU/", None),
    ] {
        let template = Template::parse(text).unwrap();
        let got = template.matches(path).then(|| template.capture(path));
        assert_eq!(got, want, "{text} {path}");
        let has_prefix = path.starts_with(template.prefix()) || path.contains('%');
        assert!(got.is_none() || has_prefix, "{text} {path}");
    }
}

proptest! {
    #[test]
    fn no_text_panics(text in "/[a/{}=*:é]{0,12}", path in "[a/:é%]{0,10}") {
        if let Ok(template) = Template::parse(&text) && template.matches(&path) {
            prop_assert_eq!(template.capture(&path).len(), template.variables.len());
            prop_assert!(path.starts_with(template.prefix()) || path.contains('%'));
        }
    }

    #[test]
    fn what_fills_a_template_is_captured(one in "[a-z:%]{1,5}", many in "[a-z]{1,3}(/[a-z]{1,3}){0,4}") {
        let template = Template::parse("/v1/{a=x/*}/y/{b=**}:go").unwrap();
        let path = format!("/v1/x/{one}/y/{many}:go");
        prop_assert!(template.matches(&path));
        prop_assert_eq!(template.capture(&path), [format!("x/{one}"), many]);
    }
}
