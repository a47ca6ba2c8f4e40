//! Connecting to the API server, and making the scheduler's calls.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use http::Request;
use http::header::{CONTENT_TYPE, HeaderValue, USER_AGENT};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::time::timeout;

use crate::kube::objects::{Call, Method, Outcome};

/// The server itself gives up on a request after a minute.
const PATIENCE: Duration = Duration::from_secs(70);

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    /// The HTTP status, if the server answered.
    pub(super) code: Option<u16>,
    message: String,
    /// A disruption budget refuses with the status that also means throttling.
    is_from_budget: bool,
}

impl Failure {
    pub(crate) fn other(cause: impl Into<anyhow::Error>) -> Self {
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

/// The flags that say which cluster is meant, and what its GPUs are.
#[derive(Debug, clap::Args)]
pub(crate) struct ClusterArgs {
    /// The cluster. Without it, the one that this pod runs in.
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// A context of the kubeconfig other than its current one.
    #[arg(long, value_name = "NAME", requires = "kubeconfig")]
    context: Option<String>,

    /// The extended resource that counts as `gpu`.
    #[arg(long, value_name = "NAME", default_value = "nvidia.com/gpu")]
    pub(crate) gpu_resource: String,

    /// The driver whose devices, when pods claim them, count as `gpu` too.
    #[arg(long, value_name = "NAME", default_value = "gpu.nvidia.com")]
    pub(crate) gpu_driver: String,
}

/// Never falls back on `$KUBECONFIG` or `~/.kube/config`, which might name any cluster.
pub(crate) async fn configure(
    ClusterArgs { kubeconfig, context, .. }: &ClusterArgs,
) -> Result<Config> {
    let mut config = match kubeconfig {
        None => Config::incluster()
            .context("there is no --kubeconfig, and this is not inside a cluster")?,
        Some(path) => {
            let options =
                KubeConfigOptions { context: context.clone(), ..KubeConfigOptions::default() };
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

/// Makes calls in order, until one fails.
pub(super) async fn perform(client: &Client, calls: &[Call]) -> Outcome {
    let all = async {
        for call in calls {
            send(client, call).await?;
        }
        Ok(())
    };
    match timeout(PATIENCE, all).await.map_err(Failure::other).flatten() {
        Ok(()) => Outcome::Done,
        Err(
            Failure { code: Some(400 | 403 | 422), message, .. }
            | Failure { is_from_budget: true, message, .. },
        ) => Outcome::Denied(message),
        Err(Failure { code: Some(404 | 409), .. }) => Outcome::Outdated,
        Err(Failure { message, .. }) => Outcome::Unknown(message),
    }
}

async fn send(client: &Client, Call { method, path, body }: &Call) -> Result<String, Failure> {
    let (request, format) = match method {
        Method::Create => (Request::post(path), "application/json"),
        Method::MergePatch => (Request::patch(path), "application/merge-patch+json"),
        Method::StrategicPatch => (Request::patch(path), "application/strategic-merge-patch+json"),
        Method::JsonPatch => (Request::patch(path), "application/json-patch+json"),
    };
    let request = request
        .header(CONTENT_TYPE, format)
        .body(body.clone().into_bytes())
        .map_err(Failure::other)?;
    Ok(client.request_text(request).await?)
}
