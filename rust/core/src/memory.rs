//! Refuses an oversized job before it allocates, since a failed allocation aborts the process.

use crate::{Error, Result};

/// Smaller needs are not worth the system calls.
const CHECKED_FROM: f64 = 16e6;
const SURELY_INSTALLED: f64 = 256e6;

/// Checks that `doubles` values of 8 bytes can be had. `job` names the need and its remedy.
pub fn ensure(doubles: f64, job: impl FnOnce() -> String) -> Result<()> {
    let bytes = 8.0 * doubles;
    if bytes < CHECKED_FROM
        || ((bytes < SURELY_INSTALLED || bytes <= installed()) && reservable(bytes))
    {
        return Ok(());
    }
    let size = if bytes < 1e9 {
        format!("{:.0} MB", bytes / 1e6)
    } else {
        format!("{:.1} GB", bytes / 1e9)
    };
    Err(Error::TooLarge(format!(
        "{size} of memory is needed, more than this process can have, for {}",
        job()
    )))
}

/// Checks that so many `copies` of a matrix of this shape can be had.
pub fn ensure_copies(copies: f64, (rows, columns): (usize, usize)) -> Result<()> {
    ensure(copies * rows as f64 * columns as f64, || format!("work on a {rows} × {columns} matrix"))
}

fn installed() -> f64 {
    let Ok(mut system) = sysinfo::System::new() else { return f64::INFINITY };
    system.refresh_memory();
    system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) as f64
}

/// Meets a limit on the address space. The pages are never touched.
fn reservable(bytes: f64) -> bool {
    let mut probe = Vec::<u8>::new();
    let reserved = probe.try_reserve_exact(bytes as usize).is_ok();
    std::hint::black_box(&probe);
    reserved
}
