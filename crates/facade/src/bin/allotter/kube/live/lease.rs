//! Leader election. Replicas' clocks need not agree: each times the holder's silence on its own.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::api::Failure;
use super::process::log;
use super::status::Status;
use crate::output;

pub(crate) struct Election {
    leases: Api<Lease>,
    name: String,
    identity: String,
    duration: Duration,
    /// The record's version, and when that was first seen.
    observed: Option<(Option<String>, Instant)>,
    /// Before the last successful write was sent.
    renewed: Option<Instant>,
}

/// While this replica leads: when its term began, and until when it may act unless the lease is renewed.
pub(crate) type Tenure = Option<(Instant, Instant)>;

impl Election {
    pub(crate) fn new(client: Client, name: &str, duration: Duration) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| name.to_owned());
        let identity = format!("{host}_{:016x}", RandomState::new().hash_one(std::process::id()));
        Self {
            leases: Api::default_namespaced(client),
            name: name.to_owned(),
            identity,
            duration,
            observed: None,
            renewed: None,
        }
    }

    /// Seeks the lease and keeps it, until `stop` says whether to release it.
    pub(crate) async fn run(
        mut self,
        status: &Status,
        tenure: watch::Sender<Tenure>,
        stop: oneshot::Receiver<bool>,
    ) {
        let campaign = async {
            loop {
                log(&format!(
                    "waiting for the lease {}/{}",
                    self.leases.namespace().unwrap_or_default(),
                    self.name
                ));
                self.acquire(status).await;
                self.hold(status, &tenure).await;
                tenure.send_replace(None);
                log("the lease is lost");
            }
        };
        if tokio::select! { releases = stop => releases == Ok(true), () = campaign => false } {
            self.release().await;
        }
    }

    /// Returns once this replica leads.
    async fn acquire(&mut self, status: &Status) {
        // It may still be ours, but requests of the last term need the same time to land.
        if let Some(renewed) = self.renewed {
            sleep_until(renewed + self.duration).await;
        }
        loop {
            if !status.is_stalled() {
                let claim = timeout(self.trusted_for(), self.claim())
                    .await
                    .map_err(Failure::other)
                    .flatten();
                status.set_ready(claim.is_ok());
                match claim {
                    Ok(true) => return,
                    Ok(false) => {}
                    Err(failure) => output::log_warning(&format!(
                        "cannot get the lease, and will try again: {failure}"
                    )),
                }
            }
            sleep(self.pause()).await;
        }
    }

    /// Renews it, and returns once this replica must stop leading.
    async fn hold(&mut self, status: &Status, tenure: &watch::Sender<Tenure>) {
        let began = Instant::now();
        while let Some(renewed) = self.renewed.filter(|_| !status.is_stalled()) {
            let deadline = renewed + self.trusted_for();
            tenure.send_replace(Some((began, deadline)));
            let renewal = async {
                sleep(self.pause()).await;
                self.claim().await
            };
            match timeout_at(deadline, renewal).await {
                Ok(Ok(true)) => {}
                Ok(Err(failure)) => {
                    output::log_warning(&format!("cannot renew the lease: {failure}"));
                }
                Ok(Ok(false)) | Err(_) => return,
            }
        }
    }

    /// Lets another replica lead at once. A renewal that was cut off may still land first.
    async fn release(&self) {
        let release = async {
            loop {
                let mut lease = self.leases.get(&self.name).await?;
                if lease
                    .spec
                    .get_or_insert_default()
                    .holder_identity
                    .take_if(|holder| *holder == self.identity)
                    .is_none()
                {
                    return Ok(());
                }
                match self
                    .leases
                    .replace(&self.name, &PostParams::default(), &lease)
                    .await
                    .map_err(Failure::from)
                {
                    Err(Failure { code: Some(409), .. }) => {}
                    outcome => return outcome.map(drop),
                }
            }
        };
        if let Err(failure) =
            timeout(self.trusted_for(), release).await.map_err(Failure::other).flatten()
        {
            output::log_warning(&format!(
                "cannot release the lease, which will run out: {failure}"
            ));
        }
    }

    /// How long a renewal is trusted. The rest of the duration lets requests in flight land.
    fn trusted_for(&self) -> Duration {
        self.duration * 2 / 3
    }

    fn pause(&self) -> Duration {
        (self.duration / 8).min(Duration::from_secs(2))
    }

    /// Takes or renews it. Returns false if another replica has it.
    async fn claim(&mut self) -> Result<bool, Failure> {
        let began = Instant::now();
        let found = self.leases.get_opt(&self.name).await?;
        if found.as_ref().is_some_and(|lease| self.is_taken(lease)) {
            return Ok(false);
        }
        let is_new = found.is_none();
        let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
        let mut lease = found.unwrap_or(Lease { metadata, spec: None });
        let (spec, now) =
            (lease.spec.get_or_insert_default(), MicroTime(k8s_openapi::jiff::Timestamp::now()));
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        (spec.renew_time, spec.lease_duration_seconds) =
            (Some(now), self.duration.as_secs().try_into().ok());
        // The record carries its version, so of two replicas that write at once, one fails.
        let params = PostParams::default();
        let written = if is_new {
            self.leases.create(&params, &lease).await
        } else {
            self.leases.replace(&self.name, &params, &lease).await
        };
        match written.map_err(Failure::from) {
            Ok(_) => {
                self.renewed = Some(began);
                Ok(true)
            }
            Err(Failure { code: Some(409), .. }) => Ok(false),
            Err(failure) => Err(failure),
        }
    }

    fn is_taken(&mut self, Lease { metadata, spec }: &Lease) -> bool {
        self.observed.take_if(|(known, _)| *known != metadata.resource_version);
        let (_, since) = self
            .observed
            .get_or_insert_with(|| (metadata.resource_version.clone(), Instant::now()));
        let Some(spec) = spec else { return false };
        let duration = spec
            .lease_duration_seconds
            .and_then(|seconds| seconds.try_into().ok())
            .map_or(self.duration, Duration::from_secs);
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        !holder.is_empty() && holder != self.identity && since.elapsed() < duration
    }
}
