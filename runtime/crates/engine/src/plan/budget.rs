//! How much CPU the service can count on.

use bosun_config::{BOSUN_CPU_LIMIT, Millicores, Settings};

use super::host::Host;
use super::words::cpu_list;

/// The CPU budget, and a sentence that says what set the budget.
pub(super) fn budget(settings: &Settings, host: &Host) -> (Millicores, String) {
    let mask = format!("the affinity mask allows {}", cpu_list(&host.cpus));
    let mut bounds = vec![(
        Millicores::whole(host.cpus.len()),
        format!("{mask}, and no limit is lower"),
    )];
    if let Some(quota) = &host.quota {
        bounds.push((
            quota.cpus,
            format!("that is the cgroup's quota, and {mask}"),
        ));
    }
    match (settings.cpu_limit, settings.cpu_request) {
        (Some(limit), _) => bounds.push((limit, format!("that is {BOSUN_CPU_LIMIT}, and {mask}"))),
        // A small pod with no limit may burst, but must not size itself for the whole node.
        (None, Some(request)) => bounds.push((
            Millicores::whole(request.0.div_ceil(1000).max(2)),
            format!(
                "the pod has no limit, so its request of {request} counts, rounded up to 2 or more"
            ),
        )),
        (None, None) => {}
    }
    let (budget, cause) = bounds
        .into_iter()
        .min_by_key(|(bound, _)| *bound)
        .expect("the mask is a bound");
    (budget, format!("The CPU budget is {budget}: {cause}."))
}
