//! `allotter kube`: a secondary scheduler for Kubernetes. docs/kubernetes.md describes it.

mod api;
mod files;
mod lease;
mod objects;
mod scheduler;
mod status;
mod term;
mod watch;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use allotter::Span;
use allotter::queue::Policy;
use anyhow::{Context, Result};
use files::Files;
use kube::Client;
use lease::{Election, Tenure};
use scheduler::Settings;
use status::Status;
use term::Term;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::policies::{OrderName, PlacementName};
use crate::text;

const EXAMPLES: &str = "\
Examples:
  allotter kube --kubeconfig ~/.kube/config --dry-run
  allotter kube --queue easy --tenants tenants.toml --reservations reservations.toml --listen 0.0.0.0:8080";

/// Schedule pods on a Kubernetes cluster.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The cluster to schedule. Without it, the one that this pod runs in.
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// A context of the kubeconfig other than its current one.
    #[arg(long, value_name = "NAME", requires = "kubeconfig")]
    context: Option<String>,

    /// Place the pods with this `schedulerName`. The lease has the same name.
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

    /// The extended resource that reservations and placement call `gpu`.
    #[arg(long, value_name = "NAME", default_value = "nvidia.com/gpu")]
    gpu_resource: String,

    /// The driver whose devices, when pods claim them, count as `gpu` too.
    #[arg(long, value_name = "NAME", default_value = "gpu.nvidia.com")]
    gpu_driver: String,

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
    let files =
        Files::open(args.reservations.as_deref(), args.tenants.as_deref(), &args.gpu_resource)?;
    let runtime = Builder::new_current_thread().enable_all().build()?;
    // The lease and the health checks have a thread of their own, which no pass can hold up.
    let aside = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let outcome = runtime.block_on(serve(args, files, aside.handle()));
    // A name that is still being looked up must not hold up the exit.
    runtime.shutdown_background();
    aside.shutdown_background();
    outcome
}

async fn serve(args: &Args, mut files: Files, aside: &Handle) -> Result<()> {
    let mut stop = pin!(stop_signal()?);
    let config = api::configure(args.kubeconfig.as_deref(), args.context.clone()).await?;
    let (client, status) = (Client::try_from(config.clone())?, Arc::new(Status::new()));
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
        gpu_resource: args.gpu_resource.clone(),
        gpu_driver: args.gpu_driver.clone(),
    });
    let term =
        Term { client: &client, settings: &settings, status: &status, is_dry_run: args.dry_run };
    if args.dry_run {
        log("dry run: these decisions are not carried out");
        term.run(&mut files, || true, stop).await;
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

/// Once ready it stays so, as a lease can be lost while shutting down.
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut signals = {
        use tokio::signal::unix::{SignalKind, signal};
        [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]
    };
    #[cfg(windows)]
    let mut signals = [tokio::signal::windows::ctrl_c()?];
    let mut has_come = false;
    Ok(std::future::poll_fn(move |context| {
        has_come =
            has_come || signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
        if has_come { std::task::Poll::Ready(()) } else { std::task::Poll::Pending }
    }))
}

fn log(message: &str) {
    writeln!(io::stderr(), "{}", text::for_terminal(message)).ok();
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
