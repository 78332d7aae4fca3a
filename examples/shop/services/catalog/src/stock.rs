//! Products and their stock.
//!
//! Invariant: an order takes stock once, and stock never goes below zero.

use bosun::{Error, Result, postgres};
use contracts::catalog::v1::Product;
use tonic::Code;

pub(crate) struct Stock(pub(crate) postgres::Pool);

impl Stock {
    pub(crate) async fn list(&self, after: &str) -> Result<Vec<Product>> {
        let query = sqlx::query_as(
            "SELECT sku, name, price_cents, stock FROM products
             WHERE sku > $1 ORDER BY sku LIMIT 100",
        );
        let rows = query.bind(after).fetch_all(&self.0).await?;
        let product = |(sku, name, price_cents, stock)| Product {
            sku,
            name,
            price_cents,
            stock,
        };
        Ok(rows.into_iter().map(product).collect())
    }

    /// Returns the order's total, in cents.
    pub(crate) async fn reserve(&self, order: &str, sku: &str, quantity: i32) -> Result<i64> {
        let mut transaction = self.0.begin().await?;
        // The lock makes two calls for one product take turns, so a repeat sees the first's row.
        let (price, stock): (i64, i32) =
            sqlx::query_as("SELECT price_cents, stock FROM products WHERE sku = $1 FOR UPDATE")
                .bind(sku)
                .fetch_optional(&mut *transaction)
                .await?
                .ok_or_else(|| Error::not_found("there is no such product"))?;
        let earlier: Option<(String, i32, i64)> = sqlx::query_as(
            "SELECT sku, quantity, total_cents FROM reservations WHERE order_id = $1",
        )
        .bind(order)
        .fetch_optional(&mut *transaction)
        .await?;
        match earlier {
            Some((what, count, total)) if what == sku && count == quantity => return Ok(total),
            Some(_) => return Err(Error::conflict("that order reserved something else")),
            None if stock < quantity => {
                return Err(Error::new(
                    Code::FailedPrecondition,
                    format!("only {stock} left"),
                ));
            }
            None => {}
        }
        let total = price * i64::from(quantity);
        sqlx::query(
            "WITH taken AS (UPDATE products SET stock = stock - $3 WHERE sku = $2)
             INSERT INTO reservations VALUES ($1, $2, $3, $4)",
        )
        .bind(order)
        .bind(sku)
        .bind(quantity)
        .bind(total)
        .execute(&mut *transaction)
        .await?;
        transaction.commit().await?;
        Ok(total)
    }
}
