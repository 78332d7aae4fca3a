use std::fs;

use super::*;

const BASE: &str = "postgres://ada:hunter2@db/orders";

fn parse(url: &str) -> Result<DatabaseUrl, String> {
    parse_with(url, &[])
}

fn parse_with(url: &str, variables: &[(&str, &str)]) -> Result<DatabaseUrl, String> {
    let env = |name: &str| Some(variables.iter().find(|own| own.0 == name)?.1.to_owned());
    DatabaseUrl::parse_with(&url.into(), env).map_err(|error| error.to_string())
}

fn mode(url: &DatabaseUrl) -> String {
    format!("{:?}", url.options().get_ssl_mode())
}

#[test]
fn a_bad_url_is_refused_without_being_quoted() {
    let good = parse("postgresql://ada:hunter2@db/orders\r\n").unwrap();
    assert_eq!(good.options().get_database(), Some("orders"));
    for (url, want) in [
        ("ada:hunter2@db:5432/orders", "should read"),
        ("mysql://ada:hunter2@db/orders", "should read"),
        ("postgres://ada:hunter2#@db/orders", "should read"),
        ("postgres://ada:12#hunter2@db/orders", "should read"),
        ("postgres://ada:12/hunter2@db/orders", "should read"),
        ("postgres://ada:12?hunter2@db/orders", "number 1"),
        ("postgres://db?sslmode=hunter2", "unknown sslmode"),
        ("postgres://db?user=ada&sslmdoe=hunter2", "number 2"),
        ("postgres://ada:hunter2@a,b/orders", "several hosts"),
        (
            "postgres://ada:hunter2@a:5432,b:5432/orders",
            "several hosts",
        ),
        ("postgres:///orders?host=a,hunter2", "several hosts"),
        ("postgres://db?sslcert=hunter2", "both sslcert and sslkey"),
        (
            "postgres://db?sslrootcert=system&sslmode=require",
            "verify-full",
        ),
        (
            "postgres://db?sslcert=c&sslkey=-----BEGIN%20ENCRYPTED%20KEY&sslpassword=hunter2",
            "unencrypted",
        ),
    ] {
        let error = parse(url).err().expect(url);
        assert!(
            error.contains(want) && !error.contains("hunter2"),
            "{url}: {error}"
        );
    }
}

#[test]
fn a_parameter_is_refused_only_if_it_asks_for_what_sqlx_does_not_do() {
    for parameter in [
        "target_session_attrs=read-write",
        "channel_binding=require",
        "gssencmode=require",
        "require_auth=scram-sha-256",
        "sslcrl=/tls/revoked.pem",
        "ssl_min_protocol_version=TLSv1.3",
        "sslnegotiation=direct",
        "service=orders",
        "ssl=true",
    ] {
        let error = parse(&format!("{BASE}?{parameter}"))
            .err()
            .expect(parameter);
        let name = parameter.split('=').next().unwrap();
        assert!(
            error.contains(&format!("has {name}, which sqlx cannot honour")),
            "{error}"
        );
    }
    let harmless = "target_session_attrs=any&channel_binding=prefer&connect_timeout=5&sslcrl=\
                    &sslpassword=hunter2&options=-c%20a%3Db&options[c]=d&application_name=x%2By";
    let options = parse(&format!("{BASE}?{harmless}")).unwrap().options();
    assert_eq!(options.get_options(), Some("-c a=b -c c=d"));
    assert_eq!(options.get_application_name(), Some("x+y"));
}

#[test]
fn tls_is_as_strict_as_libpqs_or_the_url_is_refused() {
    let home = tempfile::tempdir().unwrap();
    let variables = [("HOME", home.path().to_str().unwrap())];
    let parse = |parameters| parse_with(&format!("{BASE}?{parameters}"), &variables);
    let assert_refused = |parameters| {
        let error = parse(parameters).err().expect(parameters);
        assert!(error.contains("use sslmode=verify-full"), "{error}");
    };
    for (parameters, want) in [
        ("sslmode=require", "Require"),
        ("sslmode=verify-full&sslrootcert=ca.crt", "VerifyFull"),
        ("sslrootcert=system", "VerifyFull"),
        ("sslmode=allow", "Prefer"),
    ] {
        assert_eq!(mode(&parse(parameters).unwrap()), want);
    }
    assert_refused("sslmode=require&sslrootcert=ca.crt");
    assert_refused("sslmode=verify-ca&sslrootcert=ca.crt");
    assert_refused("sslmode=verify-ca");

    fs::create_dir(home.path().join(".postgresql")).unwrap();
    fs::write(home.path().join(DEFAULT_ROOT_CERT), "ours").unwrap();
    assert_refused("sslmode=require");
    let url = parse("sslmode=verify-full").unwrap();
    assert!(url.certificates() == [Some(Pem::new(b"ours"))]);
}

#[test]
fn a_variable_is_judged_as_its_parameter_is_unless_the_url_has_that() {
    for (variable, name, bad, good) in [
        ("PGSSLMODE", "sslmode", "verify_full", "verify-full"),
        ("PGCHANNELBINDING", "channel_binding", "require", "prefer"),
        ("PGGSSENCMODE", "gssencmode", "require", "disable"),
        ("PGREQUIREAUTH", "require_auth", "scram-sha-256", ""),
        ("PGREQUIRESSL", "requiressl", "1", "0"),
        ("PGSSLCRL", "sslcrl", "/tls/revoked.pem", ""),
        ("PGSERVICE", "service", "orders", ""),
        (
            "PGSSLMINPROTOCOLVERSION",
            "ssl_min_protocol_version",
            "TLSv1.3",
            "TLSv1.2",
        ),
        (
            "PGTARGETSESSIONATTRS",
            "target_session_attrs",
            "read-write",
            "any",
        ),
        ("PGHOST", "host", "a,b", "db"),
        ("PGHOSTADDR", "hostaddr", "db", "10.0.0.1"),
        ("PGPORT", "port", "tcp://10.0.0.1:5432", "6432"),
    ] {
        let (bare, with) = ("postgres:///orders", |value| {
            format!("postgres:///orders?{name}={value}")
        });
        let error = parse_with(bare, &[(variable, bad)]).err().expect(variable);
        let as_parameter = error.replace(&format!("variable {variable}"), "database URL");
        assert!(error.contains(variable), "{error}");
        assert_eq!(parse(&with(bad)).err(), Some(as_parameter));
        parse_with(bare, &[(variable, good)]).unwrap();
        parse_with(&with(good), &[(variable, bad)]).unwrap();
    }
    let from_a_secret = parse_with(BASE, &[("PGSSLMODE", "verify-full\r\n")]).unwrap();
    assert_eq!(mode(&from_a_secret), "VerifyFull");
    assert!(parse_with(BASE, &[("PGSSLMODE", "verify-ca")]).is_err());
    let in_authority = [
        ("PGHOST", "a,b"),
        ("PGPORT", "none"),
        ("PGPASSFILE", "/pgpass"),
    ];
    parse_with("postgres://db:5432/orders", &in_authority).unwrap();
}

#[test]
fn a_sockets_folder_becomes_the_host() {
    for url in [
        "postgres://ada@%2Frun%2Fpg/orders",
        "postgres:///orders?host=/run/pg",
        "postgresql://ada:hunter2@/orders?host=/run/pg",
        "postgresql://ada@:5433/orders?host=%2Frun%2Fpg",
    ] {
        let options = parse(url).unwrap().options();
        assert_eq!(
            (options.get_host(), options.get_socket()),
            ("/run/pg", None)
        );
    }
}

proptest::proptest! {
    #[test]
    fn no_password_is_quoted_or_taken_for_the_host(
        before in "[0-9/?#&=@:,%]{0,4}",
        after in "[0-9/?#&=:,%]{0,4}",
    ) {
        match parse(&format!("postgres://ada:{before}hunter2{after}@db/orders")) {
            Ok(url) => assert_eq!(url.options().get_host(), "db"),
            Err(error) => assert!(!error.contains("hunter2") && !error.contains("ada")),
        }
    }
}
