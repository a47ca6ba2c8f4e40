//! Lists one kind of object and then follows it, for ever.

use std::pin::pin;
use std::time::Duration;

use futures_util::AsyncBufReadExt;
use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::api::{Api, Failure};
use super::objects::{NodeObject, PodObject};
use super::scheduler::Change;
use crate::output;

const PAGE: usize = 500;

/// The server ends each watch after this long, so one that outlasts `SILENCE` has a dead connection.
const WATCH_SECONDS: u64 = 60;
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS + 15);

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(5);

pub(super) trait Watched: DeserializeOwned {
    const NAME: &str;
    const FIELD_SELECTOR: &str;
    fn version(&self) -> &str;
}

impl Watched for NodeObject {
    const NAME: &str = "nodes";
    const FIELD_SELECTOR: &str = "";

    fn version(&self) -> &str {
        &self.metadata.resource_version
    }
}

impl Watched for PodObject {
    const NAME: &str = "pods";
    const FIELD_SELECTOR: &str = "status.phase!%3DSucceeded,status.phase!%3DFailed";

    fn version(&self) -> &str {
        &self.metadata.resource_version
    }
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: PageMetadata,
    items: Option<Vec<Box<T>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    #[serde(default)]
    r#continue: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
enum Event<T> {
    Added(Box<T>),
    Modified(Box<T>),
    Deleted(Box<T>),
    Bookmark(Box<T>),
    Error(serde::de::IgnoredAny),
}

struct Watch<T> {
    api: Api,
    changes: Sender<Change<T>>,
    /// Where to go on from; `None` calls for a list.
    version: Option<String>,
}

pub(super) async fn follow<T: Watched>(api: Api, changes: Sender<Change<T>>) {
    let mut watch = Watch { api, changes, version: None };
    let mut delay = FIRST_DELAY;
    while !watch.changes.is_closed() {
        let began = Instant::now();
        let outcome = match watch.version.clone() {
            None => watch.list().await,
            Some(version) => {
                let events = timeout(SILENCE, watch.watch(&version)).await;
                // A server that ends every watch at once must not be asked in a tight loop.
                sleep_until(began + FIRST_DELAY).await;
                events.map_err(Failure::other).flatten()
            }
        };
        match outcome {
            Ok(()) => delay = FIRST_DELAY,
            Err(failure) => {
                // Its version is too old, or from a server that has lost it.
                if matches!(failure.code, Some(410 | 504)) {
                    watch.version = None;
                }
                output::log_warning(&format!(
                    "cannot watch {}, and will try again: {failure}",
                    T::NAME
                ));
                sleep(delay).await;
                delay = LONGEST_DELAY.min(delay * 2);
            }
        }
    }
}

impl<T: Watched> Watch<T> {
    async fn list(&mut self) -> Result<(), Failure> {
        self.send(Change::Listing).await;
        let mut token = String::new();
        loop {
            let path = Self::path(&format!("limit={PAGE}&continue={token}"));
            let page: Page<T> = self.api.call(Method::GET, &path, None).await?;
            for object in page.items.unwrap_or_default() {
                self.send(Change::Put(object)).await;
            }
            token = page.metadata.r#continue;
            if token.is_empty() {
                self.version = Some(page.metadata.resource_version);
                self.send(Change::Listed).await;
                return Ok(());
            }
        }
    }

    async fn watch(&mut self, from: &str) -> Result<(), Failure> {
        let query = format!(
            "watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={from}"
        );
        let mut lines = pin!(self.api.stream(&Self::path(&query)).await?);
        let mut line = Vec::new();
        loop {
            line.clear();
            lines.read_until(b'\n', &mut line).await.map_err(Failure::other)?;
            if !line.ends_with(b"\n") {
                return Ok(());
            }
            // Unless this event says where to go on from, only a list can.
            self.version = None;
            let event: Event<T> = serde_json::from_slice(&line).map_err(Failure::other)?;
            let (version, change) = match event {
                Event::Added(one) | Event::Modified(one) => {
                    (one.version().to_owned(), Some(Change::Put(one)))
                }
                Event::Deleted(one) => (one.version().to_owned(), Some(Change::Gone(one))),
                Event::Bookmark(mark) => (mark.version().to_owned(), None),
                Event::Error(_) => return Ok(()),
            };
            if let Some(change) = change {
                self.send(change).await;
            }
            self.version = Some(version);
        }
    }

    fn path(query: &str) -> String {
        format!("/api/v1/{}?fieldSelector={}&{query}", T::NAME, T::FIELD_SELECTOR)
    }

    async fn send(&self, change: Change<T>) {
        self.changes.send(change).await.ok();
    }
}
