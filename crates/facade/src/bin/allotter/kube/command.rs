//! The flags of `allotter kube`, and its terms as leader.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use allotter::Span;
use allotter::queue::Policy;
use anyhow::{Context, Result};
use kube::Client;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::live::api::{self, ClusterArgs};
use super::live::files::OpenFiles;
use super::live::lease::{Election, Tenure};
use super::live::process::{log, stop_signal};
use super::live::state::Keeper;
use super::live::status::Status;
use super::live::term::Term;
use super::settings::Settings;
use crate::policies::{OrderName, PlacementName};

const EXAMPLES: &str = "\
Examples:
  allotter kube --kubeconfig ~/.kube/config --dry-run
  allotter kube --queue easy --tenants tenants.toml --reservations reservations.toml --listen 0.0.0.0:8080";

/// Schedule pods on a Kubernetes cluster.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,

    /// Place the pods with this `schedulerName`. The lease and the stored state are named after it.
    #[arg(long, value_name = "NAME", default_value = "allotter", value_parser = parse_name)]
    scheduler_name: String,

    /// fifo, greedy, easy or conservative, as in `allotter replay`.
    #[arg(long, value_name = "QUEUE", default_value = "greedy")]
    queue: Policy,

    /// The order of the waiting pods.
    #[arg(long, ignore_case = true, default_value = "arrival")]
    order: OrderName,

    /// How to choose a node.
    #[arg(long, ignore_case = true, default_value = "best-fit")]
    placement: PlacementName,

    /// Keep the reservations in this file, as `allotter plan` reads it. It is read again when it changes.
    #[arg(long, value_name = "FILE.toml")]
    reservations: Option<PathBuf>,

    /// Share the cluster among the teams in this file; a pod's is its namespace. It is read again when it changes.
    #[arg(long, value_name = "FILE.toml")]
    tenants: Option<PathBuf>,

    /// Print decisions, and write nothing to the cluster.
    #[arg(long)]
    dry_run: bool,

    /// Serve /healthz, /readyz and /metrics here.
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,

    /// How long after the leader falls silent another replica takes over.
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = parse_lease)]
    lease_duration: Duration,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    // The lease and the health checks have a thread of their own, which no pass can hold up.
    let aside = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let outcome = runtime.block_on(serve(args, aside.handle()));
    // A name that is still being looked up must not hold up the exit.
    runtime.shutdown_background();
    aside.shutdown_background();
    outcome
}

/// A replica that starts with a bad file goes on with the last good one, so that a typing error does not stop every replica in turn.
async fn open_files(args: &Args) -> Result<OpenFiles> {
    let mut files = OpenFiles::open(
        args.reservations.as_deref(),
        args.tenants.as_deref(),
        &args.cluster.gpu_resource,
    );
    if files.health().any(|(_, is_good)| !is_good) {
        let stored = async {
            let client = Client::try_from(api::configure(&args.cluster).await.ok()?).ok()?;
            Keeper::new(client, &args.scheduler_name).try_load(false).await.ok()
        };
        files.fall_back(&stored.await.unwrap_or_default().files)?;
    }
    Ok(files)
}

async fn serve(args: &Args, aside: &Handle) -> Result<()> {
    let mut stop = pin!(stop_signal()?);
    let (mut files, config) = (open_files(args).await?, api::configure(&args.cluster).await?);
    let (client, status) = (Client::try_from(config.clone())?, Arc::new(Status::new()));
    status.show_files(&files);
    if let Some(address) = args.listen {
        let listener = aside.spawn(TcpListener::bind(address)).await?;
        let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
        log(&format!("listening on {}", listener.local_addr()?));
        aside.spawn(Arc::clone(&status).serve(listener));
    }
    let settings = Rc::new(Settings {
        name: args.scheduler_name.clone(),
        policy: args.queue,
        order: args.order,
        placement: args.placement,
        gpu_resource: args.cluster.gpu_resource.clone(),
        gpu_driver: args.cluster.gpu_driver.clone(),
    });
    let term =
        Term { client: &client, settings: &settings, status: &status, is_dry_run: args.dry_run };
    if args.dry_run {
        log("dry run: these decisions are not carried out");
        Box::pin(term.run(&mut files, || true, stop)).await;
        return Ok(());
    }

    let own_client = aside.spawn(async { Client::try_from(config) }).await??;
    let election = Election::new(own_client, &settings.name, args.lease_duration);
    let ((sender, mut tenure), (resign, resigned)) =
        (tokio::sync::watch::channel(None), oneshot::channel());
    let (shared, current) = (Arc::clone(&status), tenure.clone());
    let election = aside.spawn(async move { election.run(&shared, sender, resigned).await });
    let is_valid = |tenure: &Tenure| tenure.is_some_and(|(_, until)| Instant::now() < until);
    let releases = loop {
        let began = tokio::select! {
            biased;
            () = &mut stop => break true,
            won = tenure.wait_for(is_valid) => won?.map(|(began, _)| began),
        };
        log("leading");
        status.leader.set(1);
        let is_same = |tenure: &Tenure| tenure.map(|(began, _)| began) == began;
        let leads = || is_same(&current.borrow()) && is_valid(&current.borrow());
        let is_settled = tokio::select! {
            biased;
            _ = tenure.wait_for(|tenure| !is_same(tenure)) => None,
            is_settled = term.run(&mut files, leads, stop.as_mut()) => is_settled,
        };

        if let Some(is_settled) = is_settled {
            break is_settled;
        }
        status.set_ready(false);
        status.leader.set(0);
        status.show(None);
    };
    // If a bind may yet land, the lease is left to run out, so that the next leader waits.
    resign.send(releases && current.borrow().is_some()).ok();
    Ok(election.await?)
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    if text.starts_with(char::is_alphanumeric) && text.chars().all(is_allowed) {
        Ok(text.to_owned())
    } else {
        Err("it must be a name of lower-case letters, digits, `-` and `.`")
    }
}

fn parse_lease(text: &str) -> Result<Duration, String> {
    match allotter::config::parse_span(text).map_err(|error| error.to_string())? {
        span if (Span::SECOND..=Span::HOUR).contains(&span) => {
            Ok(Duration::from_secs(span.as_millis().div_ceil(1000)))
        }
        _ => Err("it must be from a second to an hour".to_owned()),
    }
}
