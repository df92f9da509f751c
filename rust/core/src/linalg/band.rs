//! `AᵀA` for a band of a few short rows, which stays close to the processor.
//!
//! The general product takes longer to set up than such a band takes to multiply.

use bytemuck::Zeroable;
use pulp::Simd;

use super::Tile;
use super::ahead::Hints;
use crate::Real;

/// The rows and vectors of a block of the product whose sums fit in registers.
#[derive(Clone, Copy)]
enum Shape {
    FourByThree,
    FourByTwo,
    /// Eight by two on the diagonal, without the lower left.
    Stepped,
    EightByOne,
    FourByOne,
}

/// Blocks that cover an upper triangle, each with its first row and its first vector.
pub struct Blocks(Vec<(Shape, usize, usize)>);

impl Blocks {
    pub fn new(width: usize, lanes: usize) -> Self {
        let (mut blocks, vectors) = (Vec::new(), width.div_ceil(lanes));
        let mut end = vectors;
        // Strips of vectors, from the right, since the ragged ones cost least on the left.
        while end > 0 {
            let first = end - if end == 4 { 2 } else { end.min(3) };
            let (mut row, rows) = (0, width.min(end * lanes));
            while row < rows {
                let vector = first.max(row / lanes);
                let (shape, height) = match end - vector {
                    3 => (Shape::FourByThree, 4),
                    2 if lanes == 4 && row == vector * lanes => (Shape::Stepped, 8),
                    2 => (Shape::FourByTwo, 4),
                    _ if rows - row > 4 => (Shape::EightByOne, 8),
                    _ => (Shape::FourByOne, 4),
                };
                blocks.push((shape, row, vector));
                row += height;
            }
            end = first;
        }
        Self(blocks)
    }

    /// The steps that a product takes for each row of the band.
    pub fn steps(&self) -> usize {
        self.0.len()
    }

    /// Adds the product of the first `rows` of `band` to the upper triangle of `sums`, which has
    /// the band's columns, and as many rows rounded up to eight.
    #[inline(always)]
    pub fn add<S: Simd, T: Real>(
        &self,
        simd: S,
        (band, rows): (&Tile<T>, usize),
        sums: &mut Tile<T>,
        hints: &mut Hints,
    ) {
        assert_eq!(band.stride(), sums.stride());
        let band = &band.values()[..rows * sums.stride()];
        for &(shape, row, vector) in &self.0 {
            let corner = (row, vector);
            match shape {
                Shape::FourByThree => block::<S, T, 4, 3>(simd, band, corner, sums, hints),
                Shape::FourByTwo => block::<S, T, 4, 2>(simd, band, corner, sums, hints),
                Shape::Stepped => block::<S, T, 8, 2>(simd, band, corner, sums, hints),
                Shape::EightByOne => block::<S, T, 8, 1>(simd, band, corner, sums, hints),
                Shape::FourByOne => block::<S, T, 4, 1>(simd, band, corner, sums, hints),
            }
        }
    }
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
fn block<S: Simd, T: Real, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    band: &[T],
    (top, left): (usize, usize),
    sums: &mut Tile<T>,
    hints: &mut Hints,
) {
    let (lanes, stride) = (size_of::<T::Vector<S>>() / size_of::<T>(), sums.stride());
    let first = |row: usize| if row < 4 { 0 } else { VECTORS - 1 };
    assert!(top + ROWS <= stride && (left + VECTORS) * lanes <= stride);
    let mut held = [[T::Vector::<S>::zeroed(); VECTORS]; ROWS];
    let mut cells = band.as_ptr();
    while cells < band.as_ptr_range().end {
        hints.step();
        // SAFETY: the band is whole rows of `stride` cells, and the block lies within a row.
        unsafe {
            let terms = cells.add(left * lanes).cast::<[T::Vector<S>; VECTORS]>().read_unaligned();
            for row in 0..ROWS {
                let weight = T::splat(simd, *cells.add(top + row));
                for vector in first(row)..VECTORS {
                    held[row][vector] = T::fused(simd, weight, terms[vector], held[row][vector]);
                }
            }
            cells = cells.add(stride);
        }
    }
    let mut out = sums.values_mut()[top * stride..(top + ROWS) * stride].as_mut_ptr();
    for row in 0..ROWS {
        // SAFETY: the rows are checked just above, and the block lies within each.
        unsafe {
            for vector in first(row)..VECTORS {
                let sum = out.add((left + vector) * lanes).cast::<T::Vector<S>>();
                sum.write_unaligned(T::plus(simd, sum.read_unaligned(), held[row][vector]));
            }
            out = out.add(stride);
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;

    fn check<S: Simd, T: Real>(simd: S) {
        let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
        for width in 1..=110 {
            let cells =
                Array2::from_shape_fn((7, width), |(i, j)| ((7 * i + 3 * j * j) % 11) as f64 - 5.0);
            let mut sums = Tile::<T>::new(width.next_multiple_of(8), width);
            for _ in 0..2 {
                let hints = &mut Hints::along(cells.as_ptr(), 1);
                Blocks::new(width, lanes).add(simd, (&Tile::of(cells.view()), 5), &mut sums, hints);
            }
            let cells = cells.slice(ndarray::s![..5, ..]);
            for ((i, j), product) in cells.t().dot(&cells).indexed_iter() {
                assert!(i > j || sums.row(i)[j].widen() == 2.0 * product, "{width}: {i}, {j}");
            }
        }
    }

    #[test]
    fn blocks_cover_the_triangle_once_at_every_vector_width() {
        crate::linalg::at_every_width!(check);
    }
}
