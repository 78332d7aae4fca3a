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

    /// How many messages may be unacknowledged at once; 16 by default. With 1, messages are handled
    /// in the order of the stream.
    pub fn concurrency(mut self, messages: usize) -> Self {
        self.concurrency = messages;
        self
    }

    /// How long a handler may take; `BOSUN_REQUEST_TIMEOUT` by default. Keep this timeout below the
    /// time after which the broker delivers a message again.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Whether the service is unready while the consumer is not subscribed. The default is `true`.
    /// Pass `false` if requests should be served without the broker.
    pub fn affects_readiness(mut self, affects: bool) -> Self {
        self.affects_readiness = affects;
        self
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let mistake = match self {
            Self { concurrency: 0, .. } => "a concurrency of 0; give it at least 1",
            Self {
                timeout: Some(Duration::ZERO),
                ..
            } => "a timeout of zero; give it a longer one",
            _ => return Ok(()),
        };
        Err(format!("the consumer of {} has {mistake}", self.names))
    }
}
