//! Products of sparse rows with a block of vectors.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use pulp::Simd;

use super::{Tile, simd_fn};
use crate::Real;

/// A line holds at most this many vectors, of one `f32` each.
const MOST_PARTS: usize = 16;
/// Cells of a row that are summed before they join the result, as the rounding of equal terms piles up.
const RUN: usize = 1024;

simd_fn! {
    /// Sets row `i` of `out` to the product of sparse row `i` with `block`.
    ///
    /// The rows lie between consecutive `starts` in `indices` and `values`.
    pub fn gather<V: Real, T: Real>(simd, starts: &'a [usize], indices: &'a [u32], values: &'a [V], block: &'a Tile<T>, out: &'a mut Tile<T>) {
        assert_eq!(block.stride(), out.stride());
        let (rows, mut first) = ((starts, indices, values), 0);
        let vectors = (out.view_mut().ncols() * size_of::<T>()).div_ceil(size_of::<T::Vector<S>>());
        while first < vectors.max(1) {
            // Several chains of sums hide the latency of each.
            first += match vectors - first {
                8.. => gather_part::<S, V, T, 8, 1>(simd, rows, block, first, out),
                4.. => gather_part::<S, V, T, 4, 2>(simd, rows, block, first, out),
                2.. => gather_part::<S, V, T, 2, 4>(simd, rows, block, first, out),
                _ => gather_part::<S, V, T, 1, 4>(simd, rows, block, first, out),
            };
        }
    }
}

/// Fills `N` vectors of each row from vector `first` on, and returns that number.
#[inline(always)]
fn gather_part<S: Simd, V: Real, T: Real, const N: usize, const CHAINS: usize>(
    simd: S,
    (starts, indices, values): (&[usize], &[u32], &[V]),
    block: &Tile<T>,
    first: usize,
    out: &mut Tile<T>,
) -> usize {
    let stride = block.stride() * size_of::<T>() / size_of::<T::Vector<S>>();
    let block = &cast_slice::<_, T::Vector<S>>(block.values())[first..];
    let part = |index: u32| &block[index as usize * stride..index as usize * stride + N];
    let out = cast_slice_mut::<_, T::Vector<S>>(out.values_mut());
    for (ends, out) in starts.windows(2).zip(out.chunks_exact_mut(stride)) {
        let (out, mut start) = (&mut out[first..first + N], ends[0]);
        loop {
            let cells = start..ends[1].min(start + RUN);
            let (indices, last_indices) = indices[cells.clone()].as_chunks::<CHAINS>();
            let (values, last_values) = values[cells.clone()].as_chunks::<CHAINS>();
            let mut sums = [[T::Vector::<S>::zeroed(); N]; CHAINS];
            for (indices, values) in indices.iter().zip(values) {
                for chain in 0..CHAINS {
                    add_multiple::<S, V, T>(
                        simd,
                        &mut sums[chain],
                        values[chain],
                        part(indices[chain]),
                    );
                }
            }
            for (index, value) in last_indices.iter().zip(last_values) {
                add_multiple::<S, V, T>(simd, &mut sums[0], *value, part(*index));
            }
            for chain in 1..CHAINS {
                (0..N).for_each(|at| sums[0][at] = T::plus(simd, sums[0][at], sums[chain][at]));
            }
            if start > ends[0] {
                (0..N).for_each(|at| sums[0][at] = T::plus(simd, sums[0][at], out[at]));
            }
            out.copy_from_slice(&sums[0]);
            if cells.end == ends[1] {
                break;
            }
            start = cells.end;
        }
    }
    N
}

simd_fn! {
    /// Adds to `out` the product of the transposed sparse rows with a `block` of one cache line.
    pub fn scatter_add<V: Real, T: Real>(simd, starts: &'a [usize], indices: &'a [u32], values: &'a [V], block: &'a Tile<T>, out: &'a mut Tile<T>) {
        assert!(block.stride() == T::LINE && out.stride() == T::LINE);
        let parts = 64 / size_of::<T::Vector<S>>();
        let lines = cast_slice::<_, T::Vector<S>>(block.values());
        let out = cast_slice_mut::<_, T::Vector<S>>(out.values_mut());
        for (ends, line) in starts.windows(2).zip(lines.chunks_exact(parts)) {
            let mut held = [T::Vector::<S>::zeroed(); MOST_PARTS];
            held[..parts].copy_from_slice(line);
            for (index, value) in indices[ends[0]..ends[1]].iter().zip(&values[ends[0]..ends[1]]) {
                let sums = &mut out[*index as usize * parts..][..parts];
                add_multiple::<S, V, T>(simd, sums, *value, &held[..parts]);
            }
        }
    }
}

#[inline(always)]
fn add_multiple<S: Simd, V: Real, T: Real>(
    simd: S,
    sums: &mut [T::Vector<S>],
    value: V,
    line: &[T::Vector<S>],
) {
    let value = T::splat(simd, T::of(value.widen()));
    for at in 0..sums.len() {
        sums[at] = T::fused(simd, value, line[at], sums[at]);
    }
}
