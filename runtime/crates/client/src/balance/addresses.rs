//! The addresses that an upstream's name has.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use dns_lookup::LookupErrorKind;

use super::backend::Backend;
use crate::refreshed::Refreshed;
use crate::target::Target;

/// How long a lookup is good for while every address works.
pub(crate) const REFRESH: Duration = Duration::from_secs(5);
/// How long it is good for while some address does not.
pub(crate) const REPAIR: Duration = Duration::from_secs(1);
/// A larger upstream is served by a part of it, a different one for each client.
const MAX_ADDRESSES: usize = 128;

/// Blocks. A name that does not exist has no address; an error means that DNS gave no answer.
pub(crate) type Resolver = Box<dyn Fn(&str, u16) -> io::Result<Vec<SocketAddr>> + Send + Sync>;

pub(crate) fn system_resolver() -> Resolver {
    Box::new(|host, port| match dns_lookup::lookup_host(host) {
        Ok(found) => Ok(found.map(|ip| SocketAddr::new(ip, port)).collect()),
        Err(error) => match error.kind() {
            LookupErrorKind::NoName | LookupErrorKind::NoData => Ok(Vec::new()),
            _ => Err(error.into()),
        },
    })
}

#[derive(Default)]
pub(crate) struct Addresses {
    /// In an order that is random, and the same from one lookup to the next.
    pub(crate) backends: Vec<Arc<Backend>>,
    lookup_error: Option<String>,
}

impl Addresses {
    pub(crate) fn why_empty(&self) -> String {
        match &self.lookup_error {
            Some(error) => format!("its name does not resolve: {error}"),
            None => "its name has no address".into(),
        }
    }

    /// What a lookup leaves, if that differs. A known address keeps its health.
    fn after(&self, found: io::Result<Vec<SocketAddr>>, order: &RandomState) -> Option<Self> {
        let mut found = match found {
            Ok(found) => found,
            // DNS being down says nothing of the addresses that are known.
            Err(error) => {
                return self.backends.is_empty().then(|| Self {
                    backends: Vec::new(),
                    lookup_error: Some(error.to_string()),
                });
            }
        };
        found.sort_by_cached_key(|address| order.hash_one(address));
        found.dedup();
        found.truncate(MAX_ADDRESSES);
        let known: HashMap<_, _> = self.backends.iter().map(|e| (e.address, e)).collect();
        let is_same = found.len() == known.len() && found.iter().all(|a| known.contains_key(a));
        let backend = |address| match known.get(&address) {
            Some(known) => Arc::clone(known),
            None => Backend::new(address),
        };
        (!is_same || self.lookup_error.is_some()).then(|| Self {
            backends: found.into_iter().map(backend).collect(),
            lookup_error: None,
        })
    }
}

pub(crate) fn addresses(target: &Target, resolve: Resolver) -> Arc<Refreshed<Addresses>> {
    let (host, port, order) = (target.host.clone(), target.port, RandomState::new());
    if let Ok(ip) = host.parse::<IpAddr>() {
        let only = Addresses {
            backends: vec![Backend::new((ip, port).into())],
            lookup_error: None,
        };
        return Refreshed::new(only, None);
    }
    let look_up = move |known: &Addresses| known.after(resolve(&host, port), &order);
    Refreshed::new(Addresses::default(), Some(Box::new(look_up)))
}
