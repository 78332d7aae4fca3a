//! What sqlx's errors say about the database, and what of them the log may show.

use std::io;

use bosun_context::error::{Cause, Classifier, Error};
use sqlx::postgres::{PgDatabaseError, PgErrorPosition, PgSeverity};

inventory::submit!(Classifier { classify, redact });

/// A failure is "unavailable" if the same query might work on another connection.
fn classify(cause: &Cause) -> Option<Error> {
    let error = cause.downcast_ref()?;
    if is_shed(error) {
        return Some(Error::overloaded());
    }
    let has_no_connection = matches!(error, sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed);
    (has_no_connection || ends_connection(error) || is_read_only(error))
        .then(|| Error::unavailable("the database is unavailable"))
}

fn server_error(error: &sqlx::Error) -> Option<&PgDatabaseError> {
    error.as_database_error()?.try_downcast_ref()
}

pub(crate) fn sqlstate(error: &sqlx::Error) -> Option<&str> {
    server_error(error).map(PgDatabaseError::code)
}

/// Whether the server found the fault at a place in the statement's text, and so ran none of it.
pub(crate) fn is_in_text(error: &sqlx::Error) -> bool {
    let position = server_error(error).and_then(PgDatabaseError::position);
    matches!(position, Some(PgErrorPosition::Original(_)))
}

/// Whether a read-only server or transaction has refused a write.
pub(crate) fn is_read_only(error: &sqlx::Error) -> bool {
    sqlstate(error) == Some("25006")
}

pub(crate) fn ends_connection(error: &sqlx::Error) -> bool {
    match server_error(error) {
        // A pooler's own errors are of the class "connection exception", and name no routine.
        Some(error) => {
            matches!(error.severity(), PgSeverity::Fatal | PgSeverity::Panic)
                || (error.code().starts_with("08") && error.routine().is_none())
        }
        None => matches!(error, sqlx::Error::Io(_) | sqlx::Error::Tls(_)),
    }
}

pub(crate) fn cannot_connect(cause: sqlx::Error) -> Error {
    Error::unavailable("cannot connect to PostgreSQL").caused_by(cause)
}

pub(crate) fn shed() -> sqlx::Error {
    io::Error::new(io::ErrorKind::ResourceBusy, "the pool is overloaded").into()
}

pub(crate) fn is_shed(error: &sqlx::Error) -> bool {
    matches!(error, sqlx::Error::Io(error) if error.kind() == io::ErrorKind::ResourceBusy)
}

pub(crate) fn connection_lost() -> sqlx::Error {
    let why = "the connection no longer reaches its server process";
    io::Error::new(io::ErrorKind::ConnectionAborted, why).into()
}

pub(crate) fn unfit_for_plain_sqlx() -> sqlx::Error {
    let why = "this pooler does not track prepared statements, so outside a transaction plain sqlx \
               could run another client's; use PgBouncer 1.21 or later with \
               max_prepared_statements above 0, or session mode";
    sqlx::Error::Configuration(why.into())
}

/// An error in connecting quotes the user, the database or the host, which are parts of a secret.
fn redact(cause: &Cause, text: &mut String) {
    if let Some(error) = cause.downcast_ref().filter(|error| ends_connection(error)) {
        let message = error.to_string();
        if let Some(start) = text.find(&message) {
            // What follows is the error's own causes, which may repeat the names.
            text.replace_range(start.., &without_names(&message));
        }
    }
}

/// Leaves out what is quoted, and what follows a phrase that introduces a name.
fn without_names(message: &str) -> String {
    const PHRASES: [&str; 4] = [
        "no such database",
        "no such user",
        "only valid for",
        "file: ",
    ];
    let ends = PHRASES.map(|phrase| message.find(phrase).map(|at| at + phrase.len()));
    let message = &message[..ends.into_iter().flatten().min().unwrap_or(message.len())];
    let parts = message.split(['"', '«', '»']).enumerate();
    String::from_iter(parts.map(|(index, part)| if index % 2 == 0 { part } else { "(hidden)" }))
}

#[cfg(test)]
mod tests;
