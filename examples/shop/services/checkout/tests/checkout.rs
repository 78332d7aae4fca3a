//! Starts both real services, each on a database of its own, and shops as a customer does.

use std::{collections::BTreeSet, fs, process::Stdio, time::Duration};

use bosun::{
    Result,
    testing::{self, Database, TestService},
};
use events::{OrderPlaced, testing::Nats};
use futures_util::future::try_join_all;
use reqwest::{RequestBuilder, StatusCode};
use serde_json::{Value, json};
use sqlx::PgPool;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    process::Command,
    time::{sleep, timeout},
};

const PASSWORD: &str = "correct horse";
/// Less than the minute after which a pending order is settled anyway.
const PATIENCE: Duration = Duration::from_secs(45);

/// Both services, and Ada's session. Fields are dropped in order, so the databases go last.
struct Shop {
    token: String,
    checkout: TestService,
    catalog: TestService,
    checkout_database: Database,
    catalog_database: Database,
}

impl Shop {
    async fn open() -> Result<Self> {
        Self::open_with(&[]).await
    }

    async fn open_with(more: &[(&str, &str)]) -> Result<Self> {
        let catalog_database = Database::migrated(sqlx::migrate!("../catalog/migrations")).await?;
        let checkout_database = Database::migrated(sqlx::migrate!()).await?;
        let settings = [("DATABASE_URL", catalog_database.url())];
        let catalog = testing::start_with(catalog::service(), settings, catalog::setup).await?;
        let address = catalog.addr().to_string();
        let settings = [
            ("DATABASE_URL", checkout_database.url()),
            ("APP_CATALOG", &address),
        ];
        let settings = [&settings, more].concat();
        let checkout = testing::start_with(checkout::service(), settings, checkout::setup).await?;
        let token = String::new();
        let mut shop = Self {
            token,
            checkout,
            catalog,
            checkout_database,
            catalog_database,
        };
        shop.token = shop.join("ada").await?;
        Ok(shop)
    }

    /// Opens an account and returns a session's token.
    async fn join(&self, name: &str) -> Result<String> {
        let account = json!({"name": name, "password": PASSWORD});
        self.post("/accounts", &account)
            .send()
            .await?
            .error_for_status()?;
        let (_, session) = answer(self.post("/sessions", &account)).await?;
        Ok(session["token"].as_str().ok_or("no token")?.to_owned())
    }

    fn post(&self, path: &str, body: &Value) -> RequestBuilder {
        let request = self.checkout.http().post(self.checkout.url(path));
        request.bearer_auth(&self.token).json(body)
    }

    async fn get(&self, path: &str) -> Result<Value> {
        let request = self.checkout.http().get(self.checkout.url(path));
        Ok(request
            .bearer_auth(&self.token)
            .send()
            .await?
            .error_for_status()?
            .json()
            .await?)
    }

    async fn await_placed(&self) -> Result<()> {
        until(async || Ok(self.get("/orders").await?[0]["state"] == "placed")).await
    }
}

fn order(sku: &str, quantity: impl Into<Value>) -> Value {
    json!({"sku": sku, "quantity": quantity.into(), "password": PASSWORD})
}

async fn answer(request: RequestBuilder) -> Result<(StatusCode, Value)> {
    let response = request.send().await?;
    Ok((response.status(), response.json().await?))
}

async fn until(condition: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let polling = async {
        while !condition().await? {
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    };
    timeout(PATIENCE, polling).await?
}

#[tokio::test]
async fn an_order_takes_stock_and_only_its_customer_sees_it() -> Result<()> {
    let mut shop = Shop::open().await?;
    let (status, placed) = answer(shop.post("/orders", &order("rope", 2))).await?;
    assert_eq!(
        (status, &placed["total_cents"]),
        (StatusCode::CREATED, &json!(2500))
    );
    assert_eq!(shop.get("/orders").await?, json!([placed]));
    assert_eq!(shop.get("/products?after=anchor").await?[0]["stock"], 998);
    shop.token = shop.join("bob").await?;
    assert_eq!(shop.get("/orders").await?, json!([]));
    shop.token = "made-up".into();
    assert_eq!(
        answer(shop.post("/orders", &order("rope", 2))).await?.0,
        401
    );
    Ok(())
}

#[tokio::test]
async fn refusals_are_problem_documents_that_say_why() -> Result<()> {
    let shop = Shop::open().await?;
    let account = |name, password| json!({"name": name, "password": password});
    let impostor = json!({"sku": "rope", "quantity": 1, "password": "wrong horse"});
    for (path, body, status, detail) in [
        ("/accounts", account("ada", PASSWORD), 409, "taken"),
        ("/accounts", account("a\0b", PASSWORD), 400, "name has"),
        ("/accounts", account("bob", "short"), 400, "password has"),
        ("/accounts", json!({"name": "bob"}), 422, "password"),
        ("/accounts", json!({"name": "b".repeat(5000)}), 413, ""),
        ("/sessions", account("ada", "wrong horse"), 401, "wrong"),
        ("/sessions", account("nobody", PASSWORD), 401, "wrong"),
        ("/orders", impostor, 403, "wrong"),
        ("/orders", order("rope", 0), 400, "quantity"),
        ("/orders", order("rope", 1.5), 400, "whole number"),
        ("/orders", order("rope", 1e30), 400, "from 1 to 100"),
        ("/orders", order("kraken", 1), 404, "no such product"),
        ("/orders", order("anchor", 6.0), 409, "only 5 left"),
    ] {
        let (got, problem) = answer(shop.post(path, &body)).await?;
        assert_eq!(
            (got.as_u16(), &problem["status"]),
            (status, &json!(status)),
            "{problem}"
        );
        assert!(problem["detail"].to_string().contains(detail), "{problem}");
    }
    assert_eq!(shop.get("/orders").await?[0]["state"], "refused");
    Ok(())
}

#[tokio::test]
async fn an_order_is_finished_after_its_client_hangs_up() -> Result<()> {
    let shop = Shop::open().await?;
    let stock = PgPool::connect(shop.catalog_database.url()).await?;
    let mut hold = stock.begin().await?;
    sqlx::query("SELECT FROM products FOR UPDATE")
        .execute(&mut *hold)
        .await?;

    let body = order("rope", 1).to_string();
    let request = format!(
        "POST /orders HTTP/1.1\r\nhost: shop\r\nauthorization: Bearer {}\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        shop.token,
        body.len(),
    );
    let mut client = TcpStream::connect(shop.checkout.addr()).await?;
    client.write_all(request.as_bytes()).await?;
    let held_up = "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)";
    until(async || Ok(sqlx::query_scalar(held_up).fetch_one(&stock).await?)).await?;

    // When the service closes its side with no answer, it has dropped the handler.
    client.shutdown().await?;
    assert_eq!(timeout(PATIENCE, client.read(&mut [0])).await??, 0);
    assert_eq!(shop.get("/orders").await?[0]["state"], "pending");
    hold.commit().await?;
    shop.await_placed().await
}

#[tokio::test]
async fn an_order_that_the_catalog_fails_is_settled_later() -> Result<()> {
    let shop = Shop::open().await?;
    let stock = PgPool::connect(shop.catalog_database.url()).await?;
    sqlx::query("ALTER TABLE reservations RENAME TO away")
        .execute(&stock)
        .await?;
    let (status, pending) = answer(shop.post("/orders", &order("rope", 1))).await?;
    assert_eq!(
        (status, &pending["state"]),
        (StatusCode::ACCEPTED, &json!("pending"))
    );

    sqlx::query("ALTER TABLE away RENAME TO reservations")
        .execute(&stock)
        .await?;
    let orders = PgPool::connect(shop.checkout_database.url()).await?;
    sqlx::query("UPDATE orders SET created_at = now() - interval '1 hour'")
        .execute(&orders)
        .await?;
    shop.await_placed().await
}

#[tokio::test]
async fn the_document_describes_every_operation() -> Result<()> {
    let document = Shop::open().await?.get("/openapi.json").await?;
    for (path, method, status) in [
        ("/accounts", "post", "409"),
        ("/sessions", "post", "201"),
        ("/products", "get", "200"),
        ("/orders", "get", "200"),
        ("/orders", "post", "202"),
    ] {
        let response = &document["paths"][path][method]["responses"][status];
        assert!(
            response["content"].is_object(),
            "{method} {path}: {response}"
        );
    }
    assert_eq!(
        document["components"]["securitySchemes"]["session"]["scheme"],
        "bearer"
    );
    Ok(())
}

/// Memory is a process's, so this runs the binary beside the shop's own checkout.
#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
async fn a_flood_of_logins_stays_within_128_mib() -> Result<()> {
    let shop = Shop::open().await?;
    let mut process = Command::new(env!("CARGO_BIN_EXE_checkout"))
        .env_clear()
        .env("DATABASE_URL", shop.checkout_database.url())
        .env("APP_CATALOG", shop.catalog.addr().to_string())
        .envs([
            ("BOSUN_LISTEN", "127.0.0.1:0"),
            ("BOSUN_ADMIN_LISTEN", "127.0.0.1:0"),
        ])
        .envs([("BOSUN_DEBUG_LISTEN", "off"), ("BOSUN_CPU_REQUEST", "100m")])
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut log = BufReader::new(process.stdout.take().ok_or("no log")?).lines();
    let url = loop {
        let line = timeout(PATIENCE, log.next_line())
            .await??
            .ok_or("it ended")?;
        let line: Value = serde_json::from_str(&line)?;
        if line["message"] == "ready" {
            break format!(
                "http://{}/sessions",
                line["listen"].as_str().ok_or("no address")?
            );
        }
    };

    let (http, account) = (
        shop.checkout.http(),
        json!({"name": "ada", "password": PASSWORD}),
    );
    let mut statuses = BTreeSet::new();
    for _wave in 0..3 {
        let answers =
            try_join_all((0..256).map(|_| answer(http.post(&url).json(&account)))).await?;
        statuses.extend(answers.iter().map(|(status, _)| status.as_u16()));
    }
    assert_eq!(statuses, [201, 503].into());

    let status = fs::read_to_string(format!("/proc/{}/status", process.id().ok_or("it ended")?))?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let peak = peak.ok_or("no peak")?.trim().parse::<u64>()? / 1024;
    println!("peak resident memory: {peak} MiB");
    assert!(peak < 128, "{peak} MiB");
    Ok(())
}

#[tokio::test]
async fn an_order_is_announced_under_its_request_id_or_else_when_the_broker_is_back() -> Result<()>
{
    let mut nats = Nats::start().await?;
    let url = nats.url();
    let shop = Shop::open_with(&[("APP_NATS_URL", &url)]).await?;
    let announced = async |sequence| {
        let client = async_nats::jetstream::new(async_nats::connect(&url).await?);
        let stream = events::stream(&client).await?;
        until(async || Ok(stream.get_raw_message(sequence).await.is_ok())).await?;
        Ok::<_, bosun::Error>(stream.get_raw_message(sequence).await?)
    };

    let request = shop
        .post("/orders", &order("rope", 1))
        .header("x-request-id", "r-1");
    assert_eq!(answer(request).await?.0, 201);
    let headers = announced(1).await?.headers;
    assert_eq!(
        headers.get("x-request-id").map(|id| id.as_str()),
        Some("r-1")
    );

    nats.kill().await?;
    let (status, placed) = answer(shop.post("/orders", &order("rope", 2))).await?;
    assert_eq!(status, 201);
    nats.restart().await?;
    let event: OrderPlaced = serde_json::from_slice(&announced(2).await?.payload)?;
    assert_eq!((&placed["id"], event.total_cents), (&json!(event.id), 2500));
    Ok(())
}

#[tokio::test]
async fn the_cron_job_deletes_only_expired_sessions() -> Result<()> {
    let shop = Shop::open().await?;
    shop.join("bob").await?;
    let database = PgPool::connect(shop.checkout_database.url()).await?;
    let expire = "UPDATE sessions SET expires_at = now() WHERE account = 'bob'";
    sqlx::query(expire).execute(&database).await?;

    let mut job = Command::new(env!("CARGO_BIN_EXE_checkout"));
    job.arg("forget-sessions").env_clear();
    job.envs([
        ("DATABASE_URL", shop.checkout_database.url()),
        ("APP_CATALOG", "unused"),
    ]);
    assert!(job.output().await?.status.success());
    let left = sqlx::query_scalar::<_, String>("SELECT account FROM sessions");
    assert_eq!(left.fetch_all(&database).await?, ["ada"]);
    Ok(())
}
