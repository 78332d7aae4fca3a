//! What is known of a service without running its set-up.

use crate::config::Declared;

#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub(super) name: &'static str,
    pub(super) version: &'static str,
    pub(super) declared: Declared,
}
