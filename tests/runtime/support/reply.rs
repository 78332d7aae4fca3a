//! A response, whichever protocol carried it.

use http::HeaderMap;
use serde_json::Value;

#[derive(Debug, Default)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    /// With the trailers, if there were any.
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
}

impl Reply {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    /// The body of a response that must be a success.
    #[track_caller]
    pub(crate) fn ok(&self) -> &str {
        assert_eq!(self.status, 200, "{}", self.text());
        self.text()
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(self.ok()).unwrap()
    }

    /// The body of a response that must be an RFC 9457 problem document with this status.
    #[track_caller]
    pub(crate) fn problem(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        let kind = self.header("content-type");
        assert_eq!(kind, Some("application/problem+json"), "{}", self.text());
        assert!(self.header("x-request-id").is_some());
        let problem: Value = serde_json::from_slice(&self.body).unwrap();
        assert_eq!(problem["status"], status);
        assert!(problem["title"].is_string(), "{problem}");
        problem
    }

    /// Asserts that this is a refusal that tells the client when to come back.
    #[track_caller]
    pub(crate) fn assert_refused(&self) {
        self.problem(503);
        let seconds = self.header("retry-after").expect("no Retry-After");
        assert!(seconds.parse::<u32>().is_ok(), "Retry-After: {seconds}");
    }

    /// Whether the server asks the client to reconnect.
    pub(crate) fn closes(&self) -> bool {
        self.header("connection") == Some("close")
    }
}
