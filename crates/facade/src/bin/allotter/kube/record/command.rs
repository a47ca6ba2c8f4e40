//! The flags of `allotter record`, and its watches.

use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures_util::TryStreamExt;
use kube::api::{WatchEvent, WatchParams};
use kube::{Api, Client};
use tokio::runtime::Builder;
use tokio::time::{Instant, sleep_until, timeout};

use super::folder::Folder;
use super::recorder::Recorder;
use crate::kube::live::api::{self, ClusterArgs, Failure};
use crate::kube::live::process::{log, now, stop_signal};
use crate::kube::live::watch::{Update, Watches};
use crate::kube::objects::{PodObject, Served};
use crate::kube::settings::Tenancy;
use crate::kube::watched::{Change, Source, Stores};
use crate::{input, output};

const EXAMPLES: &str = "\
Examples:
  allotter record cluster/ --kubeconfig ~/.kube/config
  allotter forecast cluster/jobs.csv --nodes cluster/nodes.csv
  allotter replay cluster/jobs.csv --nodes cluster/nodes.csv";

/// The tables are written so soon after a change, and so often without one, since running pods have their time so far.
const AFTER_CHANGE: Duration = Duration::from_secs(1);
const WITHOUT_CHANGE: Duration = Duration::from_mins(1);

/// The pause after a write is at least so many times as long as that took, which bounds the cost of a long record.
const PAUSE_FACTOR: u32 = 20;

/// Catching up ends with a watch that brings fewer changes than this, and is given up after so long.
const FEW_CHANGES: usize = 100;
const PATIENCE: Duration = Duration::from_secs(30);

/// Keep a Kubernetes cluster's pods and nodes as tables for `replay` and `forecast`. It only watches.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Where to keep jobs.csv and nodes.csv. A record that is there already is continued.
    folder: PathBuf,

    #[command(flatten)]
    cluster: ClusterArgs,

    /// Give each pod the tenant that lists its namespace in this file. Without it, the namespace is the tenant.
    #[arg(long, value_name = "FILE.toml")]
    tenants: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(record(args));
    // A name that is still being looked up must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

async fn record(Args { folder: path, cluster, tenants }: &Args) -> Result<()> {
    let mut stop = pin!(stop_signal()?);
    let tenancy = tenants
        .as_ref()
        .map(|path| input::read_toml(path, |text| Tenancy::parse(text, &cluster.gpu_resource)));
    let (tenancy, client) =
        (tenancy.transpose()?, Client::try_from(api::configure(cluster).await?)?);
    let (mut folder, progress) = Folder::open(path)?;
    let mut recorder =
        Recorder::new(Stores::new(&cluster.gpu_resource, &cluster.gpu_driver), tenancy, progress);
    let caught_up = tokio::select! { outcome = timeout(PATIENCE, catch_up(&client, &mut recorder)) => outcome, () = &mut stop => return Ok(()) };
    if let Err(failure) = caught_up.map_err(Failure::other).flatten() {
        output::log_warning(&format!(
            "pods that came and went while nothing was recording may be missing: {failure}"
        ));
    }

    let mut watches = Watches::new(client, None, loss);
    let (mut due, mut not_before, mut has_begun, mut stops) =
        (Instant::now(), Instant::now(), false, false);
    let mut said = recorder.omissions.clone();
    loop {
        let is_due = stops || due <= Instant::now();
        if is_due && recorder.update(now()) {
            recorder.outdate_rows();
        }
        let is_current = recorder.update(now());
        watches.start_awaited(&recorder.stores);
        if is_due && is_current {
            let began = Instant::now();
            folder.write(&mut recorder, now())?;
            not_before = Instant::now() + AFTER_CHANGE.max(began.elapsed() * PAUSE_FACTOR);
            due = not_before.max(began + WITHOUT_CHANGE);
            recorder
                .omissions
                .iter()
                .filter(|words| said.insert(words))
                .for_each(|words| output::log_warning(words));
            if !std::mem::replace(&mut has_begun, true) {
                log(&format!("recording in {}", path.display()));
            }
        }
        if stops {
            return Ok(());
        }
        let first = tokio::select! {
            () = &mut stop => { stops = true; None }
            update = watches.updates.recv() => update,
            () = sleep_until(due), if is_current => None,
        };
        for update in
            first.into_iter().chain(std::iter::from_fn(|| watches.updates.try_recv().ok()))
        {
            match update {
                Update::Pod(change) => recorder.handle_pod(change, now()),
                Update::Other(store) => store(&mut recorder.stores),
            }
            due = not_before;
        }
    }
}

/// Takes in what has happened to the pods since the last recorder stopped, which the API server remembers for some minutes.
async fn catch_up(client: &Client, recorder: &mut Recorder) -> Result<(), Failure> {
    let pods = Api::<PodObject>::all_with(client.clone(), &PodObject::VERSIONS[0]);
    while let Some(version) = recorder.progress.version {
        let params = WatchParams::default().timeout(1).disable_bookmarks();
        let (mut events, mut count) = (pin!(pods.watch(&params, &version.to_string()).await?), 0);
        while let Some(event) = events.try_next().await? {
            match event {
                WatchEvent::Added(pod) | WatchEvent::Modified(pod) => {
                    recorder.handle_pod(Change::Put(Box::new(pod)), now());
                }
                WatchEvent::Deleted(pod) => recorder.handle_pod(Change::Gone(Box::new(pod)), now()),
                WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
                WatchEvent::Bookmark(_) => {}
            }
            count += 1;
        }
        if count < FEW_CHANGES {
            break;
        }
    }
    Ok(())
}

fn loss(source: Source) -> &'static str {
    match source {
        Source::Jobs => "a Job's deadline is not recorded as its pods' limit",
        Source::DeviceClaims | Source::DeviceClasses | Source::Slices => {
            "GPUs that pods claim are not recorded"
        }
        _ => "the pods of such groups are recorded as single jobs",
    }
}
