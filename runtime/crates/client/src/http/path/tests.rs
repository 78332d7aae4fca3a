use super::*;

proptest::proptest! {
    #[test]
    fn a_path_is_appended_as_text_would_be(
        folder in "(/v1)?/?",
        path in r"[a/\\\t.@:?#% ]{1,9}",
    ) {
        let base = format!("http://catalog:7070{folder}");
        let whole = format!("{}/{}", base.trim_end_matches('/'), path.trim_start_matches('/'));
        let url = path.below(&base.parse().unwrap()).unwrap();
        assert_eq!((url.authority(), url.as_str()), ("catalog:7070", Url::parse(&whole).unwrap().as_str()));
    }
}

#[test]
fn a_formatted_path_is_taken_owned_or_borrowed() {
    let (base, path) = ("http://catalog".parse().unwrap(), format!("/items/{}", 7));
    assert_eq!(
        <&String as IntoPath>::below(&path, &base).unwrap().path(),
        "/items/7"
    );
    assert_eq!(path.below(&base).unwrap().path(), "/items/7");
}
