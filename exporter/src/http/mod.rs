//! The service's HTTP side.

mod collection;
mod connections;
mod routes;

use std::io;

use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::service::Service;
use collection::Collection;

/// Answers on `listener` until SIGTERM or SIGINT.
///
/// Counters are saved before they are served, so stopping at any moment loses none.
pub fn serve(listener: std::net::TcpListener, service: Service) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        // A client that hangs up must not end the service.
        let _broken_pipes = signal(SignalKind::pipe())?;
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        tracing::info!("listening on http://{}", listener.local_addr()?);
        let stop = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        connections::accept(listener, Collection::start(service), stop).await;
        tracing::info!("stopped");
        Ok(())
    })
}
