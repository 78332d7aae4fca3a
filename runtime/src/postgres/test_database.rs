//! A migrated database for each test, on a server that tests share while they overlap.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Weak};

use bosun_context::error::Result;
use bosun_testing::Postgres;
use sqlx::migrate::Migrator;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tokio::sync::Mutex;

static SERVER: Mutex<Weak<Server>> = Mutex::const_new(Weak::new());

#[derive(Debug)]
struct Server {
    postgres: Postgres,
    databases: Mutex<Databases>,
}

#[derive(Debug, Default)]
struct Databases {
    /// One for each set of migrations.
    templates: HashSet<String>,
    /// Each copy's name, and whether its test still holds it.
    copies: Vec<(String, Weak<()>)>,
    created: u64,
}

/// A PostgreSQL database of one test's own, with the service's migrations applied.
///
/// Tests that run side by side share a [`Postgres`] server, and each gets a copy of a database that
/// was migrated once. The server is stopped and deleted when the last of these is dropped.
#[derive(Debug)]
pub struct Database {
    url: String,
    _held: Arc<()>,
    _server: Arc<Server>,
}

impl Database {
    /// Creates the database. Pass `sqlx::migrate!()`.
    pub async fn migrated(migrations: Migrator) -> Result<Self> {
        let server = Server::shared().await?;
        let url_of = |name: &str| format!("{}&dbname={name}", server.postgres.url());
        let mut databases = server.databases.lock().await;
        let mut owner = PgConnection::connect(server.postgres.url()).await?;
        let mut run = async |sql: String| owner.execute(AssertSqlSafe(sql)).await;

        let scripts = Vec::from_iter(migrations.iter().map(|one| (one.version, &one.checksum)));
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let hash = hasher.hash_one((scripts, &migrations.table_name));
        let template = format!("migrated_{hash:x}");
        if !databases.templates.contains(&template) {
            // An earlier attempt may have failed half-way.
            run(format!("DROP DATABASE IF EXISTS {template}")).await?;
            run(format!("CREATE DATABASE {template}")).await?;
            super::migrate(migrations, &url_of(&template).as_str().into()).await?;
            databases.templates.insert(template.clone());
        }

        let is_finished = |(_, held): &mut (String, Weak<()>)| held.strong_count() == 0;
        for (name, _) in Vec::from_iter(databases.copies.extract_if(.., is_finished)) {
            run(format!("DROP DATABASE {name} WITH (FORCE)")).await?;
        }
        databases.created += 1;
        let (name, held) = (format!("test_{}", databases.created), Arc::new(()));
        run(format!("CREATE DATABASE {name} TEMPLATE {template}")).await?;
        databases.copies.push((name.clone(), Arc::downgrade(&held)));
        Ok(Self {
            url: url_of(&name),
            _held: held,
            _server: Arc::clone(&server),
        })
    }

    /// The database's URL, with a superuser's rights.
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Server {
    async fn shared() -> Result<Arc<Self>> {
        let mut shared = SERVER.lock().await;
        if let Some(server) = shared.upgrade() {
            return Ok(server);
        }
        let server = Arc::new(Self {
            postgres: Postgres::start()?,
            databases: Mutex::default(),
        });
        *shared = Arc::downgrade(&server);
        Ok(server)
    }
}
