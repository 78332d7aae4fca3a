//! A template that parses matches a path made from it, and no path makes it panic.
#![no_main]

#[rustfmt::skip]
#[path = "../../runtime/crates/rest/src/template.rs"]
mod template;

use template::{Segment, Template};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, path) = input.split_once(' ').unwrap_or((input, "/"));
    let Ok(template) = Template::parse(text) else {
        return;
    };
    let segments = template.segments.iter().map(|segment| match segment {
        Segment::Literal(own) => format!("/{own}"),
        Segment::One => "/a".into(),
        Segment::Many => "/a/b".into(),
    });
    let own = String::from_iter(segments.chain(template.verb.clone()));
    assert!(template.matches(&own), "{own}");
    for path in [&own, path]
        .into_iter()
        .filter(|path| template.matches(path))
    {
        assert!(path.contains('%') || text.contains('%') || path.starts_with(template.prefix()));
        assert_eq!(template.capture(path).len(), template.variables.len());
    }
});
