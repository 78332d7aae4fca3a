use super::*;

#[test]
fn a_lost_connection_is_unavailable_and_is_logged_without_names_however_it_is_wrapped() {
    let lost = || sqlx::Error::Io(io::Error::other(r#"no route for "ada""#));
    for error in [
        Error::from(lost()),
        Error::from(sqlx::migrate::MigrateError::Execute(lost())),
        Error::unavailable("try later").caused_by(lost()),
    ] {
        assert_eq!(error.status(), 503);
        let logged = error.to_string();
        assert!(logged.ends_with("no route for (hidden)"), "{logged}");
    }
    assert_eq!(Error::from(sqlx::Error::RowNotFound).status(), 500);
}
