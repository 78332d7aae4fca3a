//! What a host other than Linux cannot do.

use bosun_config::{
    BOSUN_BUSINESS_NICE, BOSUN_IO, BOSUN_MODEL, BOSUN_PIN, Io, Model, Pin, Problem, Settings,
};

pub(super) const REASON: &str = "This is not Linux, so it is for development: there is no pinning, \
    cgroup limit, io_uring, reuseport or thread priority, memory is not measured, and a stall has \
    no stack and always counts as blocked.";

/// Each setting that asks for something that needs Linux.
pub(super) fn problems(settings: &Settings) -> impl Iterator<Item = Problem> {
    let is_nice = settings.is_set(&BOSUN_BUSINESS_NICE) && settings.business_nice != 0;
    [
        (
            matches!(settings.pin, Pin::On | Pin::Cpus(_)),
            &BOSUN_PIN,
            "pinning needs Linux; use auto or off",
        ),
        (
            settings.io == Io::Uring,
            &BOSUN_IO,
            "io_uring needs Linux; use auto",
        ),
        (
            settings.model == Model::Reuseport,
            &BOSUN_MODEL,
            "only Linux spreads connections over sockets that share a port; use boss-worker",
        ),
        (
            is_nice,
            &BOSUN_BUSINESS_NICE,
            "a thread's own priority needs Linux; unset it",
        ),
    ]
    .into_iter()
    .filter(|(is_asked, ..)| *is_asked)
    .map(|(_, setting, advice)| settings.problem(setting, advice))
}
