//! Finds the rule for a request.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::Method;
use prost_reflect::MethodDescriptor;

use super::binding::Binding;

/// Every binding, the more specific first.
pub(crate) struct Table {
    all: Vec<Arc<Binding>>,
    /// The templates' fixed prefixes, less any that start with another prefix.
    prefixes: Vec<String>,
}

impl Table {
    pub(crate) fn new(methods: &[MethodDescriptor]) -> Result<Self, String> {
        let mut all = Vec::new();
        for method in methods {
            all.extend(Binding::all_of(method)?.into_iter().map(Arc::new));
        }
        let mut seen = BTreeMap::new();
        for binding in &all {
            let method = binding.method.as_ref().map(Method::as_str);
            let shape = (method, &binding.template.segments, &binding.template.verb);
            if let Some(earlier) = seen.insert(shape, binding) {
                return Err(format!(
                    "the HTTP rules of {earlier} and {binding} match the same requests; change one"
                ));
            }
        }
        all.sort_by_cached_key(|one| (one.template.precedence(), one.method.is_none()));
        let mut prefixes = Vec::from_iter(all.iter().map(|one| one.template.prefix().to_owned()));
        prefixes.sort();
        prefixes.dedup_by(|later, earlier| later.starts_with(&**earlier));
        Ok(Self { all, prefixes })
    }

    pub(crate) fn bindings(&self) -> &[Arc<Binding>] {
        &self.all
    }

    /// A quick test, which spares the service's other routes the search.
    pub(crate) fn may_match(&self, path: &str) -> bool {
        self.prefixes.iter().any(|prefix| path.starts_with(prefix))
            || path.bytes().any(|byte| byte == b'%')
    }

    /// The bindings of a path, whatever their methods.
    pub(crate) fn at(&self, path: &str) -> impl Iterator<Item = &Arc<Binding>> {
        self.all.iter().filter(|one| one.template.matches(path))
    }

    /// The index, among [`bindings`](Self::bindings), of the one that takes a request.
    pub(crate) fn find(&self, method: &Method, path: &str) -> Option<usize> {
        let takes = |one: &Binding| one.method.as_ref().is_none_or(|own| own == method);
        let found = (self.all.iter()).position(|one| takes(one) && one.template.matches(path));
        found.or_else(|| (method == Method::HEAD).then(|| self.find(&Method::GET, path))?)
    }
}
