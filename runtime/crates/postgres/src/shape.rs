//! Keeps a prepared statement's columns from changing unseen behind a tracking pooler.
//!
//! sqlx decodes rows by the columns that a statement had when sqlx prepared it. The server refuses
//! to run a statement whose columns have changed since. But a pooler silently prepares the
//! statement afresh on other server connections, so after a migration sqlx could read one column as
//! another. Bosun therefore prepares a *guarded* text, which the server accepts only while the
//! statement has the columns that Bosun saw:
//!
//! ```sql
//! WITH bosun_rows AS NOT MATERIALIZED (SELECT * FROM users),
//!     bosun_types AS (SELECT ARRAY[coalesce("id", NULL)] = ARRAY[NULL::integer] FROM bosun_rows),
//!     bosun_width AS (TABLE bosun_rows UNION ALL SELECT NULL::integer)
//! SELECT "id" FROM bosun_rows
//! ```
//!
//! The two checks are made while the text is analysed. Nothing reads from them, so they are never
//! planned or run.

use std::sync::Arc;

use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Column, Row, SqlSafeStr, SqlStr};

/// What is known of one statement's columns.
#[derive(Clone, Default)]
pub(crate) enum Shape {
    /// No row has been read.
    #[default]
    Unknown,
    /// Each column's name and type.
    Seen(Columns),
    Guarded(SqlStr),
    /// The server takes no guard for these columns, as when two have one name.
    Unguardable(Columns),
    /// The server has refused a text that it took before. A pooler keeps such a statement for as
    /// long as the server connection lives, so the next text must differ.
    Changed,
}

#[derive(Clone)]
pub(crate) struct Columns {
    all: Arc<[(String, u32)]>,
    salt: u32,
}

impl Shape {
    /// Learns from a row that was described just before it was read.
    pub(crate) fn see(&mut self, row: &PgRow) {
        let column = |column: &sqlx::postgres::PgColumn| {
            let oid = column.type_info().oid().map_or(0, |oid| oid.0);
            (column.name().to_owned(), oid)
        };
        let all = row.columns().iter().map(column).collect();
        let salt = match self {
            Self::Unknown => 0,
            Self::Changed => fastrand::u32(..),
            // The first refusal may have been of a statement that a pooler kept for another pod.
            Self::Unguardable(old) if old.all != all || old.salt == 0 => fastrand::u32(..),
            Self::Seen(_) | Self::Guarded(_) | Self::Unguardable(_) => return,
        };
        *self = Self::Seen(Columns { all, salt });
    }
}

impl Columns {
    /// Asks for the names of the columns' types, as a cast would write them.
    pub(crate) fn ask_types(&self) -> String {
        let name = |(_, oid): &(String, u32)| format!("format_type({oid}, -1)");
        format!("SELECT {}", list(self.all.iter().map(name)))
    }

    /// `types` answers [`Self::ask_types`]. `sql` must not end in a semicolon or a comment.
    pub(crate) fn guard(&self, sql: &str, types: &PgRow) -> sqlx::Result<SqlStr> {
        let quote = |(name, _): &(String, u32)| format!("\"{}\"", name.replace('"', "\"\""));
        let names = Vec::from_iter(self.all.iter().map(quote));
        let null = |index| Ok(format!("NULL::{}", types.try_get::<&str, _>(index)?));
        let nulls = (0..names.len())
            .map(null)
            .collect::<sqlx::Result<Vec<_>>>()?;
        // Arrays compare only if their types are the same. `coalesce` takes a domain off.
        let same = |(name, null)| format!("ARRAY[coalesce({name}, NULL)] = ARRAY[{null}]");
        let text = format!(
            "WITH bosun_rows AS NOT MATERIALIZED ({sql}), \
             bosun_types AS (SELECT {} FROM bosun_rows), \
             bosun_width AS (TABLE bosun_rows UNION ALL SELECT {}) \
             SELECT {} FROM bosun_rows /* {:x} */",
            list(names.iter().zip(&nulls).map(same)),
            nulls.join(", "),
            names.join(", "),
            self.salt,
        );
        Ok(AssertSqlSafe(Arc::<str>::from(text)).into_sql_str())
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}
