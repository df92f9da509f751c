//! Combinations of long, contiguous columns, which are centred as they stream in from memory.

use bytemuck::{Zeroable, cast_slice_mut};
use pulp::Simd;

use super::{Ahead, Tile, simd_fn};
use crate::{Real, pool};

/// Columns that are read together. They often start alike in their pages, so more could overfill a
/// set of the cache.
const STREAMS: usize = 8;
/// The cells by which fetching leads.
const LEAD: usize = 64;
/// The most combinations whose sums fit in registers, two vectors each.
const MOST_HELD: usize = 6;

/// Some columns, each with what is taken from it and a row of weights.
pub struct Terms<'a, T> {
    pub columns: &'a [&'a [T]],
    pub centre: &'a [T],
    pub weights: &'a Tile<T>,
}

simd_fn! {
    /// Adds to each row of `sums` a combination of `len` cells of the columns from `top` on.
    /// That number fills an even number of cache lines.
    pub fn add_combinations<T: Real>(simd, terms: Terms<'a, T>, top: usize, len: usize, sums: &'a mut Tile<T>) {
        let (count, step) = (sums.view_mut().nrows(), 2 * size_of::<T::Vector<S>>() / size_of::<T>());
        assert!(len.is_multiple_of(step) && len <= sums.stride() && count <= terms.weights.stride());
        let held = count.div_ceil(count.div_ceil(MOST_HELD));
        let starts_from = |first: usize| -> [*const T; STREAMS] {
            let last = terms.columns.len() - 1;
            std::array::from_fn(|at| terms.columns[last.min(first + at)][top..top + len].as_ptr())
        };
        for columns in pool::pieces(0..terms.columns.len(), STREAMS) {
            let (starts, next) = (starts_from(columns.start), starts_from(columns.end));
            let stride = terms.weights.stride();
            let group = Group {
                starts: &starts[..columns.len()],
                weights: &terms.weights.values()[columns.start * stride..columns.end * stride],
                centre: &terms.centre[columns],
                stride,
            };
            for at in (0..len).step_by(step) {
                let (later, due) = if at + LEAD < len { (&starts, at + LEAD) } else { (&next, at + LEAD - len) };
                for line in (due..due + step).step_by(T::LINE) {
                    later.iter().for_each(|start| Ahead::fetch(start.wrapping_add(line).cast()));
                }
                let mut done = 0;
                while done < count {
                    // SAFETY: each column has `len` cells from its start, and each row of weights `count`.
                    done += unsafe {
                        match held.min(count - done) {
                            1 => group.add::<S, 1>(simd, at, done, sums),
                            2 => group.add::<S, 2>(simd, at, done, sums),
                            3 => group.add::<S, 3>(simd, at, done, sums),
                            4 => group.add::<S, 4>(simd, at, done, sums),
                            5 => group.add::<S, 5>(simd, at, done, sums),
                            _ => group.add::<S, MOST_HELD>(simd, at, done, sums),
                        }
                    };
                }
            }
        }
    }
}

/// The columns that are being read, with as many centres and rows of weights.
struct Group<'a, T> {
    starts: &'a [*const T],
    centre: &'a [T],
    weights: &'a [T],
    stride: usize,
}

impl<T: Real> Group<'_, T> {
    /// Does `N` combinations from the `first` on, and returns that number.
    ///
    /// # Safety
    /// Each column has two vectors from cell `at` on, and each row of weights `first + N`.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
    unsafe fn add<S: Simd, const N: usize>(
        &self,
        simd: S,
        at: usize,
        first: usize,
        sums: &mut Tile<T>,
    ) -> usize {
        let mut held = [[T::Vector::<S>::zeroed(); 2]; N];
        let mut weights = self.weights.as_ptr().wrapping_add(first);
        for (start, centre) in self.starts.iter().zip(self.centre) {
            // SAFETY: the caller vouches for the vectors.
            let cells = unsafe { start.add(at).cast::<[T::Vector<S>; 2]>().read_unaligned() };
            let centre = T::splat(simd, *centre);
            let cells = [T::minus(simd, cells[0], centre), T::minus(simd, cells[1], centre)];
            for row in 0..N {
                // SAFETY: the caller vouches for the weights.
                let weight = T::splat(simd, unsafe { *weights.add(row) });
                for half in 0..2 {
                    held[row][half] = T::fused(simd, weight, cells[half], held[row][half]);
                }
            }
            weights = weights.wrapping_add(self.stride);
        }
        let (lanes, stride) = (size_of::<T::Vector<S>>() / size_of::<T>(), sums.stride());
        let sums: &mut [T::Vector<S>] = cast_slice_mut(sums.values_mut());
        for row in 0..N {
            let sums = &mut sums[((first + row) * stride + at) / lanes..][..2];
            for half in 0..2 {
                sums[half] = T::plus(simd, sums[half], held[row][half]);
            }
        }
        N
    }
}
