//! Tells the rest of the shop of each order.
//!
//! Invariant: an order is marked as announced only once the broker has stored it. So an absent
//! broker delays receipts, loses none, and fails no order.

use async_nats::{ConnectOptions, jetstream};
use bosun::{Result, Secret, postgres};
use events::OrderPlaced;

#[derive(Clone)]
pub(crate) struct Outbox {
    database: postgres::Pool,
    nats: jetstream::Context,
}

impl Outbox {
    /// Does not wait for the broker.
    pub(crate) async fn new(database: postgres::Pool, nats_url: &Secret) -> Result<Self> {
        let options = ConnectOptions::new().retry_on_initial_connect();
        let nats = jetstream::new(options.connect(nats_url.expose()).await?);
        Ok(Self { database, nats })
    }

    /// Called for a request, this continues its trace.
    pub(crate) async fn announce(self, id: String) -> Result<()> {
        let select = "SELECT account, sku, quantity, total_cents FROM orders WHERE id = $1";
        let row = sqlx::query_as(select).bind(&id).fetch_one(&self.database);
        let (account, sku, quantity, total_cents) = row.await?;
        let order = OrderPlaced {
            id,
            account,
            sku,
            quantity,
            total_cents,
        };
        if order.publish(&self.nats).await.is_err() {
            events::stream(&self.nats).await?;
            order.publish(&self.nats).await?;
        }
        let update = sqlx::query("UPDATE orders SET announced = true WHERE id = $1");
        update.bind(order.id).execute(&self.database).await?;
        Ok(())
    }

    /// Announces the orders that a crash or an absent broker left out.
    pub(crate) async fn announce_the_rest(self) -> Result<()> {
        let select = sqlx::query_scalar(
            "SELECT id FROM orders
             WHERE state = 'placed' AND NOT announced AND created_at < now() - interval '5 seconds'
             ORDER BY created_at LIMIT 100",
        );
        for id in select.fetch_all(&self.database).await? {
            self.clone().announce(id).await?;
        }
        Ok(())
    }
}
