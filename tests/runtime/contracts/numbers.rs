//! A number passes through REST exactly, or is refused.

use serde_json::json;

use super::{ask, start_samples};

#[tokio::test]
async fn any_double_and_any_float_comes_back_as_it_was() {
    let (service, mut random) = (start_samples(&[]).await, fastrand::Rng::with_seed(7));
    let mut doubles = Vec::from_iter((0..2000).map(|_| f64::from_bits(random.u64(..))));
    doubles.extend((0..2000).map(|_| random.f64() * 1000.0));
    doubles.extend([f64::MAX, f64::MIN_POSITIVE, 5e-324, -0.0]);
    doubles.retain(|number| number.is_finite());
    let mut floats = Vec::from_iter((0..2000).map(|_| f32::from_bits(random.u32(..))));
    // The last becomes its neighbour by way of an `f64`.
    floats.extend([f32::MAX, f32::MIN, 1e-45, 7.038_531e-26]);
    floats.retain(|number| number.is_finite());

    // The standard library writes and reads them, so that serde_json does not check itself.
    for (field, sent) in [
        ("doubles", format!("{doubles:?}")),
        ("floats", format!("{floats:?}")),
    ] {
        let request = service.http().post(service.url("/v1/samples"));
        let reply = request
            .body(format!(r#"{{"{field}": {sent}}}"#))
            .send()
            .await
            .unwrap();
        let text = reply.text().await.unwrap();
        let numbers = text.split(['[', ']']).nth(1).expect(&text).split(',');
        let got = match field {
            "doubles" => format!("{:?}", Vec::from_iter(numbers.flat_map(str::parse::<f64>))),
            _ => format!("{:?}", Vec::from_iter(numbers.flat_map(str::parse::<f32>))),
        };
        assert!(got == sent, "{field}");
    }
}

#[tokio::test]
async fn nan_and_the_infinities_keep_their_names_in_a_wrapper() {
    let service = start_samples(&[]).await;
    let names = json!(["NaN", "Infinity", "-Infinity", 1.5]);
    let any = json!({"@type": "type.googleapis.com/google.protobuf.DoubleValue", "value": "NaN"});
    let sample = json!({"ratios": names, "doubles": names, "ratio": "-Infinity", "payload": any,
        "extra": {"none": null}, "children": [{"ratio": "NaN"}]});
    for (path, body) in [("samples", sample), ("ratios", names)] {
        assert_eq!(
            ask(&service, &format!("POST /v1/{path} {body}")).await,
            (200, body)
        );
    }
}

#[tokio::test]
async fn a_number_that_its_field_cannot_hold_is_refused_wherever_it_is() {
    let service = start_samples(&[]).await;
    for (field, literal, kept) in [
        (
            "signed",
            "-9223372036854775808",
            Some(json!("-9223372036854775808")),
        ),
        ("signed", "-9223372036854775809", None),
        ("signed", "9223372036854775808.0", None),
        (
            "signed",
            "9007199254740993",
            Some(json!("9007199254740993")),
        ),
        ("signed", "9007199254740993.0", None),
        ("signed", "1.2345678901234567e18", None),
        ("signed", "1e18", Some(json!("1000000000000000000"))),
        (
            "unsigned",
            "18446744073709551615",
            Some(json!("18446744073709551615")),
        ),
        ("unsigned", "18446744073709551616", None),
        ("total", "-9223372036854775809", None),
        ("small", "12.0", Some(json!(12))),
        ("small", "1.00000000000000000001", None),
        ("small", "1e-400", None),
        ("ratio", "\"1e39\"", None),
        ("ratio", "3.4028235e38", Some(json!(3.402_823_5e38))),
        ("doubles", "[\"1e999\"]", None),
        ("totals", r#"{"a": -9223372036854775809}"#, None),
    ] {
        let own = format!(r#""{field}": {literal}"#);
        // An `Any` may name its type last.
        let any =
            format!(r#"{{"payload": {{{own}, "@type": "type.googleapis.com/samples.Sample"}}}}"#);
        for (body, place) in [
            (format!("{{{own}}}"), ""),
            (format!(r#"{{"children": [{{{own}}}]}}"#), "/children/0"),
            (any, "/payload"),
        ] {
            let (status, answer) = ask(&service, &format!("POST /v1/samples {body}")).await;
            let got = answer.pointer(&format!("{place}/{field}")).cloned();
            assert_eq!(
                (status, &got),
                (if kept.is_some() { 200 } else { 400 }, &kept),
                "{body}"
            );
        }
    }
    let (_, problem) = ask(
        &service,
        r#"POST /v1/samples {"unsigned": 18446744073709551616}"#,
    )
    .await;
    assert_eq!(
        problem["errors"],
        json!([{"field": "unsigned", "detail": "the number is out of range"}])
    );
    for query in [
        "floats=1e39",
        "ratio=-1e39",
        "doubles=1e999",
        "signed=9223372036854775808",
    ] {
        assert_eq!(
            ask(&service, &format!("GET /v1/samples?{query}")).await.0,
            400,
            "{query}"
        );
    }
}
