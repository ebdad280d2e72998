//! The worker threads, which all copies share. They start on first need and sleep between jobs.
//!
//! A job never depends on them: its caller can copy every piece itself.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::cores::CoreSet;
use super::job::Job;
use crate::thread;

struct Posting {
    job: Arc<Job>,
    vacancies: usize,
    cores: CoreSet,
}

struct Crew {
    workers: usize,
    /// The most helpers that any job has asked for.
    wanted: usize,
    /// Oldest first.
    postings: Vec<Posting>,
}

static CREW: Mutex<Crew> = Mutex::new(Crew { workers: 0, wanted: 0, postings: Vec::new() });
static POSTED: Condvar = Condvar::new();

fn crew() -> MutexGuard<'static, Crew> {
    CREW.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes the job's posting down when dropped.
pub struct Posted<'a>(&'a Arc<Job>);

impl Drop for Posted<'_> {
    fn drop(&mut self) {
        crew().postings.retain(|posting| !Arc::ptr_eq(&posting.job, self.0));
    }
}

/// Asks for up to `helpers` workers, to run on `cores`.
pub fn post(job: &Arc<Job>, helpers: usize, cores: CoreSet) -> Posted<'_> {
    let mut crew = crew();
    crew.postings.push(Posting { job: job.clone(), vacancies: helpers, cores });
    crew.wanted = crew.wanted.max(helpers);
    hire(crew);
    POSTED.notify_one();
    Posted(job)
}

/// Starts up to two missing workers, each of which does the same.
fn hire(mut locked: MutexGuard<'_, Crew>) {
    let hired = (locked.wanted - locked.workers).min(2);
    locked.workers += hired;
    drop(locked);
    for _ in 0..hired {
        if thread::spawn("vramkeeper-copy", work).is_err() {
            crew().workers -= 1;
        }
    }
}

fn work() {
    hire(crew());
    let mut confined_to = None;
    loop {
        let (job, cores) = next_job();
        if confined_to.replace(cores) != Some(cores) {
            cores.confine_this_thread();
        }
        mask_faults(libc::SIG_UNBLOCK);
        job.help();
        mask_faults(libc::SIG_BLOCK);
    }
}

fn next_job() -> (Arc<Job>, CoreSet) {
    let mut crew = crew();
    loop {
        let vacant =
            |posting: &&mut Posting| posting.vacancies > 0 && !posting.job.is_all_claimed();
        if let Some(posting) = crew.postings.iter_mut().find(vacant) {
            posting.vacancies -= 1;
            let (taken, more) = ((posting.job.clone(), posting.cores), posting.vacancies.min(2));
            drop(crew);
            // Workers wake each other, as a tree, which leaves the caller free to start copying.
            (0..more).for_each(|_| POSTED.notify_one());
            return taken;
        }
        crew = POSTED.wait(crew).unwrap_or_else(PoisonError::into_inner);
    }
}

/// A fault in a thread that blocks its signal kills the process. Programs that protect pages and
/// handle the faults, as some garbage collectors do, must get to handle a worker's too.
fn mask_faults(how: c_int) {
    let mut faults = MaybeUninit::<libc::sigset_t>::uninit();
    // SAFETY: `sigemptyset` initialises the set before the other calls read it.
    unsafe {
        libc::sigemptyset(faults.as_mut_ptr());
        libc::sigaddset(faults.as_mut_ptr(), libc::SIGSEGV);
        libc::sigaddset(faults.as_mut_ptr(), libc::SIGBUS);
        libc::pthread_sigmask(how, faults.as_ptr(), std::ptr::null_mut());
    }
}
