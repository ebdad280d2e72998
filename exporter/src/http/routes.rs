//! What each address answers.

use std::io;

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};

use super::collection::Collection;
use crate::page::{self, Choice};

type Response = hyper::Response<Full<Bytes>>;

const TEXT: &str = "text/plain; charset=utf-8";
const EXPOSITION: &str = "text/plain; version=0.0.4; charset=utf-8";
/// Even a name that slipped through as markup could run and load nothing.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'";

pub async fn respond(request: &Parts, collection: &Collection) -> Response {
    if request.method != Method::GET && request.method != Method::HEAD {
        let mut refusal = reply(StatusCode::METHOD_NOT_ALLOWED, TEXT, "read-only; use GET\n");
        refusal.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
        return refusal;
    }
    let answer = match request.uri.path() {
        "/metrics" => collection.exposition().await.map(|body| ok(EXPOSITION, body)),
        "/" => status_page(request.uri.query().unwrap_or_default(), collection).await,
        "/healthz" => collection.health().map(|()| ok(TEXT, "ok\n")),
        "/page.css" => Ok(ok("text/css; charset=utf-8", page::STYLE)),
        "/page.js" => Ok(ok("text/javascript; charset=utf-8", page::SCRIPT)),
        _ => Ok(reply(StatusCode::NOT_FOUND, TEXT, "not found; try /, /metrics or /healthz\n")),
    };
    answer
        .unwrap_or_else(|cause| reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("{cause}\n")))
}

async fn status_page(query: &str, collection: &Collection) -> io::Result<Response> {
    Ok(match Choice::from_query(query) {
        Ok(choice) => ok("text/html; charset=utf-8", collection.page(choice).await?),
        Err(cause) => reply(StatusCode::BAD_REQUEST, TEXT, cause + "\n"),
    })
}

fn ok(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    reply(StatusCode::OK, content_type, body)
}

fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    for (name, value) in [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
