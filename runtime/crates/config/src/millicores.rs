//! Amounts of CPU, as Kubernetes writes them.

use std::fmt::{self, Display};

use super::parse::{self, Parsed};

/// Thousandths of a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Millicores(pub usize);

impl Millicores {
    pub fn whole(cpus: usize) -> Self {
        Self(cpus * 1000)
    }

    pub fn cpus(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    pub(super) fn parse(text: &str) -> Parsed<Self> {
        parse::millicores(text).map(Self)
    }

    /// To Kubernetes, a limit of zero is no limit.
    pub(super) fn parse_limit(text: &str) -> Parsed<Option<Self>> {
        Ok(Some(Self::parse(text)?).filter(|limit| limit.0 > 0))
    }
}

impl Display for Millicores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.0 == 1000 { "" } else { "s" };
        write!(f, "{} CPU{plural}", self.cpus())
    }
}
