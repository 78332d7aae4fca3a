use std::collections::HashMap;

use proptest::prelude::*;

use super::*;

const T: &str = "80f198ee56343ba864fe8b2a57d3eff7";
const S: &str = "e457b5a2e4d86bd1";

/// What would be passed on in the single form, with `T` and `S` for those ids.
fn passed_on(headers: &[(&str, &str)]) -> Option<String> {
    let spelt = |text: &str| text.replace('T', T).replace('S', S);
    let headers = HashMap::<_, _>::from_iter(headers.iter().map(|(k, v)| (*k, spelt(v))));
    let mut written = None;
    let ids = parent(|name| headers.get(name).map(String::as_str))?;
    B3::Single.write(ids, |_, value| written = Some(value));
    written.map(|text| text.replace(T, "T").replace(S, "S"))
}

#[test]
fn both_forms_are_read_with_each_decision() {
    for (headers, want) in [
        (&[(SINGLE, "T-S-1-05e3ac9a4f6e3b90")][..], Some("T-S-1")),
        (&[(SINGLE, "T-S")], Some("T-S")),
        (&[(SINGLE, "T-S-d")], Some("T-S-d")),
        (&[(SINGLE, "S-S-0")], Some("0000000000000000S-S-0")),
        (
            &[(TRACE, "T"), (SPAN, "S"), (SAMPLED, "true")],
            Some("T-S-1"),
        ),
        (&[(TRACE, "T"), (SPAN, "S"), (FLAGS, "1")], Some("T-S-d")),
        (
            &[(SINGLE, "T-S-0"), (TRACE, "S"), (SPAN, "S")],
            Some("T-S-0"),
        ),
        (&[(SINGLE, "junk"), (TRACE, "T"), (SPAN, "S")], Some("T-S")),
        (&[(SINGLE, "T-S-2")], None),
        (&[(SINGLE, "T0-S-1")], None),
        (&[(SINGLE, "T-0000000000000000-1")], None),
        (&[(TRACE, "T")], None),
        (&[], None),
    ] {
        assert_eq!(passed_on(headers).as_deref(), want, "{headers:?}");
    }
}

#[test]
fn a_decision_alone_starts_a_trace() {
    let ids = parent(|name| (name == SINGLE).then_some("0")).unwrap();
    assert_eq!((ids.decision(), ids.span), (Some(false), SpanId::INVALID));
    assert_ne!(ids.trace, TraceId::INVALID);
}

proptest! {
    #[test]
    fn a_context_survives_either_form(trace in 1_u128.., span in 1_u64.., flags in 0..4_usize) {
        let decisions = [UNDECIDED, TraceFlags::NOT_SAMPLED, TraceFlags::SAMPLED, TraceFlags::SAMPLED | DEBUG];
        let ids = Ids { trace: trace.into(), span: span.into(), flags: decisions[flags] };
        let context = Context::new().with_remote_span_context(ids.span_context(TraceState::NONE, true));
        for form in [B3::Single, B3::Multiple] {
            let mut carrier = HashMap::new();
            form.inject_context(&context, &mut carrier);
            prop_assert_eq!(Ids::of(&form.extract(&carrier)), Some(ids));
        }
    }

    #[test]
    fn no_text_makes_it_panic(text in "[0-9a-fd€-]{0,70}") {
        let ids = parent(|_| Some(&text));
        prop_assert!(ids.is_none_or(|ids| ids.trace != TraceId::INVALID));
    }
}
