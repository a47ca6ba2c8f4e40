//! `allotter kube`: a secondary scheduler for Kubernetes. docs/kubernetes.md describes it.

mod api;
mod lease;
mod objects;
mod scheduler;
mod status;
mod term;
mod watch;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use allotter::config::Reservations;
use allotter::{Cluster, Span, Time};
use anyhow::{Context, Result};
use api::Api;
use lease::Lease;
use scheduler::Settings;
use status::Status;
use term::Term;
use tokio::net::TcpListener;

use crate::output::text;
use crate::policies::PlacementName;

const EXAMPLES: &str = "\
Examples:
  allotter kube --kubeconfig ~/.kube/config --dry-run
  allotter kube --reservations reservations.toml --listen 0.0.0.0:8080";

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

    /// How to choose a node.
    #[arg(long, ignore_case = true, default_value = "best-fit")]
    placement: PlacementName,

    /// Keep the bookings in this file, as `allotter plan` reads it.
    #[arg(long, value_name = "FILE.toml")]
    reservations: Option<PathBuf>,

    /// The extended resource that reservations and placement call `gpu`.
    #[arg(long, value_name = "NAME", default_value = "nvidia.com/gpu")]
    gpu_resource: String,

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
    let settings = Rc::new(Settings {
        name: args.scheduler_name.clone(),
        placement: args.placement,
        gpu_resource: args.gpu_resource.clone(),
        reservations: args.reservations.as_deref().map(read_reservations).transpose()?,
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(serve(args, &settings));
    // A name that is still being looked up must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

fn read_reservations(path: &Path) -> Result<Reservations> {
    let file = crate::input::read_reservations(path)?;
    // Some mistakes show only when an agent tries the entry.
    let trial = file.reserve_on(&mut Cluster::new(file.schema().clone()), Time::ZERO);
    trial.with_context(|| path.display().to_string())?;
    Ok(file)
}

async fn serve(args: &Args, settings: &Rc<Settings>) -> Result<()> {
    let mut stop = pin!(stop_signal()?);
    let api = Api::new(args.kubeconfig.as_deref(), args.context.clone()).await?;
    let status = Arc::new(Status::default());
    if let Some(address) = args.listen {
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
        log(&format!("listening on {}", listener.local_addr()?));
        tokio::spawn(Arc::clone(&status).serve(listener));
    }
    let term = Term { api: &api, settings, status: &status, is_dry_run: args.dry_run };
    if args.dry_run {
        log("dry run: these decisions are not carried out");
        term.run(stop).await;
        return Ok(());
    }

    let mut lease = Lease::new(api.clone(), &settings.name, args.lease_duration);
    loop {
        log(&format!("waiting for the lease {}/{}", api.namespace(), settings.name));
        tokio::select! {
            () = &mut stop => return Ok(()),
            () = lease.acquire(&status) => log("leading"),
        }
        status.leader.set(1);
        let is_settled = tokio::select! {
            biased;
            () = lease.hold() => None,
            is_settled = term.run(stop.as_mut()) => Some(is_settled),
        };
        match is_settled {
            None => log("the lease is lost"),
            Some(true) => break,
            // A bind may yet land, so the next leader had better wait.
            Some(false) => return Ok(()),
        }
        status.set_ready(false);
        for gauge in [&status.leader, &status.nodes, &status.waiting] {
            gauge.set(0);
        }
    }
    lease.release().await;
    Ok(())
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
