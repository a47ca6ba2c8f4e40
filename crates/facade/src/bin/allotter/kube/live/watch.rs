//! Follows each kind of object, for ever.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use anyhow::anyhow;
use futures_util::StreamExt;
use kube::runtime::watcher::{Config, Error, Event, watcher};
use kube::{Api, Client};
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::api;
use crate::kube::objects::{
    AttachmentObject, BudgetObject, CsiNodeObject, DeviceClaimObject, DeviceClassObject, JobObject,
    NamespaceObject, NodeObject, PluginsGroupObject, PodGroupObject, PodObject, Served,
    SliceObject, StorageClassObject, TaintRuleObject, VolcanoGroupObject, VolumeClaimObject,
    VolumeObject, WorkloadObject,
};
use crate::kube::watched::{Change, Failure, Source, Stored, Stores};
use crate::output;

/// How many changes the watches may be ahead by.
const BACKLOG: usize = 512;

/// The server ends each watch after so many seconds, so a longer silence tells of a dead connection.
const WATCH_SECONDS: u32 = 60;

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
const UNAVAILABLE_DELAY: Duration = Duration::from_secs(10);

/// What some watch has reported.
pub(crate) enum Update {
    Pod(Change<PodObject>),
    Other(Box<dyn FnOnce(&mut Stores) + Send>),
}

/// Watches that run from when they are started until this is dropped.
pub(crate) struct Watches {
    pub(crate) updates: Receiver<Update>,
    sender: Sender<Update>,
    client: Client,
    /// Says what is lost if the role forbids watching a source.
    loss: fn(Source) -> &'static str,
    started: BTreeSet<Source>,
    tasks: JoinSet<()>,
}

impl Watches {
    /// Starts that of the pods which have these `fields`.
    pub(crate) fn new(
        client: Client,
        fields: Option<&str>,
        loss: fn(Source) -> &'static str,
    ) -> Self {
        let ((sender, updates), mut tasks) = (mpsc::channel(BACKLOG), JoinSet::new());
        let config = Config { field_selector: fields.map(str::to_owned), ..Config::default() };
        tasks.spawn(follow(client.clone(), config, None, sender.clone(), Update::Pod));
        Self { updates, sender, client, loss, started: BTreeSet::new(), tasks }
    }

    /// Starts those that the stores are waiting for.
    pub(crate) fn start_awaited(&mut self, stores: &Stores) {
        for source in stores.awaited() {
            if !self.started.insert(source) {
                continue;
            }
            match source {
                Source::Nodes => self.spawn::<NodeObject>(),
                Source::Jobs => self.spawn::<JobObject>(),
                Source::Budgets => self.spawn::<BudgetObject>(),
                Source::Namespaces => self.spawn::<NamespaceObject>(),
                Source::PodGroups => self.spawn::<PodGroupObject>(),
                Source::Workloads => self.spawn::<WorkloadObject>(),
                Source::PluginsGroups => self.spawn::<PluginsGroupObject>(),
                Source::VolcanoGroups => self.spawn::<VolcanoGroupObject>(),
                Source::VolumeClaims => self.spawn::<VolumeClaimObject>(),
                Source::Volumes => self.spawn::<VolumeObject>(),
                Source::StorageClasses => self.spawn::<StorageClassObject>(),
                Source::CsiNodes => self.spawn::<CsiNodeObject>(),
                Source::Attachments => self.spawn::<AttachmentObject>(),
                Source::DeviceClaims => self.spawn::<DeviceClaimObject>(),
                Source::DeviceClasses => self.spawn::<DeviceClassObject>(),
                Source::Slices => self.spawn::<SliceObject>(),
                Source::TaintRules => self.spawn::<TaintRuleObject>(),
            }
        }
    }

    fn spawn<T: Stored>(&mut self) {
        let if_forbidden = (T::SOURCE != Source::Nodes).then(|| {
            format!(
                "its role lacks `list` or `watch` on {}, so {}",
                T::SOURCE.resource(),
                (self.loss)(T::SOURCE)
            )
        });
        let update = |change| Update::Other(Box::new(move |stores| T::handle(change, stores)));
        self.tasks.spawn(follow(
            self.client.clone(),
            Config::default(),
            if_forbidden,
            self.sender.clone(),
            update,
        ));
    }
}

/// A kind that has a warning for the case that it is forbidden can be done without. It is then tried seldom, and warned of once.
async fn follow<T: Served>(
    client: Client,
    config: Config,
    if_forbidden: Option<String>,
    updates: Sender<Update>,
    update: fn(Change<T>) -> Update,
) {
    let (send, config) = (|change| updates.send(update(change)), config.timeout(WATCH_SECONDS));
    let (mut delay, mut has_warned) = (FIRST_DELAY, false);
    let mut versions = T::VERSIONS.iter().cycle().peekable();
    while let Some(&version) = versions.peek() {
        let mut events = pin!(watcher(Api::all_with(client.clone(), version), config.clone()));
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
                    match (failure.code, &if_forbidden) {
                        (Some(404), Some(_)) => {
                            if versions.next() == T::VERSIONS.last() {
                                send(Change::Failed(Failure::NotServed)).await.ok();
                                sleep(UNAVAILABLE_DELAY).await;
                            }
                            break;
                        }
                        (Some(403), Some(warning)) => {
                            if !std::mem::replace(&mut has_warned, true) {
                                output::log_warning(&format!("{warning}: {failure}"));
                            }
                            send(Change::Failed(Failure::Other)).await.ok();
                            sleep(UNAVAILABLE_DELAY).await;
                        }
                        _ => {
                            output::log_warning(&format!(
                                "cannot watch {}, and will try again: {failure}",
                                T::plural(version)
                            ));
                            send(Change::Failed(Failure::Other)).await.ok();
                            sleep(delay).await;
                            delay = LONGEST_DELAY.min(delay * 2);
                        }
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
            send(change).await.ok();
        }
    }
}

/// Also says whether only a new list can go on, though the watcher would not make one: its version is from a server that has lost it,
/// or an event could not be read.
fn failure(error: Error) -> (api::Failure, bool) {
    let is_unread = match &error {
        // The client takes an event that it cannot read for a status with nothing in it.
        Error::WatchFailed(kube::Error::Api(status)) => status.code == 0,
        other => matches!(other, Error::WatchFailed(kube::Error::SerdeError(_))),
    };
    let failure = match error {
        _ if is_unread => api::Failure::other(anyhow!("an event could not be read")),
        Error::InitialListFailed(cause)
        | Error::WatchStartFailed(cause)
        | Error::WatchFailed(cause) => cause.into(),
        Error::WatchError(status) => kube::Error::Api(status).into(),
        other @ Error::NoResourceVersion => api::Failure::other(other),
    };
    let needs_list = is_unread || matches!(failure.code, Some(410 | 504));
    (failure, needs_list)
}
