//! Follows one kind of object, for ever.

use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use kube::runtime::watcher::{Config, Error, Event, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::api::Failure;
use super::scheduler::Change;
use crate::output;

/// How many changes a watch may be ahead by.
const BACKLOG: usize = 256;

/// The server ends each watch after so many seconds, so a longer silence tells of a dead connection.
const WATCH_SECONDS: u32 = 60;

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
const FORBIDDEN_DELAY: Duration = Duration::from_mins(1);

/// A watch that runs from when it is started until it is dropped.
pub(super) struct Watch<T> {
    pub(super) changes: Receiver<Change<T>>,
    sender: Sender<Change<T>>,
    task: JoinSet<()>,
}

impl<T: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static> Watch<T> {
    pub(super) fn new() -> Self {
        let (sender, changes) = mpsc::channel(BACKLOG);
        Self { changes, sender, task: JoinSet::new() }
    }

    /// Does nothing the second time. `loss` says what is lacking if the role does not allow it.
    pub(super) fn start(&mut self, client: &Client, fields: Option<&str>, loss: &'static str) {
        if self.task.is_empty() {
            let config = Config {
                field_selector: fields.map(str::to_owned),
                ..Config::default().timeout(WATCH_SECONDS)
            };
            self.task.spawn(follow(Api::all(client.clone()), config, self.sender.clone(), loss));
        }
    }
}

async fn follow<T>(api: Api<T>, config: Config, changes: Sender<Change<T>>, loss: &str)
where
    T: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let (kind, mut delay, mut has_said) = (T::plural(&()), FIRST_DELAY, false);
    loop {
        let mut events = pin!(watcher(api.clone(), config.clone()));
        while let Some(event) = events.next().await {
            let change = match event {
                Ok(Event::Init) => Change::Listing,
                Ok(Event::InitDone) => Change::Listed,
                Ok(Event::Apply(object) | Event::InitApply(object)) => {
                    Change::Put(Box::new(object))
                }
                Ok(Event::Delete(object)) => Change::Gone(Box::new(object)),
                Err(error) => {
                    let (failure, needs_list) = failure(error);
                    changes.send(Change::Failed).await.ok();
                    if failure.code == Some(403) && !loss.is_empty() {
                        if !std::mem::replace(&mut has_said, true) {
                            output::log_warning(&format!(
                                "its role lacks `list` or `watch` on {kind}, so {loss}: {failure}"
                            ));
                        }
                        sleep(FORBIDDEN_DELAY).await;
                    } else {
                        output::log_warning(&format!(
                            "cannot watch {kind}, and will try again: {failure}"
                        ));
                        sleep(delay).await;
                        delay = LONGEST_DELAY.min(delay * 2);
                    }
                    if needs_list {
                        break;
                    }
                    continue;
                }
            };
            if !matches!(change, Change::Listing) {
                delay = FIRST_DELAY;
            }
            changes.send(change).await.ok();
        }
    }
}

/// Also says whether only a new list can go on, though the watcher would not make one: its version is from a server that has lost it,
/// or an event could not be read.
fn failure(error: Error) -> (Failure, bool) {
    let is_unread = matches!(error, Error::WatchFailed(kube::Error::SerdeError(_)));
    let failure = match error {
        Error::InitialListFailed(cause)
        | Error::WatchStartFailed(cause)
        | Error::WatchFailed(cause) => cause.into(),
        Error::WatchError(status) => kube::Error::Api(status).into(),
        other @ Error::NoResourceVersion => Failure::other(other),
    };
    let needs_list = is_unread || matches!(failure.code, Some(410 | 504));
    (failure, needs_list)
}
