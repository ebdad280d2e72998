use super::driver::Driver;
use crate::backend::{Backend, Fault, Handle};
use crate::gpu::Kind;
use crate::pool::{Handles, PAGE, Properties};
use crate::quota::Account;
use crate::units::{Address, Bytes};

#[derive(Clone, Copy)]
struct Flavour(&'static Driver, u8);

impl PartialEq for Flavour {
    fn eq(&self, other: &Flavour) -> bool {
        self.1 == other.1
    }
}

impl Eq for Flavour {}

impl Properties for Flavour {
    fn release(&self, handle: Handle) -> Result<(), Fault> {
        self.0.release(handle)
    }
}

struct Rig {
    handles: &'static Handles<Flavour>,
    driver: &'static Driver,
    account: &'static Account,
}

impl Rig {
    fn new(quota: Bytes) -> Rig {
        let driver = Box::leak(Box::new(Driver::new(Bytes::gib(16))));
        Rig { handles: Box::leak(Box::default()), driver, account: Account::detached(Some(quota)) }
    }

    fn create(&self, flavour: u8, size: Bytes) -> Result<Handle, Fault> {
        let wanted = (Flavour(self.driver, flavour), size);
        self.handles.create(self.account, Kind::Vmm, wanted, true, || self.driver.create(size))
    }
}

#[test]
fn only_an_equal_request_gets_a_cached_handle() {
    let rig = Rig::new(Bytes::gib(1));
    let first = rig.create(1, PAGE).unwrap();
    assert_eq!([rig.handles.release(first), rig.handles.release(first)], [Some(true), Some(false)]);
    assert_ne!(rig.create(2, PAGE), Ok(first));
    assert_ne!(rig.create(1, PAGE + PAGE), Ok(first));
    assert_eq!(rig.create(1, PAGE), Ok(first));
}

#[test]
fn a_handle_that_was_shared_is_never_reused() {
    let rig = Rig::new(Bytes::gib(1));
    let handle = rig.create(1, PAGE).unwrap();
    rig.handles.shared(handle);
    rig.handles.release(handle);
    assert!(rig.driver.is_empty());
}

#[test]
fn a_released_handle_stays_charged_while_it_is_mapped() {
    let rig = Rig::new(PAGE);
    let handle = rig.create(1, PAGE).unwrap();
    rig.handles.mapped(Address(PAGE.0), handle);
    rig.handles.release(handle);
    assert_eq!(rig.create(1, PAGE), Err(Fault::OutOfMemory));
    rig.handles.unmap(Address(0), Bytes::gib(1), || Ok::<_, Fault>(())).unwrap();
    assert!(rig.create(2, PAGE).is_ok_and(|other| other != handle));
    assert_eq!(rig.driver.held(), PAGE);
}

#[test]
fn the_charge_is_what_the_driver_holds_whichever_calls_fail() {
    for seed in 0..20 {
        let (rig, random) = (Rig::new(Bytes::mib(64)), &mut fastrand::Rng::with_seed(seed));
        rig.driver.books().failing = Some((0.05, Fault::Other(999), random.fork()));
        let mut live = Vec::new();
        for _ in 0..300 {
            if random.bool() || live.is_empty() {
                let created = rig.create(random.u8(..2), Bytes(PAGE.0 * random.u64(1..6)));
                assert!(!created.is_ok_and(|handle| live.contains(&handle)), "seed {seed}");
                live.extend(created);
            } else {
                rig.handles.release(live.swap_remove(random.usize(..live.len())));
            }
            assert_eq!(rig.account.charged(Kind::Vmm), rig.driver.held(), "seed {seed}");
            assert!(rig.driver.held() <= Bytes::mib(64), "seed {seed}");
        }
    }
}
