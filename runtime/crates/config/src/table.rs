//! Every `BOSUN_*` variable: its name, default, meaning and parser.
//!
//! This is the only list. Reading it yields the settings, and also the rows from which `config`,
//! `--help`, the suggestions for misspelt names and the manual's table are made.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::environment::Environment;
use super::keywords::{Io, LogFormat, Model, Pin};
use super::listener_spec::{self, ListenerSpec};
use super::parse::{self, count, duration_in, or_off, size_in};
use super::pool_spec::{PoolSpec, QUEUE, THREADS};
use super::problem::Problem;
use super::reader::Reader;
use super::settings::{ListenerSettings, Millicores, Settings, Tls};
use super::tree::{Origin, fingerprint};
use super::{auth, hosts};

// One setting to a paragraph reads as a table; one argument to a line does not.
#[rustfmt::skip]
pub(super) fn read(r: &mut Reader, env: &Environment, pools: &[PoolSpec], named: &[ListenerSpec]) -> Settings {
    let timeout = || duration_in("1ms", "7d");
    let (http, max_body, request_timeout);
    // `sources` has taken its settings already. It may hold secrets, so it is never shown.
    let inline = r.optional("BOSUN_CONFIG_TOML", "none",
        "Settings as TOML text. `BOSUN_CONFIG` wins over it. The chart passes those that need a \
         restart this way.",
        |_| Ok(()));
    if inline.is_some() {
        r.last_row().value = "given".into();
    }
    let mut settings = Settings {
        config_file: r.optional("BOSUN_CONFIG", "none",
            "A TOML file of settings, or a folder of `*.toml` files, of which the later name wins. \
             The environment wins over it.",
            |path| Ok(PathBuf::from(path))),

        model: r.value("BOSUN_MODEL", "boss-worker",
            "The thread model: `boss-worker`, `single`, `pooled`, `reuseport`, \
             `thread-per-connection` or `work-stealing`.",
            Model::parse),
        io: r.value("BOSUN_IO", "epoll",
            "`epoll`, `io-uring` or `auto`. Where io_uring is denied, `io-uring` fails to start \
             and `auto` falls back.",
            Io::parse),
        cpu_request: r.optional("BOSUN_CPU_REQUEST", "none",
            "The pod's CPU request, as `2`, `1.5` or `500m`. The chart passes it.",
            parse::millicores).map(Millicores),
        // To Kubernetes, a limit of zero is no limit.
        cpu_limit: r.optional("BOSUN_CPU_LIMIT", "none",
            "The pod's CPU limit. The chart passes it.",
            parse::millicores).filter(|limit| *limit > 0).map(Millicores),
        memory_limit: r.planned("BOSUN_MEMORY_LIMIT", "the cgroup's limit, or the machine's memory",
            "The memory that the process may use. Half of it is the budget for peers' data. The \
             chart passes the pod's limit.",
            size_in("16MiB", "1PiB")),
        boss_threads: r.planned("BOSUN_BOSS_THREADS", "1; with TLS, half the workers, at least 2",
            "Threads that accept connections and do TLS handshakes.",
            count(1..=512)),
        worker_threads: r.planned("BOSUN_WORKER_THREADS", "the CPU budget, rounded down, at least 1",
            "Threads that do I/O and run handlers.",
            count(1..=1024)),
        pin: r.value("BOSUN_PIN", "auto",
            "Pins each reactor to a CPU: `auto`, `on`, `off`, or a CPU list such as `2-5,8`.",
            Pin::parse),
        business_threads: r.planned("BOSUN_BUSINESS_THREADS", "4 for each CPU of the budget, at least 4",
            "Threads of the business pool.",
            count(THREADS)),
        business_queue: r.value("BOSUN_BUSINESS_QUEUE", "1024",
            "Jobs that may wait for the business pool.",
            count(QUEUE)),
        business_nice: r.value("BOSUN_BUSINESS_NICE", "10",
            "How readily the threads of every pool yield the CPU to reactors, from 0 (not at all) \
             to 19.",
            count(0..=19)) as i32,
        pools: pools.iter().map(|declared| pool(r, declared)).collect(),

        // Read here to keep its place in the table, and completed below.
        listeners: { http = listen(r, env); Vec::new() },
        health_path: r.optional("BOSUN_HEALTH_PATH", "none",
            "A path on that port that answers as `/readyz` does, for a load balancer's health check.",
            parse::url_path),
        admin_listen: r.value("BOSUN_ADMIN_LISTEN", "127.0.0.1:9090",
            "Serves `/livez`, `/readyz` and `/metrics`. The image opens it to every interface.",
            parse::address_or(([127, 0, 0, 1], 9090).into())),
        debug_listen: r.value("BOSUN_DEBUG_LISTEN", "127.0.0.1:6060",
            "Serves `/debug/*`, or `off`. Keep it on loopback and use `kubectl port-forward`. If \
             the default port is taken, the service still starts.",
            or_off(parse::address_or(([127, 0, 0, 1], 6060).into()))),
        debug_listen_is_default: !r.last_row().origin.is_given(),
        backlog: r.value("BOSUN_BACKLOG", "4096",
            "Connections that may wait to be accepted. The kernel caps it at `net.core.somaxconn`.",
            count(1..=1_000_000)),
        tcp_keepalive: r.value("BOSUN_TCP_KEEPALIVE", "60s",
            "Silence before the kernel checks that a peer is still there, or `off`.",
            or_off(duration_in("1s", "9h"))),
        recv_buffer: r.optional("BOSUN_RECV_BUFFER", "tuned by the kernel",
            "Each socket's receive buffer. Setting it turns the kernel's own tuning off.",
            size_in("1KiB", "1GiB")),
        send_buffer: r.optional("BOSUN_SEND_BUFFER", "the kernel's",
            "Each socket's send buffer, likewise.",
            size_in("1KiB", "1GiB")),

        max_connections: r.planned("BOSUN_MAX_CONNECTIONS",
            "from the memory budget and the file limit; 256 for `thread-per-connection`",
            "Open connections. At the cap, idle ones give way and new ones wait.",
            count(1..=10_000_000)),
        max_requests: r.planned("BOSUN_MAX_REQUESTS", "from the memory budget, at most 16384",
            "Requests waiting for their handlers. Further ones get 503 or `UNAVAILABLE`.",
            count(1..=10_000_000)),
        max_streams: r.value("BOSUN_MAX_STREAMS", "1024",
            "Streams open at once on one HTTP/2 connection. A client queues further calls.",
            count(1..=1_000_000)) as u32,
        max_body: {
            max_body = r.value("BOSUN_MAX_BODY", "4MiB",
                "A buffered HTTP body, a WebSocket message, or a gRPC message once decompressed. \
                 An HTTP route can raise it, or stream.",
                size_in("128B", "16GiB"));
            max_body
        },
        max_fields: max_fields(r, max_body),
        max_headers: r.value("BOSUN_MAX_HEADERS", "64KiB",
            "A request's headers, all together.",
            size_in("8KiB", "16MiB")),
        max_handshakes: r.value("BOSUN_MAX_HANDSHAKES", "1024",
            "Admission hooks and TLS handshakes under way at once. A handshake that waits for its \
             peer stops counting.",
            count(1..=1_000_000)),

        header_timeout: r.value("BOSUN_HEADER_TIMEOUT", "10s",
            "From accept, or a request's first byte, to the end of its headers.",
            timeout()),
        io_timeout: r.value("BOSUN_IO_TIMEOUT", "30s",
            "How long a peer may let a transfer make no progress, or leave an HTTP/2 ping \
             unanswered. gRPC streams and WebSockets may pause for longer unless memory is short.",
            timeout()),
        idle_timeout: r.value("BOSUN_IDLE_TIMEOUT", "120s",
            "A connection with no request. Keep it above the load balancer's own, often 60s.",
            timeout()),
        request_timeout: {
            request_timeout = r.value("BOSUN_REQUEST_TIMEOUT", "30s",
                "To an HTTP response's headers, not counting a progressing upload. A route can \
                 change it. gRPC follows `grpc-timeout`.",
                timeout());
            request_timeout
        },
        max_connection_age: r.value("BOSUN_MAX_CONNECTION_AGE", "5m",
            "After this, with jitter, a client is asked to reconnect, or `off`. It cuts nothing.",
            or_off(timeout())),
        drain_delay: r.value("BOSUN_DRAIN_DELAY", "0s",
            "How long to go on serving after SIGTERM, with `/readyz` failing. The chart sets `5s`.",
            duration_in("0s", "1h")),
        drain_timeout: drain_timeout(r, request_timeout),
        stall_warn: r.value("BOSUN_STALL_WARN", "250ms",
            "A reactor or task blocked for this long is reported, with its stack.",
            timeout()),
        stall_fatal: r.value("BOSUN_STALL_FATAL", "60s",
            "One blocked for this long fails `/livez`, unless it is a periodic task or a check.",
            timeout()),

        tls: tls(r),
        allow: r.optional("BOSUN_ALLOW", "everyone",
            "The networks that may connect, as a list of CIDR blocks or addresses.",
            parse::networks).unwrap_or_default(),
        deny: r.optional("BOSUN_DENY", "none",
            "The networks that may not. It wins over `BOSUN_ALLOW`. Both look at the TCP peer, or \
             at the client in a PROXY header.",
            parse::networks).unwrap_or_default(),
        proxy_protocol: r.optional("BOSUN_PROXY_PROTOCOL", "none",
            "The networks of TCP load balancers, whose connections must begin with a PROXY header \
             of version 1 or 2. No other peer's header is believed.",
            parse::networks).unwrap_or_default(),

        auth: auth::read(r),
        grpc_reflection: r.value("BOSUN_GRPC_REFLECTION", "on",
            "Serves gRPC reflection. With `off`, a contract's rules are still checked.",
            parse::switch),
        docs: r.value("BOSUN_DOCS", "on",
            "Serves `/docs` and `/openapi.json`, if the service has them.",
            parse::switch),

        forward_headers: r.optional("BOSUN_FORWARD_HEADERS", "none",
            "Headers, such as `x-tenant-id`, that pass from a request to its calls to internal \
             upstreams.",
            hosts::forwarded_headers).unwrap_or_default(),
        internal_hosts: r.optional("BOSUN_INTERNAL_HOSTS", "none",
            "Domains and networks whose upstreams are internal, besides those inside the cluster. \
             Only internal upstreams get `baggage` and forwarded headers.",
            hosts::host_patterns).unwrap_or_default(),

        log_format: r.value("BOSUN_LOG_FORMAT", "auto",
            "`json`, `text`, or `auto`: text on a terminal, and otherwise JSON. `gcp` and `ecs` are JSON with the \
             keys of Google Cloud Logging and of the Elastic Common Schema.",
            LogFormat::parse),
        log_filter: r.value("BOSUN_LOG_FILTER", "info",
            "Which lines are logged, such as `warn,orders=debug`. Warnings are, unless it says otherwise. \
             `RUST_LOG` sets it too.",
            parse::log_filter),
        access_log: r.value("BOSUN_ACCESS_LOG", "off",
            "Logs a line for each request.",
            parse::switch),

        rows: Vec::new(),
    };
    settings.listeners.push(ListenerSettings {
        name: listener_spec::HTTP.into(),
        variable: "BOSUN_LISTEN".into(),
        address: http,
        tls: settings.tls.is_some(),
        idle_timeout: settings.idle_timeout,
    });
    for declared in named {
        settings.listeners.push(listener(r, declared, &settings.listeners[0]));
    }
    settings
}

#[rustfmt::skip]
fn listener(r: &mut Reader, declared: &ListenerSpec, http: &ListenerSettings) -> ListenerSettings {
    let variable = declared.variable();
    let port = if http.address.port() == 0 { 0 } else { declared.port };
    let address = r.optional(&variable, "the declared port, at `BOSUN_LISTEN`'s IP address",
        "Serves a named listener. If `BOSUN_LISTEN` has port 0, any free port is the default.",
        parse::address_or((http.address.ip(), declared.port).into())).unwrap_or((http.address.ip(), port).into());
    r.last_row().value = address.to_string();
    let tls = r.optional(&format!("{variable}_TLS"), "on with `BOSUN_TLS_CERT`",
        "Whether that listener uses TLS.",
        parse::switch).unwrap_or(http.tls);
    r.last_row().value = if tls { "on" } else { "off" }.into();
    ListenerSettings {
        name: declared.name.clone(),
        idle_timeout: declared.idle_timeout.unwrap_or(http.idle_timeout),
        variable, address, tls,
    }
}

#[rustfmt::skip]
fn max_fields(r: &mut Reader, max_body: usize) -> usize {
    let given = r.optional("BOSUN_MAX_FIELDS", "one for each 4 bytes of `BOSUN_MAX_BODY`, at least 1048576",
        "The fields of one gRPC or REST message, at every depth. Each item of a list counts, \
         unless it is a packed number.",
        count(1..=u32::MAX as usize));
    given.unwrap_or_else(|| {
        let fields = (max_body / 4).max(1 << 20);
        r.last_row().value = fields.to_string();
        fields
    })
}

/// By default, a request that began just before the drain has its whole timeout, and time to send
/// its response. The chart does the same sum.
#[rustfmt::skip]
fn drain_timeout(r: &mut Reader, request_timeout: Duration) -> Duration {
    let given = r.optional("BOSUN_DRAIN_TIMEOUT", "`BOSUN_REQUEST_TIMEOUT` and 5s more",
        "How long work in flight may take after that delay.",
        duration_in("0s", "24h"));
    given.unwrap_or_else(|| {
        let timeout = (request_timeout + Duration::from_secs(5)).min(Duration::from_hours(24));
        r.last_row().value = humantime::format_duration(timeout).to_string();
        timeout
    })
}

fn pool(r: &mut Reader, declared: &PoolSpec) -> PoolSpec {
    let mut read = |suffix, meaning, range, declared_size: Option<usize>| {
        let size = r.planned(
            &declared.variable(suffix),
            "as the code declares",
            meaning,
            count(range),
        );
        if let (None, Some(declared_size)) = (size, declared_size) {
            r.last_row().value = declared_size.to_string();
        }
        size
    };
    let threads = read(
        "THREADS",
        "Threads of a named pool.",
        THREADS,
        declared.threads,
    );
    let queue = read(
        "QUEUE",
        "Jobs that may wait for it.",
        QUEUE,
        Some(declared.queue),
    );
    PoolSpec {
        threads: threads.or(declared.threads),
        queue: queue.unwrap_or(declared.queue),
        ..declared.clone()
    }
}

fn listen(r: &mut Reader, env: &Environment) -> SocketAddr {
    let meaning = "Serves HTTP/1.1, HTTP/2 and gRPC, if the service has routes. The image opens it \
                   to every interface. Unless it is set with a port, `PORT` gives the port.";
    let given = r.optional("BOSUN_LISTEN", "127.0.0.1:8080", meaning, parse::address);
    let port = given.and_then(|given| given.port).or_else(|| {
        let text = env.non_empty("PORT")?;
        let port = text.parse().ok();
        if port.is_none() {
            r.refuse(Problem::new(
                "PORT",
                text,
                "use a port up to 65535, or put one in BOSUN_LISTEN",
            ));
        } else if given.is_none() {
            r.last_row().origin = Origin::Alias("PORT".into());
        }
        port
    });
    let address = given
        .unwrap_or_default()
        .or(([127, 0, 0, 1], port.unwrap_or(8080)).into());
    let row = r.last_row();
    row.value = address.to_string();
    row.fingerprint = fingerprint(&row.value);
    address
}

#[rustfmt::skip]
fn tls(r: &mut Reader) -> Option<Tls> {
    let cert = r.optional("BOSUN_TLS_CERT", "none",
        "A PEM file with the certificate chain. It turns TLS on, and is reloaded when it changes.",
        parse::readable_file);
    let key = r.optional("BOSUN_TLS_KEY", "none",
        "A PEM file with that certificate's private key.",
        parse::readable_file);
    let client_ca = r.optional("BOSUN_TLS_CLIENT_CA", "none",
        "A PEM file with the authorities that sign clients' certificates.",
        parse::readable_file);
    let required = r.value("BOSUN_TLS_CLIENT_AUTH", "required",
        "With a client CA, whether a client's certificate is `required` or `optional`.",
        |text| parse::keyword(text, &[("required", true), ("optional", false)]));
    Some(Tls { cert: cert?, key: key?, client_required: required && client_ca.is_some(), client_ca })
}
