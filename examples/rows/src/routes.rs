//! The routes. `bench` compiles this file too, with another `Pool` and `Result`.

use axum::extract::{Path, State};
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;

use super::{Pool, Result};

const BY_ID: &str = "SELECT id, name FROM items WHERE id = $1";

#[derive(Serialize)]
struct Item(i32, String);

fn item((id, name): (i32, String)) -> Item {
    Item(id, name)
}

pub(crate) fn all(pool: Pool) -> Router {
    Router::new()
        .route("/rows/{id}", get(row))
        .route("/pairs/{id}", get(pair))
        .route("/pages/{after}", get(page))
        .with_state(pool)
}

async fn row(State(pool): State<Pool>, Path(id): Path<i32>) -> Result<Json<Item>> {
    let row = sqlx::query_as(BY_ID).bind(id).fetch_one(&pool).await?;
    Ok(Json(item(row)))
}

/// Two rows, in a transaction.
async fn pair(State(pool): State<Pool>, Path(id): Path<i32>) -> Result<Json<[Item; 2]>> {
    let mut transaction = pool.begin().await?;
    let query = |id| sqlx::query_as(BY_ID).bind(id);
    let first = query(id).fetch_one(&mut *transaction).await?;
    let second = query(id.saturating_add(1))
        .fetch_one(&mut *transaction)
        .await?;
    transaction.commit().await?;
    Ok(Json([first, second].map(item)))
}

async fn page(State(pool): State<Pool>, Path(after): Path<i32>) -> Result<Json<Vec<Item>>> {
    let query = sqlx::query_as("SELECT id, name FROM items WHERE id > $1 ORDER BY id LIMIT 1000");
    let rows = query.bind(after).fetch_all(&pool).await?;
    Ok(Json(rows.into_iter().map(item).collect()))
}
