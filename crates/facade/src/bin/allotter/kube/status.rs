//! Health checks and Prometheus metrics, over HTTP.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

/// How long one connection may last.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Status {
    is_ready: AtomicBool,
    pub(super) leader: Metric,
    pub(super) nodes: Metric,
    pub(super) waiting: Metric,
    pub(super) binds: Metric,
    pub(super) evictions: Metric,
    pub(super) failures: Metric,
}

#[derive(Default)]
pub(super) struct Metric(AtomicUsize);

impl Metric {
    pub(super) fn set(&self, value: usize) {
        self.0.store(value, Relaxed);
    }

    pub(super) fn count(&self) {
        self.0.fetch_add(1, Relaxed);
    }
}

impl Status {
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
            "/readyz" if !self.is_ready.load(Relaxed) => {
                (StatusCode::SERVICE_UNAVAILABLE, "not in step with the API server\n".to_owned())
            }
            "/healthz" | "/readyz" => (StatusCode::OK, "ok\n".to_owned()),
            "/metrics" => (StatusCode::OK, self.metrics()),
            _ => (StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics\n".to_owned()),
        };
        let mut response = Response::new(text);
        *response.status_mut() = code;
        response
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4"));
        response
    }

    fn metrics(&self) -> String {
        let metrics = [
            ("leader", "Whether this replica schedules.", &self.leader),
            ("nodes", "Nodes known to the leader.", &self.nodes),
            ("waiting_pods", "Pods that wait for room.", &self.waiting),
            ("binds_total", "Pods bound.", &self.binds),
            ("evictions_total", "Opportunistic pods evicted.", &self.evictions),
            (
                "failed_requests_total",
                "Binds, evictions and explanations that failed.",
                &self.failures,
            ),
        ];
        let lines = metrics.map(|(name, help, metric)| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let (name, value) = (format!("allotter_{name}"), metric.0.load(Relaxed));
            format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}\n")
        });
        lines.concat()
    }
}
