//! Keeps the sums of a scattered product short. The equal terms that counts and one-hot rows give
//! all round the same way, so a million of them would cost `f32` all but two digits.
//!
//! Now and then, the sums that a random row has just added to are moved aside, into `f64`. The
//! more terms a sum gets, the more often it is moved, and nothing needs counting.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::Real;

/// The terms that a sum gets between two moves, on average.
const TERMS: usize = 512;

pub(super) struct Spill {
    random: Pcg64Mcg,
    rows_left: usize,
    /// The sums in a line.
    len: usize,
    /// For each line, where its part of `moved` ends, or 0.
    ends: Vec<usize>,
    moved: Vec<f64>,
}

impl Spill {
    pub fn new(len: usize) -> Self {
        let random = Pcg64Mcg::seed_from_u64(0);
        Self { random, rows_left: TERMS, len, ends: Vec::new(), moved: Vec::new() }
    }

    /// Counts a row, and says whether its sums are to be moved.
    #[inline(always)]
    pub fn is_due(&mut self) -> bool {
        self.rows_left -= 1;
        let is_due = self.rows_left == 0;
        if is_due {
            self.rows_left = self.random.random_range(1..2 * TERMS);
        }
        is_due
    }

    /// Moves aside one line of the sums.
    #[inline(always)]
    pub fn take<T: Real>(&mut self, sums: &mut [T], line: usize) {
        let Self { len, ends, moved, .. } = self;
        if ends.len() <= line {
            ends.resize(line + 1, 0);
        }
        if ends[line] == 0 {
            moved.resize(moved.len() + *len, 0.0);
            ends[line] = moved.len();
        }
        let pairs = moved[ends[line] - *len..ends[line]].iter_mut().zip(&mut sums[line * *len..]);
        pairs.for_each(|(moved, sum)| *moved += std::mem::replace(sum, T::zero()).widen());
    }

    /// Adds back all that was moved.
    pub fn restore<T: Real>(self, sums: &mut [T]) {
        let lines = self.ends.iter().zip(sums.chunks_exact_mut(self.len));
        for (&end, sums) in lines.filter(|(end, _)| **end > 0) {
            for (moved, sum) in self.moved[end - self.len..].iter().zip(sums) {
                *sum = T::of(moved + sum.widen());
            }
        }
    }
}
