//! Leader election. Replicas' clocks need not agree: each times the holder's silence on its own.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::api::{Api, Failure};
use super::status::Status;
use crate::output;

pub(super) struct Lease {
    api: Api,
    name: String,
    identity: String,
    duration: Duration,
    /// The record's version, and when that was first seen.
    observed: Option<(Value, Instant)>,
    /// Before the last successful write was sent.
    renewed: Option<Instant>,
}

impl Lease {
    pub(super) fn new(api: Api, name: &str, duration: Duration) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| name.to_owned());
        let identity = format!("{host}_{:016x}", RandomState::new().hash_one(std::process::id()));
        Self { api, name: name.to_owned(), identity, duration, observed: None, renewed: None }
    }

    /// Returns once this replica leads.
    pub(super) async fn acquire(&mut self, status: &Status) {
        // It may still be ours, but requests of the last term need the same time to land.
        if let Some(renewed) = self.renewed {
            sleep_until(renewed + self.duration).await;
        }
        loop {
            let claim =
                timeout(self.tenure(), self.claim()).await.map_err(Failure::other).flatten();
            status.set_ready(claim.is_ok());
            match claim {
                Ok(true) => return,
                Ok(false) => {}
                Err(failure) => {
                    output::log_warning(&format!(
                        "cannot get the lease, and will try again: {failure}"
                    ));
                }
            }
            sleep(self.pause()).await;
        }
    }

    /// Renews it, and returns once this replica must stop leading.
    pub(super) async fn hold(&mut self) {
        while let Some(renewed) = self.renewed {
            let deadline = renewed + self.tenure();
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

    /// Lets another replica lead at once.
    pub(super) async fn release(&self) {
        let release = async {
            let mut record: Value = self.api.call(Method::GET, &self.path(), None).await?;
            if record["spec"]["holderIdentity"] == *self.identity {
                record["spec"]["holderIdentity"] = Value::Null;
                self.api.call::<Value>(Method::PUT, &self.path(), Some(&record)).await?;
            }
            Ok(())
        };
        if let Err(failure) =
            timeout(self.tenure(), release).await.map_err(Failure::other).flatten()
        {
            output::log_warning(&format!(
                "cannot release the lease, which will run out: {failure}"
            ));
        }
    }

    /// How long a renewal is trusted. The rest of the duration lets requests in flight land.
    fn tenure(&self) -> Duration {
        self.duration * 2 / 3
    }

    fn pause(&self) -> Duration {
        (self.duration / 8).min(Duration::from_secs(2))
    }

    fn collection(&self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", self.api.namespace())
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection(), self.name)
    }

    /// Takes or renews it. Returns false if another replica has it.
    async fn claim(&mut self) -> Result<bool, Failure> {
        let began = Instant::now();
        let (method, path, mut record) = match self.api.call(Method::GET, &self.path(), None).await
        {
            Ok(record) if self.is_taken(&record) => return Ok(false),
            Ok(record) => (Method::PUT, self.path(), record),
            Err(Failure { code: Some(404), .. }) => {
                (Method::POST, self.collection(), json!({"metadata": {"name": self.name}}))
            }
            Err(failure) => return Err(failure),
        };
        let (spec, now) = (&mut record["spec"], format!("{:.6}", jiff::Timestamp::now()));
        if spec["holderIdentity"] != *self.identity {
            spec["holderIdentity"] = self.identity.as_str().into();
            spec["acquireTime"] = now.as_str().into();
            spec["leaseTransitions"] =
                spec["leaseTransitions"].as_u64().map_or(0, |count| count + 1).into();
        }
        spec["renewTime"] = now.into();
        spec["leaseDurationSeconds"] = self.duration.as_secs().into();
        // The record carries its version, so of two replicas that write at once, one fails.
        match self.api.call::<Value>(method, &path, Some(&record)).await {
            Ok(_) => {
                self.renewed = Some(began);
                Ok(true)
            }
            Err(Failure { code: Some(409), .. }) => Ok(false),
            Err(failure) => Err(failure),
        }
    }

    fn is_taken(&mut self, record: &Value) -> bool {
        let (version, spec) = (&record["metadata"]["resourceVersion"], &record["spec"]);
        self.observed.take_if(|(known, _)| known != version);
        let (_, since) = self.observed.get_or_insert_with(|| (version.clone(), Instant::now()));
        let duration =
            spec["leaseDurationSeconds"].as_u64().map_or(self.duration, Duration::from_secs);
        let holder = spec["holderIdentity"].as_str().unwrap_or_default();
        !holder.is_empty() && holder != self.identity && since.elapsed() < duration
    }
}
