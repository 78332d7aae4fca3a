//! Reads a table of PostgreSQL. The benchmark's peer has the same routes, on sqlx's own pool.

mod routes;

use std::process::ExitCode;

use bosun::Result;
use bosun::postgres::{self, Pool};

fn main() -> ExitCode {
    let service = bosun::service!().alias("database_url", "DATABASE_URL");
    service.run(async |app, settings: postgres::Settings| {
        let pool = postgres::pool(app, &settings.database_url)?;
        app.http(routes::all(pool));
        Ok(())
    })
}
