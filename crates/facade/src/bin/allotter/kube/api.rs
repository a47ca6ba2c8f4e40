//! Connecting to the API server, and carrying out the scheduler's requests.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use http::header::{HeaderValue, USER_AGENT};
use k8s_openapi::api::core::v1::Event;
use kube::api::{Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::timeout;

use super::objects::{DeviceClaimObject, PodObject, VolumeClaimObject, VolumeObject};
use super::scheduler::{Action, Outcome, Target, Verb};

/// The server itself gives up on a request after a minute.
const PATIENCE: Duration = Duration::from_secs(70);

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Failure {
    /// The HTTP status, if the server answered.
    pub(super) code: Option<u16>,
    message: String,
    /// A disruption budget refuses with the status that also means throttling.
    is_from_budget: bool,
}

impl Failure {
    pub(super) fn other(cause: impl Into<anyhow::Error>) -> Self {
        Self { code: None, message: cause.into().root_cause().to_string(), is_from_budget: false }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = error else { return Self::other(error) };
        let mut causes = status.details.iter().flat_map(|details| &details.causes);
        // A pod under two budgets is refused with a 500 and no cause.
        let is_from_budget = causes.any(|cause| cause.reason == "DisruptionBudget")
            || ["disruption budget", "PodDisruptionBudget"]
                .iter()
                .any(|words| status.message.contains(words));
        Self { code: Some(status.code), message: status.message, is_from_budget }
    }
}

/// Never falls back on `$KUBECONFIG` or `~/.kube/config`, which might name any cluster.
pub(super) async fn configure(
    kubeconfig: Option<&Path>,
    context: Option<String>,
) -> Result<Config> {
    let mut config = match kubeconfig {
        None => Config::incluster()
            .context("there is no --kubeconfig, and this is not inside a cluster")?,
        Some(path) => {
            let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
            let load = async {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await
            };
            load.await.map_err(|error| anyhow::anyhow!("{}: {error}", path.display()))?
        }
    };
    // A retry is the scheduler's to decide: the answer may be out of date by then.
    config.default_retry = false;
    config.headers.push((
        USER_AGENT,
        HeaderValue::from_static(concat!("allotter/", env!("CARGO_PKG_VERSION"))),
    ));
    Ok(config)
}

/// `scheduler` is named as the source of events.
pub(super) async fn perform(client: &Client, action: &Action, scheduler: &str) -> Outcome {
    let answer = timeout(PATIENCE, send(client, action, scheduler)).await;
    match answer.map_err(Failure::other).and_then(|answer| Ok(answer?)) {
        Ok(()) => Outcome::Done,
        Err(
            Failure { code: Some(400 | 403 | 422), message, .. }
            | Failure { is_from_budget: true, message, .. },
        ) => Outcome::Denied(message),
        Err(Failure { code: Some(404 | 409), .. }) => Outcome::Outdated,
        Err(Failure { message, .. }) => Outcome::Unknown(message),
    }
}

async fn send(client: &Client, action: &Action, scheduler: &str) -> kube::Result<()> {
    let Action { namespace, name, uid, verb, .. } = action;
    let (pods, now) = (
        Api::<PodObject>::namespaced(client.clone(), namespace),
        format!("{:.0}", jiff::Timestamp::now()),
    );
    let record = async |kind: &str, reason: &str, message: &str| {
        let event = json!({
            "metadata": {"generateName": "allotter-"},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": uid},
            "type": kind, "reason": reason, "message": message, "source": {"component": scheduler},
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        let event = serde_json::from_value(event).map_err(kube::Error::SerdeError)?;
        Api::<Event>::namespaced(client.clone(), namespace)
            .create(&PostParams::default(), &event)
            .await
            .map(drop)
    };
    // The uid keeps each request from touching a later pod of the same name.
    match verb {
        Verb::Bind { node } => {
            let binding = json!({
                "apiVersion": "v1", "kind": "Binding",
                "metadata": {"name": name, "uid": uid},
                "target": {"kind": "Node", "name": node},
            });
            pods.create_subresource::<_, IgnoredAny>(
                "binding",
                name,
                &PostParams::default(),
                &binding,
            )
            .await
            .map(drop)
        }
        Verb::Evict { is_dry_run, .. } => {
            let eviction = json!({
                "apiVersion": "policy/v1", "kind": "Eviction",
                "metadata": {"name": name},
                "deleteOptions": {"preconditions": {"uid": uid}},
            });
            let params = PostParams { dry_run: *is_dry_run, field_manager: None };
            pods.create_subresource::<_, IgnoredAny>("eviction", name, &params, &eviction)
                .await
                .map(drop)
        }
        Verb::Explain { reason, message, version, nominated, is_first, is_news } => {
            let mut condition = json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": message});
            if *is_first {
                condition["lastTransitionTime"] = now.as_str().into();
            }
            let update = json!({
                "metadata": {"resourceVersion": version},
                "status": {"conditions": [condition], "nominatedNodeName": nominated},
            });
            pods.patch_status(name, &PatchParams::default(), &Patch::Strategic(update)).await?;
            if *is_news { record("Warning", "FailedScheduling", message).await } else { Ok(()) }
        }
        Verb::Event { reason, message } => record("Normal", reason, message).await,
        Verb::Patch { target, name, patch, .. } => {
            let (client, params, patch) =
                (client.clone(), PatchParams::default(), Patch::Merge(patch));
            let device_claims = || Api::<DeviceClaimObject>::namespaced(client.clone(), namespace);
            match target {
                Target::Volume => {
                    Api::<VolumeObject>::all(client).patch(name, &params, &patch).await.map(drop)
                }
                Target::VolumeClaim => Api::<VolumeClaimObject>::namespaced(client, namespace)
                    .patch(name, &params, &patch)
                    .await
                    .map(drop),
                Target::DeviceClaim => device_claims().patch(name, &params, &patch).await.map(drop),
                Target::DeviceClaimStatus => {
                    device_claims().patch_status(name, &params, &patch).await.map(drop)
                }
            }
        }
    }
}
