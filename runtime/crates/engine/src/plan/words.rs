//! Formats numbers for the plan's sentences.

/// `1 reactor`, `2 reactors`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The kernel's form of a CPU list, such as `2-5,8`.
pub(super) fn cpu_list(cpus: &[usize]) -> String {
    let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

/// `12 KiB`, `128 MiB`, `11.8 GiB`.
pub(super) fn size(bytes: usize) -> String {
    let (unit, name) = match bytes {
        ..0x10_0000 => (1 << 10, "KiB"),
        0x10_0000..0x4000_0000 => (1 << 20, "MiB"),
        _ => (1 << 30, "GiB"),
    };
    let tenths = (bytes as f64 * 10.0 / f64::from(unit)).round();
    format!("{} {name}", tenths / 10.0)
}
