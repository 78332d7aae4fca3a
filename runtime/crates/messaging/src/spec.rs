//! A consumer's names and limits.

use std::time::Duration;

use bosun_engine::stats::ConsumerNames;

/// What a consumer reads, and its limits.
///
/// ```
/// use std::time::Duration;
///
/// let orders = bosun::messaging::ConsumerSpec::new("kafka", "orders")
///     .group("receipts")
///     .concurrency(64)
///     .timeout(Duration::from_secs(5));
/// ```
#[derive(Clone, Debug)]
#[must_use = "a consumer runs only once it is given to `App::consume`"]
pub struct ConsumerSpec {
    pub(super) names: ConsumerNames,
    pub(super) concurrency: usize,
    pub(super) timeout: Option<Duration>,
    pub(super) affects_readiness: bool,
}

impl ConsumerSpec {
    /// `system` is the kind of broker, such as `kafka`, and `destination` the topic or queue. Both
    /// only label spans, metrics and log lines.
    pub fn new(system: impl Into<String>, destination: impl Into<String>) -> Self {
        Self {
            names: ConsumerNames {
                system: system.into(),
                destination: destination.into(),
                group: None,
            },
            concurrency: 16,
            timeout: None,
            affects_readiness: true,
        }
    }

    /// The consumer group or durable subscription, as a further label.
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.names.group = Some(group.into());
        self
    }

    /// How many messages may be unacknowledged at once; 16 by default. With 1, they are handled in
    /// the order of the stream.
    ///
    /// # Panics
    ///
    /// If `messages` is zero.
    #[track_caller]
    pub fn concurrency(mut self, messages: usize) -> Self {
        assert!(messages > 0, "give a consumer a concurrency of at least 1");
        self.concurrency = messages;
        self
    }

    /// How long a handler may take; `BOSUN_REQUEST_TIMEOUT` by default. Keep it below the time
    /// after which the broker delivers a message again.
    ///
    /// # Panics
    ///
    /// If `timeout` is zero.
    #[track_caller]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        assert!(!timeout.is_zero(), "give a consumer a timeout above zero");
        self.timeout = Some(timeout);
        self
    }

    /// Whether the service is unready while the consumer is not subscribed, as it is by default.
    /// Turn it off if requests should be served without the broker.
    pub fn affects_readiness(mut self, affects: bool) -> Self {
        self.affects_readiness = affects;
        self
    }
}
