//! Follows each kind of object, for ever.

use std::collections::BTreeSet;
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
use super::scheduler::{Change, Scheduler, Source};
use crate::output;

/// How many changes the watches may be ahead by.
const BACKLOG: usize = 512;

/// The server ends each watch after so many seconds, so a longer silence tells of a dead connection.
const WATCH_SECONDS: u32 = 60;

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
const UNAVAILABLE_DELAY: Duration = Duration::from_secs(10);

/// A change, ready to be given to the scheduler.
pub(super) type Update = Box<dyn FnOnce(&mut Scheduler) + Send>;

/// Watches that run from when they are started until this is dropped.
pub(super) struct Watches {
    pub(super) updates: Receiver<Update>,
    sender: Sender<Update>,
    client: Client,
    started: BTreeSet<Source>,
    tasks: JoinSet<()>,
}

impl Watches {
    /// Starts those of nodes and pods.
    pub(super) fn new(client: Client) -> Self {
        let (sender, updates) = mpsc::channel(BACKLOG);
        let mut watches =
            Self { updates, sender, client, started: BTreeSet::new(), tasks: JoinSet::new() };
        watches.spawn(None, None, Scheduler::handle_node);
        // A gang counts its pods that have succeeded.
        watches.spawn(None, Some("status.phase!=Failed"), Scheduler::handle_pod);
        watches
    }

    /// Does nothing the second time.
    pub(super) fn start(&mut self, source: Source) {
        if !self.started.insert(source) {
            return;
        }
        let it = Some(source);
        match source {
            Source::Jobs => self.spawn(it, None, Scheduler::handle_job),
            Source::Budgets => self.spawn(it, None, Scheduler::handle_budget),
            Source::Namespaces => self.spawn(it, None, Scheduler::handle_namespace),
            Source::PodGroups => self.spawn(it, None, Scheduler::handle_pod_group),
            Source::VolcanoGroups => self.spawn(it, None, Scheduler::handle_volcano_group),
            Source::VolumeClaims => self.spawn(it, None, Scheduler::handle_volume_claim),
            Source::Volumes => self.spawn(it, None, Scheduler::handle_volume),
            Source::StorageClasses => self.spawn(it, None, Scheduler::handle_storage_class),
            Source::CsiNodes => self.spawn(it, None, Scheduler::handle_csi_node),
            Source::DeviceClaims => self.spawn(it, None, Scheduler::handle_device_claim),
            Source::DeviceClasses => self.spawn(it, None, Scheduler::handle_device_class),
            Source::Slices => self.spawn(it, None, Scheduler::handle_slice),
        }
    }

    fn spawn<T>(
        &mut self,
        source: Option<Source>,
        fields: Option<&str>,
        handle: fn(&mut Scheduler, Change<T>),
    ) where
        T: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let config = Config {
            field_selector: fields.map(str::to_owned),
            ..Config::default().timeout(WATCH_SECONDS)
        };
        self.tasks.spawn(follow(
            Api::all(self.client.clone()),
            config,
            source,
            self.sender.clone(),
            handle,
        ));
    }
}

async fn follow<T>(
    api: Api<T>,
    config: Config,
    source: Option<Source>,
    updates: Sender<Update>,
    handle: fn(&mut Scheduler, Change<T>),
) where
    T: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let send = |change| updates.send(Box::new(move |scheduler| handle(scheduler, change)));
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
                    send(Change::Failed).await.ok();
                    if let (Some(source), Some(code @ (403 | 404))) = (source, failure.code) {
                        if !std::mem::replace(&mut has_said, true) {
                            let cause = if code == 403 {
                                "its role lacks `list` or `watch` on"
                            } else {
                                "the cluster has no"
                            };
                            output::log_warning(&format!(
                                "{cause} {}, so {}: {failure}",
                                source.resource(),
                                source.loss()
                            ));
                        }
                        sleep(UNAVAILABLE_DELAY).await;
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
            send(change).await.ok();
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
