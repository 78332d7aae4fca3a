//! Turns text into values, as people type them. A refusal gives the cause and the remedy.

use std::fmt::Display;
use std::fs::File;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use ipnet::{IpNet, Ipv4Net};
use tracing_subscriber::EnvFilter;

use super::problem::closest;
use super::setting::Setting;

pub(super) type Parsed<T> = Result<T, String>;

/// The most CPUs that an affinity mask can name.
const MAX_CPUS: usize = 1024;

/// Whether two words differ only in letter case, `-` and `_`.
pub(super) fn same_word(a: &str, b: &str) -> bool {
    fn letters(word: &str) -> impl Iterator<Item = char> {
        word.chars()
            .filter(|c| !matches!(c, '-' | '_'))
            .flat_map(char::to_lowercase)
    }
    letters(a).eq(letters(b))
}

pub(super) fn keyword<T: Copy>(text: &str, choices: &[(&str, T)]) -> Parsed<T> {
    if let Some((_, choice)) = choices.iter().find(|(word, _)| same_word(word, text)) {
        return Ok(*choice);
    }
    let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
    let all = words.join(", ");
    Err(match closest(text, words) {
        Some(word) => format!("did you mean {word}? Use one of {all}"),
        None => format!("use one of {all}"),
    })
}

pub(super) fn switch(text: &str) -> Parsed<bool> {
    match text.to_lowercase().as_str() {
        "on" | "true" | "yes" | "1" => Ok(true),
        "off" | "false" | "no" | "0" => Ok(false),
        _ => Err("use on or off (or true or false)".into()),
    }
}

/// Lets a setting be `off`. YAML reads that word as `false`, so any way to say no will do.
pub(super) fn or_off<T>(parse: impl Fn(&str) -> Parsed<T>) -> impl Fn(&str) -> Parsed<Option<T>> {
    move |text| match switch(text) {
        Ok(false) => Ok(None),
        _ => parse(text)
            .map(Some)
            .map_err(|advice| format!("{advice}, or off")),
    }
}

/// A whole number. Helm writes large ones as `1e+06`, and programmers as `1_000_000`.
pub(super) fn integer(text: &str) -> Option<i128> {
    let text = text.replace('_', "");
    text.parse().ok().or_else(|| {
        let number: f64 = text.parse().ok()?;
        // Without the exponent, `1.000` could as well be a thousand.
        let exact = text.contains(['e', 'E']) && number.fract() == 0.0 && number.abs() < 1e15;
        exact.then_some(number as i128)
    })
}

pub(super) fn count<T>(range: RangeInclusive<T>) -> impl Fn(&str) -> Parsed<T>
where
    T: TryFrom<i128> + PartialOrd + Display,
{
    move |text| {
        let (least, most) = (range.start(), range.end());
        integer(text)
            .and_then(|number| T::try_from(number).ok())
            .filter(|number| range.contains(number))
            .ok_or_else(|| format!("use a whole number from {least} to {most}"))
    }
}

pub(super) fn timeout(text: &str) -> Parsed<Duration> {
    duration_in("1ms", "7d")(text)
}

pub(super) fn duration(text: &str) -> Parsed<Duration> {
    humantime::parse_duration(&text.to_lowercase()).map_err(|_| {
        let cause = if text.parse::<f64>().is_ok_and(|number| number > 0.0) {
            "has no unit"
        } else {
            "is not a duration"
        };
        format!("{cause}; write it like 250ms, 5s or 2m")
    })
}

pub(super) fn duration_in(
    least: &'static str,
    most: &'static str,
) -> impl Fn(&str) -> Parsed<Duration> {
    within(duration, least, most)
}

pub(super) fn size(text: &str) -> Parsed<usize> {
    parse_size::parse_size(text)
        .ok()
        .and_then(|bytes| usize::try_from(bytes).ok())
        .ok_or_else(|| "is not a size; write it like 512KiB, 4MiB or 4Mi".into())
}

pub(super) fn size_in(least: &'static str, most: &'static str) -> impl Fn(&str) -> Parsed<usize> {
    within(size, least, most)
}

/// Bounds are text, so that the remedy shows them as they would be typed.
fn within<T: PartialOrd>(
    parse: fn(&str) -> Parsed<T>,
    least: &'static str,
    most: &'static str,
) -> impl Fn(&str) -> Parsed<T> {
    move |text| {
        let value = parse(text)?;
        if (parse(least)?..=parse(most)?).contains(&value) {
            Ok(value)
        } else {
            Err(format!("is out of range; use {least} to {most}"))
        }
    }
}

/// A Kubernetes CPU quantity, in thousandths of a CPU.
pub(super) fn millicores(text: &str) -> Parsed<usize> {
    let (number, scale) = text
        .strip_suffix('m')
        .map_or((text, 1000.0), |number| (number, 1.0));
    number
        .trim_end()
        .parse::<f64>()
        .ok()
        .map(|number| number * scale)
        .filter(|millis| (0.0..=MAX_CPUS as f64 * 1000.0).contains(millis))
        .map(|millis| millis.round() as usize)
        .ok_or_else(|| format!("use a number of CPUs up to {MAX_CPUS}, such as 2, 1.5 or 500m"))
}

/// The items of a JSON array, or of text split at commas and line ends.
pub(super) fn list(text: &str) -> Vec<String> {
    if let Ok(items) = serde_json::from_str(text) {
        return items;
    }
    let text = text.trim();
    // Brackets may enclose the list, or belong to an IPv6 address in it.
    let enclosed = text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    enclosed
        .filter(|inner| !inner.contains(']') && inner.parse::<Ipv6Addr>().is_err())
        .unwrap_or(text)
        .split([',', '\n'])
        .map(str::trim)
        .filter(|item| !item.is_empty())
        .map(str::to_owned)
        .collect()
}

/// A list in the kernel's form, such as `2-5,8`.
pub(super) fn cpu_list(text: &str) -> Parsed<Vec<usize>> {
    let advice = || format!("is not a CPU list; write it like 2-5,8, with CPUs below {MAX_CPUS}");
    let number = |text: &str| {
        text.trim()
            .parse()
            .ok()
            .filter(|cpu| *cpu < MAX_CPUS)
            .ok_or_else(advice)
    };
    let mut cpus = Vec::new();
    for item in list(text) {
        let (first, last) = item.split_once('-').unwrap_or((&item, &item));
        let range = number(first)?..=number(last)?;
        if range.is_empty() {
            return Err(advice());
        }
        for cpu in range {
            if cpus.contains(&cpu) {
                return Err(format!("names CPU {cpu} twice; name each once"));
            }
            cpus.push(cpu);
        }
    }
    if cpus.is_empty() {
        Err(advice())
    } else {
        Ok(cpus)
    }
}

/// CIDR blocks or single addresses. Blocks of IPv4-mapped addresses become IPv4 blocks.
pub(super) fn networks(text: &str) -> Parsed<Vec<IpNet>> {
    let network = |item: &str| {
        let network = item
            .parse()
            .or_else(|_| item.parse::<IpAddr>().map(IpNet::from))
            .map_err(|_| {
                format!(
                    "{item:?} is not a network; write a list like 10.0.0.0/8, 192.0.2.7, fd00::/8"
                )
            })?;
        Ok(
            match (
                network.addr().to_canonical(),
                network.prefix_len().checked_sub(96),
            ) {
                (IpAddr::V4(ip), Some(prefix)) => Ipv4Net::new_assert(ip, prefix).trunc().into(),
                _ => network.trunc(),
            },
        )
    };
    list(text)
        .iter()
        .flat_map(|item| item.split_whitespace())
        .map(network)
        .collect()
}

/// An address to listen on, of which the host or the port may be left out.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Address {
    pub(super) ip: Option<IpAddr>,
    pub(super) port: Option<u16>,
}

impl Address {
    /// Takes whatever was left out from `default`.
    pub(super) fn or(self, default: SocketAddr) -> SocketAddr {
        SocketAddr::new(
            self.ip.unwrap_or(default.ip()),
            self.port.unwrap_or(default.port()),
        )
    }
}

/// `127.0.0.1:8080`, `0.0.0.0` or `8080`. `:8080` means every interface.
pub(super) fn address(text: &str) -> Parsed<Address> {
    let host = |text: &str| match text {
        "" => Some(IpAddr::from(Ipv6Addr::UNSPECIFIED)),
        _ if text.eq_ignore_ascii_case("localhost") => Some(Ipv4Addr::LOCALHOST.into()),
        _ => text
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
            .unwrap_or(text)
            .parse()
            .ok(),
    };
    let (ip, port) = (host(text), text.parse().ok());
    if ip.is_some() || port.is_some() {
        return Ok(Address { ip, port });
    }
    match text
        .rsplit_once(':')
        .map(|(ip, port)| (host(ip), port.parse().ok()))
    {
        Some((ip @ Some(_), port @ Some(_))) => Ok(Address { ip, port }),
        _ => Err(
            "use a port up to 65535, an IP address, or both, such as 8080, \
                  127.0.0.1:8080 or [::]:8080"
                .into(),
        ),
    }
}

pub(super) fn address_or(default: SocketAddr) -> impl Fn(&str) -> Parsed<SocketAddr> {
    move |text| Ok(address(text)?.or(default))
}

/// An address whose host or port, if left out, is that of `setting`'s default.
pub(super) fn address_like(setting: &Setting) -> impl Fn(&str) -> Parsed<SocketAddr> {
    address_or(setting.default.parse().expect("every default parses"))
}

pub(super) fn url_path(text: &str) -> Parsed<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-._~".contains(c);
    match text.starts_with('/') && text.chars().all(is_plain) {
        true => Ok(text.to_owned()),
        false => Err("use a path such as /healthz, with no host or query".into()),
    }
}

pub(super) fn readable_file(text: &str) -> Parsed<PathBuf> {
    let path = PathBuf::from(text);
    let cause = match path.metadata() {
        Ok(metadata) if !metadata.is_file() => "is not a file".to_owned(),
        _ => match File::open(&path) {
            Ok(_) => return Ok(path),
            Err(error) => format!("cannot be read: {error}"),
        },
    };
    Err(format!("{cause}; give the path of a PEM file"))
}

pub(super) fn log_filter(text: &str) -> Parsed<String> {
    const LEVELS: [&str; 6] = ["off", "error", "warn", "info", "debug", "trace"];
    if text.contains(';') && !text.contains('[') {
        return Err("separate its parts with commas, as in warn,orders=debug".into());
    }
    let directives = list(text);
    // Full-width letters and signs would pass for a module's name. Only a span's fields, which
    // are in brackets, may have other text than ASCII.
    let mut outside_brackets = text.split(['[', ']']).step_by(2).flat_map(str::chars);
    if let Some(c) = outside_brackets.find(|c| !c.is_ascii()) {
        let code = u32::from(c);
        return Err(format!(
            "has the character U+{code:04X}; retype it in ASCII, as in warn,orders=debug"
        ));
    }
    // A misspelt level is a valid module name, and would silence every log.
    for word in directives.iter().map(|directive| directive.to_lowercase()) {
        let level = match word.as_str() {
            "warning" => Some("warn"),
            "verbose" => Some("debug"),
            "fatal" | "critical" => Some("error"),
            _ => LEVELS.into_iter().find(|level| {
                let is_shuffled =
                    word.len() == level.len() && level.chars().all(|c| word.contains(c));
                let distance = strsim::damerau_levenshtein(&word, level);
                distance == 1 || (distance == 2 && is_shuffled)
            }),
        };
        if let Some(level) = level {
            return Err(format!(
                "{word} is not a level; did you mean {level}? For a module of that name, write {word}=trace"
            ));
        }
    }
    let filter = directives.join(",");
    match EnvFilter::builder().parse(&filter) {
        Ok(_) => Ok(filter),
        Err(error) => Err(format!("{error}; write it like info or warn,orders=debug")),
    }
}
