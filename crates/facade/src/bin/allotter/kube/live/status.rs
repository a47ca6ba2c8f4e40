//! Health checks and Prometheus metrics, over HTTP.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use super::files::OpenFiles;
use crate::kube::scheduler::Scheduler;

/// How long one connection may last.
const PATIENCE: Duration = Duration::from_secs(10);

/// A leader that has not ticked for so long is taken to hang.
const STALL: Duration = Duration::from_mins(1);

/// The bounds of the histogram of waits, in seconds: from one to a week.
const WAIT_BUCKETS: [f64; 11] =
    [1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0, 14_400.0, 43_200.0, 86_400.0, 604_800.0];

type Labels = Vec<(&'static str, String)>;

pub(crate) struct Status {
    is_ready: AtomicBool,
    /// `None` unless it schedules.
    last_tick: Mutex<Option<Instant>>,
    registry: Mutex<Registry>,
    pub(crate) leader: Gauge,
    nodes: Gauge,
    waiting: Gauge,
    tenant_waiting: Family<Labels, Gauge>,
    tenant_used: Family<Labels, Gauge<f64, AtomicU64>>,
    reservation_held: Family<Labels, Gauge>,
    file_valid: Family<Labels, Gauge>,
    pub(crate) waits: Histogram,
    pub(crate) binds: Counter,
    pub(crate) evictions: Counter,
    pub(crate) failures: Counter,
}

impl Status {
    pub(crate) fn new() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }

        let mut all = Registry::with_prefix("allotter");
        let waits = Histogram::new(WAIT_BUCKETS);
        all.register(
            "wait_seconds",
            "How long pods waited, from their creation to their bind",
            waits.clone(),
        );
        Self {
            waits,
            reservation_held: add(
                &mut all,
                "reservation_held",
                "Whether a reservation has all its room",
            ),
            file_valid: add(
                &mut all,
                "file_valid",
                "Whether a file was good when it was last read",
            ),
            is_ready: AtomicBool::new(false),
            last_tick: Mutex::new(None),
            leader: add(&mut all, "leader", "Whether this replica schedules"),
            nodes: add(&mut all, "nodes", "Nodes known to the leader"),
            waiting: add(&mut all, "waiting_pods", "Pods that wait for room"),
            tenant_waiting: add(
                &mut all,
                "tenant_waiting_pods",
                "Pods of a tenant and its children that wait",
            ),
            tenant_used: add(
                &mut all,
                "tenant_used",
                "What the pods of a tenant and its children hold",
            ),
            binds: add(&mut all, "binds", "Pods bound"),
            evictions: add(&mut all, "evictions", "Pods evicted"),
            failures: add(&mut all, "failed_requests", "Writes to the API server that failed"),
            registry: Mutex::new(all),
        }
    }

    /// Sets the gauges; to nothing once this replica no longer schedules.
    pub(crate) fn show(&self, scheduler: Option<&Scheduler>) {
        *lock(&self.last_tick) = scheduler.map(|_| Instant::now());
        let count = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
        let figures = scheduler.map(Scheduler::figures).unwrap_or_default();
        // No scrape may see the families half filled.
        let _registry = lock(&self.registry);
        self.nodes.set(count(figures.nodes));
        self.waiting.set(count(figures.waiting_pods));
        self.tenant_waiting.clear();
        self.tenant_used.clear();
        self.reservation_held.clear();
        for (tenant, own) in figures.tenants {
            let label = || ("tenant", tenant.clone());
            self.tenant_waiting.get_or_create(&vec![label()]).set(count(own.waiting_pods));
            for (resource, amount) in own.used {
                self.tenant_used.get_or_create(&vec![label(), ("resource", resource)]).set(amount);
            }
        }
        for (id, standing) in scheduler.into_iter().flat_map(Scheduler::standings) {
            self.reservation_held
                .get_or_create(&vec![("reservation", id.clone())])
                .set(standing.is_held().into());
        }
    }

    pub(crate) fn show_files(&self, files: &OpenFiles) {
        for (kind, is_good) in files.health() {
            self.file_valid.get_or_create(&vec![("file", kind.to_owned())]).set(is_good.into());
        }
    }

    pub(crate) fn is_stalled(&self) -> bool {
        lock(&self.last_tick).is_some_and(|tick| tick.elapsed() > STALL)
    }

    pub(crate) fn set_ready(&self, is_ready: bool) {
        self.is_ready.store(is_ready, Relaxed);
    }

    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener) {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Most likely out of file descriptors.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let status = Arc::clone(&self);
            let service = service_fn(move |request: Request<_>| {
                std::future::ready(Ok::<_, Infallible>(status.answer(request.uri().path())))
            });
            let mut server = http1::Builder::new();
            let connection =
                server.keep_alive(false).serve_connection(TokioIo::new(stream), service);
            tokio::spawn(timeout(PATIENCE, connection));
        }
    }

    fn answer(&self, path: &str) -> Response<String> {
        let (code, text) = match path {
            "/healthz" if self.is_stalled() => {
                (StatusCode::SERVICE_UNAVAILABLE, "the scheduler hangs\n".to_owned())
            }
            "/readyz" if !self.is_ready.load(Relaxed) => {
                (StatusCode::SERVICE_UNAVAILABLE, "not in step with the API server\n".to_owned())
            }
            "/healthz" | "/readyz" => (StatusCode::OK, "ok\n".to_owned()),
            "/metrics" => (StatusCode::OK, self.metrics()),
            _ => (StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics\n".to_owned()),
        };
        let kind = if path == "/metrics" {
            "application/openmetrics-text; version=1.0.0; charset=utf-8"
        } else {
            "text/plain"
        };
        let mut response = Response::new(text);
        *response.status_mut() = code;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        response
    }

    fn metrics(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &lock(&self.registry)).ok();
        text
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
