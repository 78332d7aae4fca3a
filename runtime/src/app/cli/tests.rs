use super::*;

fn run(line: &str) -> Result<Command, clap::Error> {
    let grammar = grammar("orders", "1.2.3", &[("migrate", "Apply migrations")]);
    grammar
        .try_get_matches_from(line.split(' '))
        .and_then(|matches| interpret(&matches))
}

#[test]
fn each_command_is_understood() {
    let migrate = |args: &[&str]| Command::Custom {
        name: "migrate".into(),
        args: args.iter().map(|arg| arg.to_string()).collect(),
    };
    for (line, want) in [
        ("orders", Command::Serve),
        ("orders plan", Command::Plan { json: false }),
        ("orders plan --json", Command::Plan { json: true }),
        ("orders config", Command::Config),
        (
            "orders probe http://a/b",
            Command::Probe {
                url: "http://a/b".into(),
            },
        ),
        ("orders migrate", migrate(&[])),
        ("orders migrate --to 7 -n", migrate(&["--to", "7", "-n"])),
    ] {
        assert_eq!(run(line).unwrap(), want, "{line}");
    }
}

#[test]
fn asking_for_help_never_runs_a_command() {
    assert_eq!(
        run("orders migrate --help").unwrap_err().kind(),
        ErrorKind::DisplayHelp
    );
    let help = run("orders --help").unwrap_err().to_string();
    for part in [
        "Apply migrations",
        "BOSUN_MODEL  [default: boss-worker]",
        "BOSUN_POOL_<NAME>_QUEUE",
    ] {
        assert!(help.contains(part), "{part} is not in {help}");
    }
}

#[test]
fn a_misspelt_command_exits_with_2_and_a_suggestion() {
    let error = run("orders migrat").unwrap_err();
    assert_eq!(error.exit_code(), 2);
    assert!(error.to_string().contains("'migrate'"), "{error}");
}
