//! Talking to the API server.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::AsyncBufRead;
use http::header::CONTENT_TYPE;
use http::{Method, Request};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::scheduler::{Action, Outcome, Verb};

/// The server itself gives up on a request after a minute.
const PATIENCE: Duration = Duration::from_secs(70);

#[derive(Clone)]
pub(super) struct Api(Client);

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Failure {
    /// The HTTP status, if the server answered.
    pub(super) code: Option<u16>,
    message: String,
}

impl Failure {
    pub(super) fn other(cause: impl Into<anyhow::Error>) -> Self {
        Self { code: None, message: cause.into().root_cause().to_string() }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: Some(status.code), message: status.message },
            other => Self::other(other),
        }
    }
}

impl Api {
    /// Never falls back on `$KUBECONFIG` or `~/.kube/config`, which might name any cluster.
    pub(super) async fn new(kubeconfig: Option<&Path>, context: Option<String>) -> Result<Self> {
        let mut config = match kubeconfig {
            None => Config::incluster()
                .context("there is no --kubeconfig, and this is not inside a cluster")?,
            Some(path) => {
                let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
                let load = async {
                    Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await
                };
                let named = |error| anyhow::anyhow!("{}: {error}", path.display());
                load.await.map_err(named)?
            }
        };
        // A retry is the scheduler's to decide: the answer may be out of date by then.
        config.default_retry = false;
        Ok(Self(Client::try_from(config)?))
    }

    /// That of the kubeconfig's context, or of this pod.
    pub(super) fn namespace(&self) -> &str {
        self.0.default_namespace()
    }

    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<T, Failure> {
        let answer = timeout(PATIENCE, self.0.request_text(request(method, path, body)?)).await;
        serde_json::from_str(&answer.map_err(Failure::other)??).map_err(Failure::other)
    }

    pub(super) async fn stream(&self, path: &str) -> Result<impl AsyncBufRead + use<>, Failure> {
        Ok(self.0.request_stream(request(Method::GET, path, None)?).await?)
    }

    /// `scheduler` is named as the source of events.
    pub(super) async fn perform(&self, action: &Action, scheduler: &str) -> Outcome {
        match self.send(action, scheduler).await {
            Ok(IgnoredAny) => Outcome::Done,
            Err(Failure { code: Some(404 | 409), .. }) => Outcome::Outdated,
            Err(Failure { code: Some(400 | 403 | 422), message }) => Outcome::Denied(message),
            Err(Failure { message, .. }) => Outcome::Unknown(message),
        }
    }

    async fn send(&self, action: &Action, scheduler: &str) -> Result<IgnoredAny, Failure> {
        let Action { namespace, name, uid, verb, .. } = action;
        let path = |part| format!("/api/v1/namespaces/{namespace}/pods/{name}/{part}");
        // The uid keeps each request from touching a later pod of the same name.
        match verb {
            Verb::Bind { node } => {
                let binding = json!({
                    "apiVersion": "v1", "kind": "Binding",
                    "metadata": {"name": name, "uid": uid},
                    "target": {"kind": "Node", "name": node},
                });
                self.call(Method::POST, &path("binding"), Some(&binding)).await
            }
            Verb::Evict { .. } => {
                let eviction = json!({
                    "apiVersion": "policy/v1", "kind": "Eviction",
                    "metadata": {"name": name},
                    "deleteOptions": {"preconditions": {"uid": uid}},
                });
                self.call(Method::POST, &path("eviction"), Some(&eviction)).await
            }
            Verb::Explain { message, version, nominated, is_first, is_news } => {
                let now = format!("{:.0}", jiff::Timestamp::now());
                let mut condition = json!({
                    "type": "PodScheduled", "status": "False",
                    "reason": "Unschedulable", "message": message,
                });
                if *is_first {
                    condition["lastTransitionTime"] = now.as_str().into();
                }
                let update = json!({
                    "metadata": {"resourceVersion": version},
                    "status": {"conditions": [condition], "nominatedNodeName": nominated},
                });
                let patched = self.call(Method::PATCH, &path("status"), Some(&update)).await?;
                if !is_news {
                    return Ok(patched);
                }
                let event = json!({
                    "metadata": {"generateName": "allotter-"},
                    "involvedObject": {
                        "apiVersion": "v1", "kind": "Pod",
                        "namespace": namespace, "name": name, "uid": uid,
                    },
                    "type": "Warning", "reason": "FailedScheduling", "message": message,
                    "source": {"component": scheduler},
                    "firstTimestamp": now, "lastTimestamp": now, "count": 1,
                });
                let path = format!("/api/v1/namespaces/{namespace}/events");
                self.call(Method::POST, &path, Some(&event)).await
            }
        }
    }
}

fn request(method: Method, path: &str, body: Option<&Value>) -> Result<Request<Vec<u8>>, Failure> {
    let is_patch = method == Method::PATCH;
    let kind = if is_patch { "application/strategic-merge-patch+json" } else { "application/json" };
    let body = body.map(serde_json::to_vec).transpose().map_err(Failure::other)?;
    let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, kind);
    let request =
        request.header(http::header::USER_AGENT, concat!("allotter/", env!("CARGO_PKG_VERSION")));
    request.body(body.unwrap_or_default()).map_err(Failure::other)
}
