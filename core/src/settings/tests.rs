use super::*;
use crate::units::Bytes;

fn size(text: &str) -> Option<Bytes> {
    text.parse::<Quota>().unwrap().on(Bytes::gib(32))
}

#[test]
fn every_spelling_of_a_size_is_the_same_size() {
    let spellings = [
        "8GiB",
        "8Gi",
        "8G",
        "8g",
        "8GB",
        "8 GiB",
        "8192M",
        "8589934592",
        "8.0gib",
        " 8\u{a0}GiB\r",
        "25%",
        "25 %",
    ];
    for text in spellings {
        assert_eq!(size(text), Some(Bytes::gib(8)), "{text}");
    }
    assert_eq!([size("0.5GiB"), size(".5G"), size("1.5625%")], [Some(Bytes::mib(512)); 3]);
    assert_eq!(
        [size("none"), size("NONE"), size("0B"), size("8B")],
        [None, None, Some(Bytes(0)), Some(Bytes(8))]
    );
}

#[test]
fn a_size_that_cannot_be_read_is_an_error_that_quotes_it() {
    let bad = [
        "8XB",
        "-1",
        "1,5G",
        "8",
        "0",
        "",
        "G",
        "1.2.3G",
        "101%",
        "8iB",
        "1e9",
        "inf",
        "8G 1M",
        "99999999999999999999999999999999999999999T",
        "2000000.5",
    ];
    for text in bad {
        let error = text.parse::<Quota>().unwrap_err().to_string();
        assert!(error.starts_with(&format!("'{text}' ")), "{error}");
    }
}

#[test]
fn durations_read_with_and_without_units() {
    for text in ["90s", "90", "1.5m", "1m30s", "1 min 30 s", "90000ms", "0.025h"] {
        assert_eq!(parse_duration(text), Ok(Duration::from_secs(90)), "{text}");
    }
    for text in ["", "-1s", "soon", "5x", "1m30", "9999999999999d"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}

#[test]
fn a_report_or_an_exit_code_turns_leak_tracking_on() {
    let leaks = |name: &str, value: &str| {
        let variables = Variables::from([(name.into(), value.into())]);
        Settings::read_for(Process::default(), &variables, "/no/such/policy".as_ref()).leaks
    };
    assert!(leaks("VRAMKEEPER_REPORT", "r.json") && leaks("VRAMKEEPER_ERROR_EXITCODE", "3"));
    assert!(
        leaks("VRAMKEEPER_LEAKS", "1")
            && !leaks("VRAMKEEPER_LEAKS", "off")
            && !leaks("VRAMKEEPER_LEAKS", "")
    );
}

#[test]
fn fuzzed_values_never_panic_and_those_accepted_read_back_the_same() {
    let pieces = [
        "0", "1", "7", "99999999", ".", ",", "-", " ", "%", "k", "M", "G", "i", "B", "s", "h",
        "none", "é", "\u{1b}", "٣",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..20_000 {
        let text: String =
            (0..random.usize(..7)).map(|_| *random.choice(&pieces).unwrap()).collect();
        match text.parse::<Quota>() {
            Ok(quota) => {
                accepted += 1;
                assert_eq!(quota.to_string().parse(), Ok(quota), "{text}");
            }
            Err(error) => assert!(!error.to_string().contains(char::is_control)),
        }
        for name in Options::NAMES {
            let _ = Options::default().set(name, &text);
        }
    }
    assert!(accepted > 100);
}
