//! What sqlx's errors say about the database, and what of them the log may show.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bosun_context::error::{Cause, Classifier, Error};
use sqlx::postgres::{PgDatabaseError, PgSeverity};

const READ_ONLY_TRANSACTION: &str = "25006";

static READ_ONLY_ERRORS: AtomicU64 = AtomicU64::new(0);

inventory::submit!(Classifier { classify, redact });

/// How many writes a read-only server has refused. When the count grows, pools look for a new
/// primary. sqlx's pool does not see the errors of its queries, so they are counted as `?` converts
/// them.
pub(super) fn read_only_errors() -> u64 {
    READ_ONLY_ERRORS.load(Relaxed)
}

fn classify(cause: &Cause) -> Option<Error> {
    let error = cause.downcast_ref()?;
    is_unavailable(error).then(|| Error::unavailable("the database is unavailable"))
}

/// Whether the same query might work on another connection.
fn is_unavailable(error: &sqlx::Error) -> bool {
    if server_error(error).is_some_and(|error| error.code() == READ_ONLY_TRANSACTION) {
        READ_ONLY_ERRORS.fetch_add(1, Relaxed);
        return true;
    }
    matches!(error, sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed) || ends_connection(error)
}

fn server_error(error: &sqlx::Error) -> Option<&PgDatabaseError> {
    error.as_database_error()?.try_downcast_ref()
}

fn ends_connection(error: &sqlx::Error) -> bool {
    match server_error(error) {
        // A pooler's own errors are of the class "connection exception", and name no routine.
        Some(error) => {
            matches!(error.severity(), PgSeverity::Fatal | PgSeverity::Panic)
                || (error.code().starts_with("08") && error.routine().is_none())
        }
        None => matches!(error, sqlx::Error::Io(_) | sqlx::Error::Tls(_)),
    }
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
pub(super) fn without_names(message: &str) -> String {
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
