//! What each of the exporter's variables comes to.

use super::*;

/// The settings and the warnings. `vars` is `NAME=value ...`, where `~` abbreviates the exporter's prefix.
fn parse(vars: &str) -> (ExportSettings, Vec<String>) {
    let vars = vars.replace('~', "OTEL_EXPORTER_OTLP_");
    let pairs = vars.split(' ').filter_map(|var| var.split_once('='));
    let env = &pairs.map(|(k, v)| (k.to_owned(), v.to_owned())).collect();
    let warnings = Vec::new();
    let mut reader = VariableReader { env, warnings };
    (read(&mut reader), reader.warnings)
}

fn valid(vars: &str) -> ExportSettings {
    let (settings, warnings) = parse(vars);
    assert_eq!(warnings, [""; 0], "{vars}");
    settings
}

#[test]
fn endpoints_and_exporters_decide_what_goes_where() {
    let grpc = "opentelemetry.proto.collector.trace.v1.TraceService/Export";
    for (vars, want) in [
        ("", ""),
        (
            "OTEL_TRACES_EXPORTER=OTLP ~ENDPOINT=",
            "http://localhost:4318/v1/traces",
        ),
        (
            "~ENDPOINT=http://c OTEL_TRACES_EXPORTER=none OTEL_METRICS_EXPORTER=prometheus",
            "",
        ),
        ("~ENDPOINT=http://c OTEL_SDK_DISABLED=TRUE", ""),
        (
            "~ENDPOINT=http://c\n",
            "http://c/v1/traces http://c/v1/metrics",
        ),
        (
            "~ENDPOINT=http://c/a/ OTEL_LOGS_EXPORTER=otlp OTEL_METRICS_EXPORTER=none",
            "http://c/a/v1/traces http://c/a/v1/logs",
        ),
        ("~LOGS_ENDPOINT=https://c/in", "https://c/in"),
        (
            "~TRACES_ENDPOINT=c:1 ~PROTOCOL=grpc",
            &format!("https://c:1/{grpc}"),
        ),
        (
            "~TRACES_ENDPOINT=c:1 ~TRACES_PROTOCOL=grpc ~INSECURE=true",
            &format!("http://c:1/{grpc}"),
        ),
    ] {
        let settings = valid(vars);
        let urls = Vec::from_iter(settings.destinations.iter().map(|to| to.url.as_str()));
        assert_eq!(urls.join(" "), want, "{vars}");
    }
}

#[test]
fn values_that_the_specification_allows_are_taken() {
    let export = valid(
        "~ENDPOINT=http://c ~TIMEOUT=0 OTEL_METRIC_EXPORT_TIMEOUT=5 OTEL_BSP_SCHEDULE_DELAY=0 \
         OTEL_BSP_MAX_QUEUE_SIZE=99999999999 OTEL_ATTRIBUTE_COUNT_LIMIT=9 OTEL_LINK_ATTRIBUTE_COUNT_LIMIT=0 \
         ~METRICS_TEMPORALITY_PREFERENCE=LowMemory OTEL_JAVAAGENT_ENABLED=maybe",
    );
    let [traces, metrics] = &export.destinations[..] else {
        panic!("two signals are on");
    };
    assert_eq!(
        [traces.timeout, metrics.timeout],
        [Duration::MAX, Duration::from_millis(5)]
    );
    let batching = traces.batching.unwrap();
    assert_eq!((batching.delay, batching.queue), (Duration::ZERO, u32::MAX));
    let counts = [export.log_limits, export.span_limits.link_attributes].map(|one| one.count);
    assert_eq!(
        (counts, export.metrics.temporality),
        ([9, 0], Temporality::LowMemory)
    );
}

#[test]
fn a_list_of_headers_keeps_its_usable_items() {
    let export = parse("~ENDPOINT=http://c ~HEADERS=a=1,oops").0;
    assert_eq!(export.destinations[0].headers["a"], "1");
}

#[test]
fn a_signals_unusable_option_gives_way_to_the_shared_one() {
    let export =
        parse("~ENDPOINT=http://c ~TRACES_ENDPOINT=nowhere ~TRACES_TIMEOUT=-1 ~TIMEOUT=7").0;
    let traces = &export.destinations[0];
    assert_eq!(
        (traces.url.as_str(), traces.timeout.as_millis()),
        ("http://c/v1/traces", 7)
    );
}

#[test]
fn each_bad_value_is_one_warning_with_a_remedy_and_no_secret() {
    for (var, remedy) in [
        ("~ENDPOINT=collector:4318", "http://collector:4318"),
        ("~ENDPOINT=ftp://me:hunter2@c", "http://collector:4318"),
        ("~ENDPOINT=http://c:4317", "PROTOCOL=grpc"),
        ("~ENDPOINT=http://c/v1/traces", "leave out /v1/"),
        ("OTEL_TRACES_SAMPLER_ARG=0.05", "parentbased_traceidratio"),
        ("~PROTOCOL=http/json", "http/protobuf or grpc"),
        ("~TIMEOUT=10s", "milliseconds"),
        ("~COMPRESSION=zstd", "gzip or none"),
        ("~HEADERS=authorization:hunter2", "name=value"),
        ("~CERTIFICATE=/no/such/file", "PEM file"),
        ("~CERTIFICATE=/dev/null", "holds no certificate"),
        ("~CLIENT_KEY=hunter2", "set both"),
        (
            "~METRICS_TEMPORALITY_PREFERENCE=often",
            "cumulative or delta",
        ),
        (
            "~METRICS_DEFAULT_HISTOGRAM_AGGREGATION=base2_exponential_bucket_histogram",
            "explicit",
        ),
        ("OTEL_SDK_DISABLED=1", "true or false"),
        ("OTEL_TRACES_SAMPLER=xray", "always_on"),
        (
            "OTEL_TRACES_SAMPLER_ARG=5% OTEL_TRACES_SAMPLER=traceidratio",
            "from 0 to 1",
        ),
        ("OTEL_METRIC_EXPORT_INTERVAL=0", "from 1 on"),
        ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE=0", "from 1 on"),
        ("OTEL_ATTRIBUTE_COUNT_LIMIT=many", "whole number"),
        ("OTEL_LOGS_EXPORTER=oltp", "otlp or"),
    ] {
        let warnings = parse(&format!("~ENDPOINT=http://c {var}")).1;
        let [text] = &warnings[..] else {
            panic!("{var}: {warnings:?}");
        };
        let name = var.split('=').next().unwrap().trim_start_matches('~');
        assert!(text.contains(name) && text.contains(remedy), "{text}");
        assert!(!text.contains("hunter2"), "{text}");
    }
}
