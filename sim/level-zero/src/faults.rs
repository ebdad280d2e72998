//! Counts calls, and makes them fail or go missing on request.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::{LazyLock, Mutex};

use vramkeeper_ze::*;

use crate::entry::{Out, Outcome, ensure, required};

/// `NAME[@N][=STATUS]`: fail every call of that name, or only the Nth from now.
struct Fault {
    function: String,
    countdown: Option<u64>,
    status: Status,
}

fn parse(list: &str) -> Result<Vec<Fault>, &str> {
    let fault = |text: &str| {
        let (text, status) = match text.split_once('=') {
            Some((text, hex)) => {
                (text, u32::from_str_radix(hex.trim_start_matches("0x"), 16).ok()?)
            }
            None => (text, ZE_RESULT_ERROR_UNKNOWN),
        };
        let (function, countdown) = match text.split_once('@') {
            Some((function, nth)) => (function, Some(nth.parse().ok().filter(|nth| *nth > 0)?)),
            None => (text, None),
        };
        crate::tables::find(function)?;
        Some(Fault { function: function.into(), countdown, status })
    };
    let entries = list.split(',').map(str::trim).filter(|text| !text.is_empty());
    entries.map(|text| fault(text).ok_or(text)).collect()
}

static FAULTS: LazyLock<Mutex<Vec<Fault>>> = LazyLock::new(|| {
    let list = std::env::var("VRAMKEEPER_SIM_ZE_FAIL").unwrap_or_default();
    Mutex::new(parse(&list).unwrap_or_else(|entry| {
        eprintln!(
            "simulated Level Zero driver: cannot read {entry:?} in VRAMKEEPER_SIM_ZE_FAIL; \
             write a simulated call as NAME[@N][=HEX_STATUS]"
        );
        std::process::exit(2)
    }))
});

static CALLS: Mutex<BTreeMap<&str, u64>> = Mutex::new(BTreeMap::new());

/// Whether `VRAMKEEPER_SIM_ZE_WITHOUT` lists the function, as for a driver too old to have it.
pub fn is_hidden(function: &str) -> bool {
    let list = std::env::var("VRAMKEEPER_SIM_ZE_WITHOUT").unwrap_or_default();
    list.split(',').any(|name| name.trim() == function)
}

/// The start of every entry point.
pub fn enter(function: &'static str) -> Outcome {
    *CALLS.lock().unwrap().entry(function).or_default() += 1;
    let mut outcome = Ok(());
    FAULTS.lock().unwrap().retain_mut(|fault| {
        if fault.function == function {
            fault.countdown = fault.countdown.map(|left| left - 1);
            if fault.countdown.is_none_or(|left| left == 0) {
                outcome = Err(fault.status);
            }
        }
        fault.countdown != Some(0)
    });
    outcome
}

fn text(pointer: *const c_char) -> Outcome<String> {
    ensure(!pointer.is_null(), ZE_RESULT_ERROR_INVALID_NULL_POINTER)?;
    // SAFETY: the caller passes a C string.
    Ok(unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned())
}

entries! {
    /// Replaces the faults in force with those of `list`.
    fn zexSimFail(list: *const c_char) {
        let faults = parse(&text(list)?).map_err(|_| ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        *FAULTS.lock().unwrap() = faults;
        Ok(())
    }

    /// How often the function of that name has been called.
    fn zexSimCalls(function: *const c_char, count: Out<u64>) {
        let function = text(function)?;
        crate::tables::find(&function).ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        *required(count)? = CALLS.lock().unwrap().get(function.as_str()).copied().unwrap_or(0);
        Ok(())
    }
}
