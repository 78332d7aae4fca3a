//! HTTP requests: one, or a flood of the same.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::{Certificate, Client, RequestBuilder};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
pub(crate) struct Request {
    url: String,
    /// Makes it a POST.
    body: Option<Value>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// The one certificate to trust, in PEM.
    trust: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Flood {
    request: Request,
    clients: usize,
    total: usize,
}

impl Request {
    fn client(&self) -> Result<Client> {
        // This fails only if a provider is installed already.
        #[expect(deprecated, reason = "the workspace uses ring alone")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let trusted = self
            .trust
            .as_ref()
            .map(|pem| Certificate::from_pem(pem.as_bytes()));
        let client = Client::builder().tls_certs_only(trusted.transpose()?);
        Ok(client.no_proxy().timeout(Duration::from_secs(60)).build()?)
    }

    fn on(&self, client: &Client) -> RequestBuilder {
        let request = match &self.body {
            Some(body) => client.post(&self.url).json(body),
            None => client.get(&self.url),
        };
        let headers = self.headers.iter();
        headers.fold(request, |request, (name, value)| {
            request.header(name, value)
        })
    }
}

/// The response's status, HTTP version and JSON body.
pub(crate) async fn once(request: Request) -> Result<Value> {
    let response = request.on(&request.client()?).send().await?;
    let (status, version) = (response.status().as_u16(), response.version());
    let text = response.text().await?;
    let body = serde_json::from_str(&text).unwrap_or(Value::String(text));
    Ok(json!({"status": status, "version": format!("{version:?}"), "body": body}))
}

/// How many responses had each status.
pub(crate) async fn flood(flood: Flood) -> Result<Value> {
    let client = flood.request.client()?;
    let mut statuses = stream::iter(0..flood.total)
        .map(async |_| {
            let response = flood.request.on(&client).send().await?;
            let status = response.status().as_u16();
            response.bytes().await.map(|_| status)
        })
        .buffer_unordered(flood.clients);
    let mut counts = BTreeMap::<u16, u64>::new();
    while let Some(status) = statuses.try_next().await? {
        *counts.entry(status).or_default() += 1;
    }
    Ok(json!(counts))
}
