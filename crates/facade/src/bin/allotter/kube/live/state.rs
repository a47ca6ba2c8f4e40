//! What one leader leaves to the next, in a `ConfigMap` of its own.

use std::io::Read;
use std::time::Duration;

use allotter::Time;
use anyhow::{Result, ensure};
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::api::Failure;
use super::files::Texts;
use crate::kube::model::Memory;
use crate::kube::objects::{Call, Method, time};
use crate::output;

/// It is compressed, since a `ConfigMap` holds no more than 1 MiB.
const KEY: &str = "state.json.gz";
const VERSION: u64 = 1;

const PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct State {
    version: u64,
    pub(crate) files: Texts,
    pub(super) memory: Memory,
}

pub(crate) struct Keeper {
    maps: Api<ConfigMap>,
    name: String,
    /// Where the state is written; `None` if it must not be.
    path: Option<String>,
    /// The JSON that was last written.
    written: Vec<u8>,
    /// When the first leader made the `ConfigMap`, by the API server's clock.
    pub(super) created: Option<Time>,
}

impl State {
    pub(super) fn new(files: Texts, memory: Memory) -> Self {
        Self { version: VERSION, files, memory }
    }

    pub(crate) fn from_json(json: impl Read) -> Result<Self> {
        let value: Value = serde_json::from_reader(json)?;
        ensure!(
            value["version"] == VERSION,
            "its version is {}, and this release reads {VERSION}",
            value["version"]
        );
        Ok(serde_json::from_value(value)?)
    }
}

impl Keeper {
    pub(crate) fn new(client: Client, scheduler: &str) -> Self {
        let name = format!("{scheduler}-state");
        Self {
            maps: Api::default_namespaced(client),
            name,
            path: None,
            written: Vec::new(),
            created: None,
        }
    }

    /// Reads the state, and waits for as long as the API server does not answer. If it `takes_over`, it will write it too.
    pub(super) async fn load(&mut self, takes_over: bool) -> State {
        loop {
            match self.try_load(takes_over).await {
                Ok(state) => return state,
                Err(failure @ Failure { code: Some(400..=404), .. }) => {
                    output::log_warning(&format!(
                        "cannot use the ConfigMap {}, so the next leader will start afresh: {failure}",
                        self.name
                    ));
                    return State::default();
                }
                Err(failure) => output::log_warning(&format!(
                    "cannot read the ConfigMap {}, and will try again: {failure}",
                    self.name
                )),
            }
            sleep(RETRY).await;
        }
    }

    pub(crate) async fn try_load(&mut self, takes_over: bool) -> Result<State, Failure> {
        let get = async {
            let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
            match self.maps.get_opt(&self.name).await? {
                None if takes_over => {
                    self.maps
                        .create(
                            &PostParams::default(),
                            &ConfigMap { metadata, ..ConfigMap::default() },
                        )
                        .await
                }
                found => Ok(found.unwrap_or_default()),
            }
        };
        let map = timeout(PATIENCE, get).await.map_err(Failure::other)??;
        self.created = map.metadata.creation_timestamp.as_ref().map(time);
        let stored = map.binary_data.unwrap_or_default().remove(KEY);
        let state = stored
            .map_or(Ok(State::default()), |bytes| State::from_json(GzDecoder::new(&*bytes.0)));
        self.path = (takes_over && state.is_ok())
            .then(|| format!("{}/{}", self.maps.resource_url(), self.name));
        Ok(state.unwrap_or_else(|error| {
            let advice =
                "it is left as it is, and nothing is kept for the next leader until it is deleted";
            output::log_warning(&format!(
                "cannot read {KEY} in the ConfigMap {}: {error}; {advice}",
                self.name
            ));
            State::default()
        }))
    }

    /// The call that stores `state`, unless that is stored already or cannot be.
    pub(super) fn call(&mut self, state: &State) -> Option<Call> {
        let (path, json) = (
            self.path.clone()?,
            serde_json::to_vec(state).ok().filter(|json| *json != self.written)?,
        );
        let mut packed = Vec::new();
        GzEncoder::new(&*json, Compression::fast()).read_to_end(&mut packed).ok()?;
        self.written = json;
        Some(Call {
            method: Method::MergePatch,
            path,
            body: json!({"binaryData": {KEY: ByteString(packed)}}).to_string(),
        })
    }

    pub(super) fn handle_failure(&mut self, cause: &str) {
        self.written.clear();
        output::log_warning(&format!("cannot write the ConfigMap {}: {cause}", self.name));
    }
}
