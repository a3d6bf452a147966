//! Connections, none of which may take the server's time or its files for long.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutWriter;

use crate::domain::limits;

const HEAD_BYTES: usize = 64 * 1024;
/// After a failure to accept, which would otherwise repeat at full speed.
const PAUSE: Duration = Duration::from_millis(100);

/// Never returns.
pub async fn accept(listener: TcpListener, router: Router) {
    // The other half is for the store and the engine.
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 2;
    let places = Arc::new(Semaphore::new(files.min(limits::CONNECTIONS).try_into().unwrap_or(1)));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, peer)) = listener.accept().await else {
            tokio::time::sleep(PAUSE).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(limits::READER_WAIT));
        let app = TowerToHyperService::new(router.clone());
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            app.call(request)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(limits::REQUEST_WAIT)
            .max_buf_size(HEAD_BYTES)
            .serve_connection(TokioIo::new(Box::pin(stream)), service);
        tokio::spawn(async move {
            // Its failure is the client's to know of.
            let _ = connection.await;
            drop(place);
        });
    }
}
