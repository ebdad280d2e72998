//! The service as an HTTP server.

use std::io::Write;
use std::net::Shutdown;

use vramkeeper_core::record::Record;
use vramkeeper_tests::Machine;

use super::server::{Server, exchange};
use super::{publish, record};

#[test]
fn it_only_reads_and_explains_what_it_refuses() {
    let machine = Machine::new();
    let server = Server::start(&machine, &[]);
    assert_eq!(server.get("/healthz"), (200, "ok\n".into()));
    assert_eq!(server.get("/../etc/passwd").0, 404);
    assert!(
        matches!(server.get("/?sort=size"), (400, cause) if cause.contains("one of charged, use"))
    );
    let send = |request: &str| exchange(server.connect(), request.as_bytes());
    assert_eq!(send("HEAD /metrics HTTP/1.0\r\n\r\n"), (200, String::new()));
    assert_eq!(send("DELETE /metrics HTTP/1.0\r\n\r\n").0, 405);
    assert_eq!(send("\u{16}\u{3}\u{1} not http\r\n\r\n").0, 400);
    assert!(!machine.state().exists());
}

#[test]
fn oversized_requests_are_refused_without_being_read() {
    let machine = Machine::new();
    let server = Server::start(&machine, &[]);
    let send = |request: &str| exchange(server.connect(), request.as_bytes()).0;
    let long_head = format!("GET /metrics HTTP/1.1\r\nCookie: {}\r\n\r\n", "x".repeat(1 << 20));
    assert!(matches!(send(&long_head), 431 | 0));
    assert_eq!(send("POST /metrics HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n"), 405);
    server.scrape();
}

/// Had a scrape waited for the slow clients, they would all have timed out before its answer.
#[test]
fn clients_that_never_finish_or_never_read_cannot_keep_a_scrape_out() {
    let machine = Machine::new();
    let jobs = (0..20).map(|n| Record { group: Some(format!("job-{n}")), ..record("job", 1) });
    let _published: Vec<_> = jobs.map(|job| publish(&machine, &job)).collect();
    let server = Server::start(&machine, &[]);
    let stall = |n: usize| {
        let mut stream = server.connect();
        let request =
            ["", "GET /metrics HTTP/1.1\r\nX-Slow: ", "GET /metrics HTTP/1.1\r\n\r\n"][n % 3];
        let _ = stream.write_all(request.as_bytes());
        stream
    };
    let _stalled: Vec<_> = (0..450).map(stall).collect();
    let mut patient = server.connect();
    patient.write_all(b"GET /healthz HTTP/1.1\r\n").unwrap();
    assert_eq!(server.scrape().sum("processes", ""), Some(20));
    assert_eq!(exchange(patient, b"\r\n").0, 200);
}

#[test]
fn a_client_that_hangs_up_does_not_end_the_service() {
    let machine = Machine::new();
    let server = Server::start(&machine, &[]);
    let mut rude = server.connect();
    rude.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    rude.shutdown(Shutdown::Both).unwrap();
    server.process.signal(libc::SIGPIPE);
    server.scrape();
}

#[test]
fn a_signal_stops_it_cleanly_despite_an_open_connection() {
    for signal in [libc::SIGTERM, libc::SIGINT] {
        let machine = Machine::new();
        let server = Server::start(&machine, &[]);
        let _silent = server.connect();
        server.process.signal(signal);
        assert!(server.process.succeeds().stderr.contains("stopped"));
    }
}

#[test]
fn a_bad_or_busy_address_is_named() {
    let machine = Machine::new();
    let bad = machine.vramkeeper(&["serve", "--listen", "9836"]).finish();
    assert!(bad.code() == 2 && bad.stderr.contains("write it as 127.0.0.1:9836"), "{bad:?}");
    let first = Server::start(&machine, &[]);
    let busy = machine.vramkeeper(&["serve", "--listen", &first.address]).finish();
    assert!(busy.code() == 1 && busy.stderr.contains(&first.address), "{busy:?}");
}
