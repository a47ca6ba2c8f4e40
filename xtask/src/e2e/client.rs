//! The administrator's connection to the API server.

use std::thread;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;
use ureq::config::Config;
use ureq::http::{Request, Response};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Body};

use super::process::PATIENCE;

/// As many as `allotter kube` uses.
const CONNECTIONS: usize = 32;

pub(super) struct Client {
    agent: Agent,
    pub(super) url: String,
    pub(super) token: String,
}

/// For loopback, so with no proxy.
#[expect(deprecated, reason = "kube uses ring too, and loopback needs no post-quantum exchange")]
pub(super) fn agent(tls: TlsConfig) -> Agent {
    // Fails only if it is installed already.
    rustls::crypto::ring::default_provider().install_default().ok();
    let config = Config::builder().proxy(None).http_status_as_error(false).tls_config(tls);
    let config =
        config.max_idle_connections(CONNECTIONS).max_idle_connections_per_host(CONNECTIONS);
    config.timeout_global(Some(PATIENCE)).build().into()
}

impl Client {
    pub(super) fn new(url: &str, token: &str, certificates: &[u8]) -> Self {
        let roots = parse_pem(certificates).filter_map(|item| match item {
            Ok(PemItem::Certificate(certificate)) => Some(certificate),
            _ => None,
        });
        let tls = TlsConfig::builder().root_certs(RootCerts::from(roots)).build();
        Self { agent: agent(tls), url: url.to_owned(), token: token.to_owned() }
    }

    pub(super) fn send(
        &self,
        method: &str,
        path: &str,
        kind: &str,
        body: &str,
    ) -> Result<Response<Body>> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = request.header("Authorization", format!("Bearer {}", self.token));
        let request = request.header("Content-Type", format!("application/{kind}"));
        let mut response = match body {
            "" => self.agent.run(request.body(())?)?,
            _ => self.agent.run(request.body(body)?)?,
        };
        let status = response.status();
        ensure!(
            status.is_success(),
            "{method} {path}: {status}: {}",
            response.body_mut().read_to_string()?
        );
        Ok(response)
    }

    pub(super) fn get(&self, path: &str) -> Result<Value> {
        json(self.send("GET", path, "json", "")?)
    }

    pub(super) fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(path)?["items"].take())?)
    }

    pub(super) fn create(&self, path: &str, object: &Value) -> Result<Value> {
        json(self.send("POST", path, "json", &object.to_string())?)
    }

    pub(super) fn patch(&self, path: &str, change: &Value) -> Result<Value> {
        json(self.send("PATCH", path, "merge-patch+json", &change.to_string())?)
    }

    /// Deletes at once, as a kubelet does when a pod has stopped.
    pub(super) fn delete(&self, path: &str) -> Result<()> {
        json(self.send(
            "DELETE",
            &format!("{path}?gracePeriodSeconds=0&propagationPolicy=Background"),
            "json",
            "",
        )?)
        .map(drop)
    }

    /// Creates the object that `nth` gives for each number, at the path that it gives, in no order.
    pub(super) fn create_many(
        &self,
        numbers: std::ops::Range<usize>,
        nth: impl Fn(usize) -> (String, Value) + Sync,
    ) -> Result<()> {
        let share = |offset| {
            let mut objects = numbers.clone().skip(offset).step_by(CONNECTIONS).map(&nth);
            objects.try_for_each(|(path, object)| self.create(&path, &object).map(drop))
        };
        thread::scope(|scope| {
            let threads: Vec<_> =
                (0..CONNECTIONS).map(|offset| scope.spawn(move || share(offset))).collect();
            threads
                .into_iter()
                .try_for_each(|one| one.join().map_err(|_| anyhow!("a thread panicked"))?)
        })
    }
}

fn json(response: Response<Body>) -> Result<Value> {
    Ok(serde_json::from_slice(&response.into_body().into_with_config().read_to_vec()?)?)
}
