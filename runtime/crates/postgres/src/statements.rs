//! What a pool remembers of each statement, so that a text is read once and not for each query.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use sqlx::SqlStr;

use crate::durations::{Durations, Series};
use crate::shape::Shape;
use crate::sql::Outline;

const MAX_STATEMENTS: usize = 1024;
/// In bytes. A longer text is nearly always a batch that a program has built, and is used once.
const MAX_LENGTH: usize = 16 * 1024;

pub(crate) struct Statement {
    pub(crate) outline: Outline,
    pub(crate) series: Arc<Series>,
    pub(crate) shape: Mutex<Shape>,
    /// Since statements were last forgotten.
    is_used_again: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Statements {
    known: RwLock<HashMap<SqlStr, Arc<Statement>>>,
    pub(crate) durations: Durations,
}

impl Statements {
    pub(crate) fn get(&self, sql: &SqlStr) -> Arc<Statement> {
        if let Some(statement) = self.known.read().get(sql.as_str()) {
            statement.is_used_again.store(true, Relaxed);
            return Arc::clone(statement);
        }
        let outline = Outline::of(sql.as_str());
        let statement = Arc::new(Statement {
            series: self.durations.series(&outline),
            outline,
            shape: Mutex::default(),
            is_used_again: AtomicBool::new(false),
        });
        if sql.as_str().len() <= MAX_LENGTH {
            let mut known = self.known.write();
            if known.len() >= MAX_STATEMENTS {
                let mut room = 0..MAX_STATEMENTS * 3 / 4;
                known.retain(|_, one| {
                    one.is_used_again.swap(false, Relaxed) && room.next().is_some()
                });
            }
            known.insert(sql.clone(), Arc::clone(&statement));
        }
        statement
    }
}
