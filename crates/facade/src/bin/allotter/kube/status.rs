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
use prometheus_client::registry::{Metric, Registry};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use super::scheduler::{Scheduler, TenantFigures};

/// How long one connection may last.
const PATIENCE: Duration = Duration::from_secs(10);

/// A leader that has not ticked for so long is taken to hang.
const STALL: Duration = Duration::from_mins(1);

type Labels = Vec<(&'static str, String)>;

pub(super) struct Status {
    is_ready: AtomicBool,
    /// `None` unless it schedules.
    last_tick: Mutex<Option<Instant>>,
    registry: Mutex<Registry>,
    pub(super) leader: Gauge,
    nodes: Gauge,
    waiting: Gauge,
    tenant_waiting: Family<Labels, Gauge>,
    tenant_used: Family<Labels, Gauge<f64, AtomicU64>>,
    pub(super) binds: Counter,
    pub(super) evictions: Counter,
    pub(super) failures: Counter,
}

impl Status {
    pub(super) fn new() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }

        let mut all = Registry::with_prefix("allotter");
        Self {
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
            failures: add(
                &mut all,
                "failed_requests",
                "Binds, evictions, conditions and events that failed",
            ),
            registry: Mutex::new(all),
        }
    }

    /// Sets the gauges; to nothing once this replica no longer schedules.
    pub(super) fn show(&self, scheduler: Option<&Scheduler>) {
        *lock(&self.last_tick) = scheduler.map(|_| Instant::now());
        let count = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
        let (waiting, tenants) = scheduler.map(Scheduler::figures).unwrap_or_default();
        // No scrape may see the families half filled.
        let _registry = lock(&self.registry);
        self.nodes.set(count(scheduler.map_or(0, Scheduler::node_count)));
        self.waiting.set(count(waiting));
        self.tenant_waiting.clear();
        self.tenant_used.clear();
        for (tenant, TenantFigures { waiting_pods, used }) in tenants {
            let label = || ("tenant", tenant.to_owned());
            self.tenant_waiting.get_or_create(&vec![label()]).set(count(waiting_pods));
            for (resource, amount) in used {
                self.tenant_used.get_or_create(&vec![label(), ("resource", resource)]).set(amount);
            }
        }
    }

    pub(super) fn is_stalled(&self) -> bool {
        lock(&self.last_tick).is_some_and(|tick| tick.elapsed() > STALL)
    }

    pub(super) fn set_ready(&self, is_ready: bool) {
        self.is_ready.store(is_ready, Relaxed);
    }

    pub(super) async fn serve(self: Arc<Self>, listener: TcpListener) {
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
