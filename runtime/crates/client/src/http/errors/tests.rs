use super::*;

fn answered(status: u16) -> reqwest::Error {
    let response = http::Response::builder().status(status).body("").unwrap();
    let outcome = reqwest::Response::from(response).error_for_status();
    outcome.unwrap_err()
}

#[test]
fn a_failed_call_is_logged_without_its_query() {
    let url = "http://payments/charges?key=hunter2".parse().unwrap();
    let logged = Error::from(answered(403).with_url(url)).to_string();
    assert!(logged.contains("(http://payments/charges)"), "{logged}");
}

#[test]
fn an_upstreams_unavailability_is_passed_on_and_its_other_errors_are_not() {
    for (upstream, own) in [(404, 500), (500, 500), (502, 503), (503, 503), (504, 504)] {
        assert_eq!(Error::from(answered(upstream)).status(), own);
    }
}
