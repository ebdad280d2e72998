//! A running `vramkeeper serve`, and just enough HTTP to question it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use vramkeeper_tests::{Launch, Machine, Running};

pub const SERVE: [&str; 3] = ["serve", "--listen", "127.0.0.1:0"];

pub struct Server {
    pub process: Running,
    pub address: String,
}

impl Server {
    pub fn start(machine: &Machine, options: &[&str]) -> Server {
        Server::of(machine.vramkeeper(&SERVE).args(options))
    }

    pub fn of(launch: Launch) -> Server {
        let mut process = launch.start();
        let line = process.wait_for_stderr("listening on http://");
        Server { address: line.rsplit('/').next().unwrap().into(), process }
    }

    pub fn connect(&self) -> TcpStream {
        connect(&self.address)
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        get(&self.address, path)
    }

    #[track_caller]
    pub fn scrape(&self) -> Scrape {
        let (status, text) = self.get("/metrics");
        assert_eq!(status, 200, "{text}");
        Scrape(text)
    }
}

fn connect(address: &str) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    stream
}

pub fn get(address: &str, path: &str) -> (u16, String) {
    exchange(connect(address), format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())
}

/// The status and the body. The status is 0 if the connection was closed without an answer.
pub fn exchange(mut stream: TcpStream, request: &[u8]) -> (u16, String) {
    let mut answer = String::new();
    let _ = stream.write_all(request);
    if let Err(error) = stream.read_to_string(&mut answer) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    let (head, body) = answer.split_once("\r\n\r\n").unwrap_or_default();
    (head.split(' ').nth(1).map_or(0, |status| status.parse().unwrap()), body.into())
}

#[derive(Debug)]
pub struct Scrape(pub String);

impl Scrape {
    /// The sum of the series of `vramkeeper_NAME` whose labels contain `text`; `None` if none do.
    pub fn sum(&self, name: &str, text: &str) -> Option<u64> {
        let prefix = format!("vramkeeper_{name}{{");
        let samples =
            self.0.lines().filter_map(|line| line.strip_prefix(&prefix)?.rsplit_once(' '));
        let chosen = samples.filter(|(labels, _)| labels.contains(text));
        chosen.map(|(_, value)| value.parse::<u64>().unwrap()).reduce(|a, b| a + b)
    }
}
