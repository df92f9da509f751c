//! Shares out the rows of a result among the threads.

use std::ops::Range;

use ndarray::{ArrayViewMut2, Axis};

use crate::{Result, pool};

/// Calls `fill` with each share and its rows of `out`, and returns whether it always returned true.
/// The shares are consecutive, from row 0.
pub(super) fn fill_shares<C: Send>(
    mut out: ArrayViewMut2<C>,
    shares: impl IntoIterator<Item = Range<usize>>,
    cost: f64,
    fill: impl Fn(Range<usize>, &mut ArrayViewMut2<C>) -> Result<bool> + Sync,
) -> Result<bool> {
    let mut parts = Vec::new();
    for rows in shares {
        let part;
        (part, out) = out.split_at(Axis(0), rows.len());
        parts.push((rows, part, true));
    }
    pool::parallel(cost, || {
        pool::for_each(&mut parts, |_, (rows, part, verdict)| {
            *verdict = fill(rows.clone(), part)?;
            Ok(())
        })
    })?;
    Ok(parts.iter().all(|(.., verdict)| *verdict))
}
