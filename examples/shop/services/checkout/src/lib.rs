//! The shop's accounts and orders, over HTTP.

mod accounts;
mod http;
mod orders;
mod outbox;
mod settings;
mod storefront;

use std::time::Duration;

use contracts::{
    catalog::v1::catalog_client::CatalogClient, checkout::v1::storefront_server::StorefrontServer,
};

use crate::{
    accounts::Accounts, http::Shop, orders::Orders, outbox::Outbox, settings::Settings,
    storefront::Storefront,
};

/// What the service declares before it starts.
pub fn service() -> bosun::Service {
    bosun::service!()
        // A hash takes 19 MiB, so the number of threads bounds the memory that logins can take.
        .pool(bosun::PoolSpec::cpu("hash").threads(2).queue(64))
        .alias("database_url", "DATABASE_URL")
        .command("migrate", "Apply the migrations", migrate)
        .command(
            "forget-sessions",
            "Delete the expired sessions",
            forget_sessions,
        )
}

/// Runs once, before the service is ready.
pub async fn setup(app: &mut bosun::App, settings: Settings) -> bosun::Result<()> {
    let database = bosun::postgres::pool(app, &settings.database_url)?;
    let accounts = Accounts {
        database: database.clone(),
        hashing: app.pool("hash")?,
    };
    let outbox = match &settings.nats_url {
        Some(url) => Some(Outbox::new(database.clone(), url).await?),
        None => None,
    };
    let orders = Orders {
        outbox: outbox.clone(),
        database,
        catalog: CatalogClient::new(bosun::client::grpc(&settings.catalog)?),
        tasks: app.tasks(),
    };
    app.grpc(StorefrontServer::new(Storefront(orders.catalog.clone())));
    app.rest(contracts::DESCRIPTORS);
    app.http(http::routes(Shop {
        accounts,
        orders: orders.clone(),
    }));
    app.every("pending orders", Duration::from_secs(5), move || {
        orders.clone().settle_pending()
    });
    if let Some(outbox) = outbox {
        app.every("outbox", Duration::from_secs(5), move || {
            outbox.clone().announce_the_rest()
        });
    }
    Ok(())
}

/// Once is enough for all replicas, so the chart runs it as a cron job.
async fn forget_sessions(settings: bosun::postgres::Settings, _: Vec<String>) -> bosun::Result<()> {
    let database = bosun::postgres::connect(&settings.database_url).await?;
    let delete = sqlx::query("DELETE FROM sessions WHERE expires_at < now()");
    let sessions = delete.execute(&database).await?.rows_affected();
    tracing::info!(sessions, "expired sessions deleted");
    Ok(())
}

async fn migrate(settings: bosun::postgres::Settings, args: Vec<String>) -> bosun::Result<()> {
    if !args.is_empty() {
        return Err(bosun::Error::invalid("migrate takes no arguments"));
    }
    bosun::postgres::migrate(sqlx::migrate!(), &settings.database_url).await
}
