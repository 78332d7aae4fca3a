//! Which CPU each reactor is pinned to, if any.
//!
//! Pinning helps only on cores that the service has to itself. On shared cores, every pod of a node
//! would crowd onto the same first few.

use bosun_config::{BOSUN_PIN, BOSUN_WORKER_THREADS, Millicores, Pin, Problem, Settings};

use super::host::Host;
use super::words::{counted, cpu_list};

/// The CPU of each reactor, if it is pinned, and a sentence that says why.
pub(super) fn pin(
    settings: &Settings,
    host: &Host,
    budget: Millicores,
    reactors: usize,
) -> Result<(Vec<Option<usize>>, String), Problem> {
    let (cpus, cause) = match &settings.pin {
        Pin::Off => (None, format!("{BOSUN_PIN} is off")),
        Pin::On => (Some(&host.cpus), format!("{BOSUN_PIN} is on")),
        Pin::Cpus(cpus) => (Some(cpus), format!("{BOSUN_PIN} lists the CPUs")),
        Pin::Auto if !host.is_linux => (None, "that needs Linux".to_owned()),
        Pin::Auto => {
            let (own, cause) = owns_its_cores(settings, host, budget, reactors);
            (own.then_some(&host.cpus), cause)
        }
    };
    let Some(cpus) = cpus else {
        return Ok((
            vec![None; reactors],
            format!("Reactors are not pinned: {cause}."),
        ));
    };
    if let Some(cpu) = cpus.iter().find(|cpu| !host.cpus.contains(cpu)) {
        let advice = format!(
            "CPU {cpu} is outside the affinity mask; choose from {}",
            cpu_list(&host.cpus)
        );
        return Err(settings.problem(&BOSUN_PIN, advice));
    }
    let Some(cpus) = cpus.get(..reactors) else {
        let advice = format!(
            "{reactors} reactors cannot each have one of {}; lower {BOSUN_WORKER_THREADS} to {}, or set {BOSUN_PIN}=off",
            counted(cpus.len(), "CPU"),
            cpus.len(),
        );
        return Err(settings.problem(&BOSUN_PIN, advice));
    };
    Ok((
        cpus.iter().copied().map(Some).collect(),
        format!("Reactors are pinned: {cause}."),
    ))
}

fn owns_its_cores(
    settings: &Settings,
    host: &Host,
    budget: Millicores,
    reactors: usize,
) -> (bool, String) {
    let mask = Millicores::whole(host.cpus.len());
    let mismatch = format!(
        "the plan has {} for the mask's {mask}",
        counted(reactors, "reactor")
    );
    // Exclusive cores come with no quota, so only the pod's resources can tell them from shared
    // cores.
    if host.kubernetes || settings.cpu_request.is_some() {
        if settings.cpu_request != Some(mask) || settings.cpu_limit != Some(mask) {
            (
                false,
                format!(
                    "the pod shares its cores, since its CPU request and limit do not both equal the mask's {mask}"
                ),
            )
        } else if reactors > host.cpus.len() {
            (false, mismatch)
        } else {
            (
                true,
                format!(
                    "the pod's cores are its own, since its CPU request and limit both equal the mask's {mask}"
                ),
            )
        }
    } else if budget < mask {
        (
            false,
            format!("the budget is only part of the mask's {mask}, so the cores are shared"),
        )
    } else if reactors != host.cpus.len() {
        (false, mismatch)
    } else {
        (
            true,
            "the budget is the whole mask, and there is one reactor for each CPU".to_owned(),
        )
    }
}
