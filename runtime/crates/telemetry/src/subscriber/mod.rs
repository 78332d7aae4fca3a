//! The process's `tracing` subscriber: the service's own layers, the log, and the bridge to traces.
//!
//! # The seam to `tracing`
//!
//! Bosun records its own spans without `tracing`, which would cost more than the rest of a small
//! request. All that `tracing` needs to know of those spans comes through two functions:
//!
//! | Function | Gives | Is called for |
//! | --- | --- | --- |
//! | [`trace::current_context`] | The request's trace, as a parent | A new span, in `bridge` |
//! | [`trace::current_stand_in`] | A `tracing` span that writes to Bosun's span | An event outside any `tracing` span, in `bridge`; `Span::current`, in `current_span` |
//!
//! A stand-in is made when it is first asked for, so a request that never asks pays nothing.

mod bridge;
mod current_span;

use std::fmt;
use std::sync::Arc;

use bosun_config::{BOSUN_LOG_FILTER, BOSUN_LOG_FORMAT};
use bosun_context::trace;
use parking_lot::Mutex;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, Layer, Registry, reload};

use self::current_span::WithStandIns;
use super::log::Log;

type BoxedLayer = Box<dyn Layer<Registry> + Send + Sync>;

/// The service's own layers, until the subscriber takes them.
#[derive(Clone, Default)]
pub struct Layers(Arc<Mutex<Vec<BoxedLayer>>>);

impl Layers {
    pub fn add(&self, layer: impl Layer<Registry> + Send + Sync) {
        // A layer that wants every level would turn on several events for each HTTP/2 frame.
        self.0.lock().push(match layer.max_level_hint() {
            Some(_) => layer.boxed(),
            None => layer.with_filter(LevelFilter::INFO).boxed(),
        });
    }
}

impl fmt::Debug for Layers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layers").finish_non_exhaustive()
    }
}

pub(super) struct LogFilter(reload::Handle<EnvFilter, Registry>, Log);

impl LogFilter {
    pub(super) fn set(&self, filter: &str) {
        self.1.filter_access(filter);
        // This fails only if another subscriber is in place, which has its own filter.
        let _ = self.0.reload(parse_filter(filter));
    }
}

/// A subscriber that the service's own `main` or test installed keeps its place.
pub(super) fn install(log: &Log, filter: &str, own: &Layers, records_spans: bool) -> LogFilter {
    log.filter_access(filter);
    let (filter, handle) = reload::Layer::new(parse_filter(filter));
    let mut layers = std::mem::take(&mut *own.0.lock());
    layers.push(log.clone().with_filter(filter).boxed());
    layers.extend(records_spans.then(|| bridge::layer().boxed()));
    let installed = WithStandIns(Registry::default().with(layers)).try_init();

    let global = tracing::dispatcher::get_default(Clone::clone);
    if !global.is::<WithStandIns>() {
        let lost = format!(
            "{BOSUN_LOG_FORMAT}, {BOSUN_LOG_FILTER}, request and trace ids and the export of logs, \
             except in the access log; tracing's spans and events in traces, and Service::tracing_layer"
        );
        let message =
            "another tracing subscriber is installed; give its layers to Service::tracing_layer";
        log.warn(message, ("lost", &lost));
    } else {
        trace::make_stand_ins_with(global);
        if installed.is_err() {
            let lost = "the records of the log crate, which go to that logger";
            log.warn("another logger is installed; remove it", ("lost", lost));
        }
    }
    LogFilter(handle, log.clone())
}

/// Of two directives for one target, the later wins. So warnings are on unless the filter gives
/// another level, for all targets or for theirs.
fn parse_filter(filter: &str) -> EnvFilter {
    // The h2 crate warns of what a peer does, such as acknowledging a ping that was never sent, so
    // a peer could write lines at will.
    EnvFilter::builder().parse_lossy(format!("warn,h2=off,{filter}"))
}
