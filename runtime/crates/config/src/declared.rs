//! What a service's code declares, which its settings then complete.

use super::listener_spec::ListenerSpec;
use super::pool_spec::PoolSpec;
use super::provider::SettingsProvider;

#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub pools: Vec<PoolSpec>,
    pub listeners: Vec<ListenerSpec>,
    /// In rising order of precedence.
    pub providers: Vec<SettingsProvider>,
    /// A field of the typed settings, and a conventional variable that also sets it.
    pub aliases: Vec<(String, String)>,
}
