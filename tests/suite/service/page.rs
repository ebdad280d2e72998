//! The status page in a real browser.

use serde_json::json;
use vramkeeper_core::record::Record;
use vramkeeper_core::units::Bytes;
use vramkeeper_tests::{Browser, Machine};

use super::server::Server;
use super::{HOSTILE_NAME, HOSTILE_NAME_SHOWN, publish, record};

fn column(class: &str) -> String {
    format!("[...document.querySelectorAll('tbody .{class}')].map(cell => cell.textContent)")
}

fn jobs_are(names: &[&str]) -> String {
    format!("JSON.stringify({}) == JSON.stringify({})", column("job"), json!(names))
}

#[test]
fn the_page_shows_sorts_filters_and_follows_the_jobs() {
    let machine = Machine::new();
    let limit = Some(Bytes::mib(1000));
    let mut full = Record { process_limit: limit, growth: Bytes::mib(1), ..record("train", 950) };
    full.counters.kinds[0].denials = 3;
    let _published = [full, record(HOSTILE_NAME, 100)].map(|job| publish(&machine, &job));
    let server = Server::start(&machine, &[]);
    let mut browser = Browser::open(&machine, &format!("http://{}/", server.address));
    let loaded = "document.readyState == 'complete'";

    browser.wait_until(&format!("{loaded} && {}", jobs_are(&["train", HOSTILE_NAME_SHOWN])));
    assert_eq!(browser.evaluate("document.images.length"), 0);
    assert_eq!(browser.evaluate(&column("charged")), json!(["950 MiB", "100 MiB"]));
    assert_eq!(browser.evaluate(&column("refused")), json!(["3", ""]));
    assert_eq!(browser.evaluate(&column("leak")), json!(["+60M/min, quota in 50s", ""]));
    let width =
        |selector| format!("document.querySelector('{selector}').getBoundingClientRect().width");
    let filled =
        format!("Math.round(100 * {} / {})", width(".near .bar rect"), width(".near .bar"));
    assert_eq!(browser.evaluate(&filled), 95);
    let foreign =
        "performance.getEntriesByType('resource').filter(r => !r.name.startsWith(origin))";
    assert_eq!(browser.evaluate(foreign), json!([]));

    browser.evaluate("document.querySelector('th.job a').click()");
    browser.wait_until(&format!("{loaded} && {}", jobs_are(&[HOSTILE_NAME_SHOWN, "train"])));

    browser.evaluate("document.querySelector('[name=filter]').focus()");
    browser.type_text("TRAIN");
    browser.wait_until(&jobs_are(&["train"]));
    let _later = publish(&machine, &record("pretrain", 10));
    browser.wait_until(&jobs_are(&["pretrain", "train"]));
    assert_eq!(browser.evaluate("document.activeElement.value"), "TRAIN");

    assert_eq!(browser.evaluate("document.getElementById('offline').hidden"), true);
    drop(server);
    browser.wait_until("!document.getElementById('offline').hidden");
}

#[test]
fn a_filter_in_the_address_stays_text() {
    let machine = Machine::new();
    let (status, page) = Server::start(&machine, &[]).get("/?filter=%22%3E%3Cscript%3E%ff");
    assert!(status == 200 && page.contains("&quot;&gt;&lt;script&gt;\u{fffd}"), "{page}");
}
