//! The handles through which a caller holds a connection.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use sqlx::{PgConnection, SqlSafeStr, SqlStr};

use crate::errors::unfit_for_plain_sqlx;
use crate::lender::Lease;
use crate::link::Link;
use crate::observer::{Observation, Observer};
use crate::pooler;
use crate::query::{Query, Sink};
use crate::route::Route;

/// A connection of a [`Pool`](crate::Pool). `&mut Connection` is an sqlx `Executor`.
///
/// A [`Transaction`] and a [`PoolConnection`] both dereference to this, so take `&mut Connection`
/// in a function that can be called with either.
pub struct Connection {
    pub(crate) lease: Lease,
    pub(crate) observer: Arc<Observer>,
}

impl Connection {
    /// Begins a transaction or, inside one, a savepoint.
    pub async fn begin(&mut self) -> sqlx::Result<Transaction<'_>> {
        let mut observation = self.observer.start(&"BEGIN".into_sql_str());
        observation.connected();
        observation.end(self.lease.begin(None).await)?;
        Ok(Transaction::open(Holder::Borrowed(self)))
    }

    /// sqlx's own connection, for `COPY` or for a library that needs one.
    ///
    /// Queries on it have no span or metric, and are not guarded against a migration behind a
    /// pooler. Behind a pooler that does not track prepared statements, this fails outside a
    /// transaction.
    pub async fn plain(&mut self) -> sqlx::Result<&mut PgConnection> {
        self.lease.settle().await?;
        if self.lease.route == Route::Forgetful && !self.lease.is_in_transaction().await? {
            return Err(unfit_for_plain_sqlx());
        }
        Ok(self.lease.raw())
    }

    pub(crate) async fn run(
        &mut self,
        query: &mut Query,
        sink: &mut impl Sink,
    ) -> sqlx::Result<()> {
        let observation = self.observer.start(&query.sql);
        run(&mut self.lease, observation, query, sink).await
    }
}

pub(crate) async fn run(
    link: &mut Link,
    mut observation: Observation<'_>,
    query: &mut Query,
    sink: &mut impl Sink,
) -> sqlx::Result<()> {
    observation.connected();
    let statement = &observation.statement;
    let result = if link.route.is_multiplexed() {
        Box::pin(pooler::run(link, statement, query, sink)).await
    } else {
        link.may_be_in_transaction |= statement.outline.may_begin_transaction;
        link.send(query, sink).await
    };
    observation.end(result)
}

/// A connection from [`Pool::acquire`](crate::Pool::acquire), which goes back when dropped.
#[derive(Debug)]
pub struct PoolConnection(pub(crate) Connection);

/// A transaction or a savepoint, which is rolled back if it is dropped.
///
/// Pass `&mut *transaction` to a query.
#[derive(Debug)]
pub struct Transaction<'c> {
    holder: Holder<'c>,
    is_open: bool,
}

#[derive(Debug)]
pub(crate) enum Holder<'c> {
    Owned(Connection),
    Borrowed(&'c mut Connection),
}

impl<'c> Transaction<'c> {
    pub(crate) fn open(holder: Holder<'c>) -> Self {
        Self {
            holder,
            is_open: true,
        }
    }

    /// Commits the transaction, or releases the savepoint.
    pub async fn commit(self) -> sqlx::Result<()> {
        self.end("COMMIT".into_sql_str(), true).await
    }

    /// Undoes the transaction, or what was done since the savepoint.
    pub async fn rollback(self) -> sqlx::Result<()> {
        self.end("ROLLBACK".into_sql_str(), false).await
    }

    async fn end(mut self, name: SqlStr, commits: bool) -> sqlx::Result<()> {
        let Connection { lease, observer } = &mut *self;
        let mut observation = observer.start(&name);
        observation.connected();
        observation.end(match commits {
            true => lease.commit().await,
            false => lease.rollback().await,
        })?;
        self.is_open = false;
        Ok(())
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if self.is_open {
            self.lease.queue_rollback();
        }
    }
}

impl Deref for Transaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        match &self.holder {
            Holder::Owned(connection) => connection,
            Holder::Borrowed(connection) => connection,
        }
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        match &mut self.holder {
            Holder::Owned(connection) => connection,
            Holder::Borrowed(connection) => connection,
        }
    }
}

impl Deref for PoolConnection {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl DerefMut for PoolConnection {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.0
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}
