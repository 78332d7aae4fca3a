//! The encoding, against the protocol's own generated messages.

use opentelemetry::StringValue;
use opentelemetry_proto::tonic::common::v1 as proto;
use opentelemetry_proto::tonic::resource::v1::Resource;
use proptest::collection::vec;
use proptest::prelude::*;
use prost::Message;

use super::*;

fn decoded(all: &[KeyValue], count: u32, length: usize) -> Resource {
    let mut out = Vec::new();
    let mut attributes = Attributes::new(&mut out, 1, AttributeLimits { count, length });
    attributes.extend(all);
    attributes.finish(0);
    Resource::decode(&*out).unwrap()
}

fn expected(all: &[KeyValue]) -> Vec<proto::KeyValue> {
    all.iter().map(Into::into).collect()
}

fn value() -> impl Strategy<Value = Value> {
    let text = || r"\PC{0,200}".prop_map(StringValue::from);
    prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (-1e9..1e9).prop_map(Value::F64),
        text().prop_map(Value::String),
        vec(any::<i64>(), 0..40).prop_map(|all| Value::Array(all.into())),
        vec(text(), 0..90).prop_map(|all| Value::Array(all.into())),
    ]
}

proptest! {
    #[test]
    fn any_attributes_decode_as_the_sdk_would_send_them(all in vec(("[a-z.]{1,140}", value()), 0..4)) {
        let all = Vec::from_iter(all.into_iter().map(|(key, value)| KeyValue::new(key, value)));
        prop_assert_eq!(decoded(&all, 128, usize::MAX).attributes, expected(&all));
    }
}

#[test]
fn limits_cut_characters_and_count_what_they_drop() {
    let pair = |key: &'static str, value: &'static str| KeyValue::new(key, value);
    let got = decoded(&[pair("a", "€€€€"), pair("b", "€€"), pair("c", "")], 2, 3);
    let kept = [pair("a", "€€€"), pair("b", "€€")];
    assert_eq!(got.attributes, expected(&kept));
    assert_eq!(got.dropped_attributes_count, 1);
}

#[test]
fn a_users_attribute_replaces_bosuns_with_the_same_key() {
    let own = [KeyValue::new("http.route", "ours"), KeyValue::new("a", 1)];
    let mut out = Vec::new();
    let mut attributes = Attributes::new(&mut out, 1, AttributeLimits::DEFAULT);
    let bosuns = |attributes: &mut Attributes<'_>| {
        attributes.integer("thread.id", 7);
        attributes.text("http.route", "/orders");
    };
    attributes.merge(bosuns, &own);
    attributes.finish(0);
    let got = Resource::decode(&*out).unwrap();
    let wanted = [&[KeyValue::new("thread.id", 7)], &own[..]].concat();
    assert_eq!(got.attributes, expected(&wanted));
    assert_eq!(got.dropped_attributes_count, 0);
}
