use std::sync::Arc;

use bosun_engine::os::stack::{Frame, SourceFile};

use super::*;

/// `|` separates the functions of a path. Functions in `app` are the service's own.
fn graph(paths: &[(&str, u32)]) -> String {
    let frame = |name: &str| {
        let (path, is_own) = ("src/app.rs".into(), true);
        Frame {
            file: (name.starts_with("app::")).then(|| Arc::new(SourceFile { path, is_own })),
            line: 7,
            ..Frame::named(name)
        }
    };
    let path = |(text, samples): &(&str, u32)| (text.split('|').map(frame).collect(), *samples);
    let mut svg = String::new();
    draw(&Profile::of(paths.iter().map(path)), "a&b", 1, &mut svg).unwrap();
    svg
}

#[test]
fn callees_share_their_callers_width_and_names_stay_text() {
    let svg = graph(&[("/a", 1), ("/a|<A as B>::f", 2), ("/z|g", 1)]);
    for want in [
        "<title>a&amp;b: CPU profile of 1 s, 4 samples</title>",
        r#"x="0.0000%" y="96" width="75.0000%" height="18" class="label"><title>/a: 3 samples"#,
        r#"x="0.0000%" y="114" width="50.0000%" height="18" class="label"><title>&lt;A as B&gt;"#,
        r#"x="75.0000%" y="114" width="25.0000%" height="18" class="label"><title>g: 1"#,
    ] {
        assert!(svg.contains(want), "{want} in {svg}");
    }
}

#[test]
fn a_library_is_drawn_where_it_takes_time_branches_or_works_for_the_service() {
    let svg = graph(&[
        ("/|w|hyper::a|std::b|app::c|std::d|std::e|zip::f|std::g", 1),
        ("/|w|hyper::a|std::b|app::h", 1),
    ]);
    let names = ["hyper::a", "std::b", "std::d", "std::e", "zip::f", "std::g"];
    let drawn = names.map(|name| svg.contains(name));
    assert_eq!(drawn, [false, true, true, false, true, true]);
    assert!(svg.contains(r#"class="own"><title>app::c (src/app.rs:7): 1"#));
}
