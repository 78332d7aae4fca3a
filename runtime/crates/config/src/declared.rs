//! What a service's code declares, which its settings then complete.

use super::Problem;
use super::listener_spec::{self, ListenerSpec};
use super::pool_spec::{self, PoolSpec};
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

impl Declared {
    /// What is wrong with the declarations themselves, whatever the settings are.
    pub fn mistakes(&self) -> Vec<Problem> {
        let mut mistakes = pool_spec::problems(&self.pools);
        mistakes.extend(listener_spec::problems(&self.listeners));
        mistakes
    }
}
