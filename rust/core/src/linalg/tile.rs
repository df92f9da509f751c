//! A row-major buffer whose rows are whole, aligned cache lines.

use bytemuck::{Zeroable, cast_slice};
use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};

use super::{copy, simd_fn};
use crate::{Real, Term};

/// A matrix padded with zero columns, so that kernels need no remainder loops.
pub struct Tile<T> {
    /// One line longer than the rows, which begin at the first aligned value. Asking the allocator
    /// for alignment is several times slower.
    buffer: Vec<T>,
    start: usize,
    rows: usize,
    columns: usize,
    stride: usize,
}

impl<T: Clone> Clone for Tile<T> {
    fn clone(&self) -> Self {
        let mut buffer = self.buffer.clone();
        let start = first_aligned(&buffer);
        buffer.rotate_left(self.start);
        buffer.rotate_right(start);
        Self { buffer, start, ..*self }
    }
}

fn first_aligned<T>(buffer: &[T]) -> usize {
    buffer.as_ptr().addr().wrapping_neg() % 64 / size_of::<T>()
}

impl<T: Term> Tile<T> {
    /// A tile of zeros.
    pub fn new(rows: usize, columns: usize) -> Self {
        let lines = columns.div_ceil(T::LINE).max(1);
        // Rows an even number of lines apart would compete for the same cache sets.
        let lines = if lines >= 6 { lines | 1 } else { lines };
        let buffer = bytemuck::zeroed_vec::<T>((rows * lines + 1) * T::LINE);
        let start = first_aligned(&buffer);
        Self { buffer, start, rows, columns, stride: lines * T::LINE }
    }

    /// The matrix without its padding.
    pub fn view_mut(&mut self) -> ArrayViewMut2<'_, T> {
        self.corner_mut(self.rows, self.columns)
    }

    /// The matrix with its padding.
    pub fn padded(&self) -> ArrayView2<'_, T> {
        self.top(self.rows)
    }

    /// The first rows, with their padding.
    pub fn top(&self, rows: usize) -> ArrayView2<'_, T> {
        self.corner(rows, self.stride)
    }

    /// The first rows and columns.
    pub fn corner(&self, rows: usize, columns: usize) -> ArrayView2<'_, T> {
        let shape = (rows, columns)
            .strides((if rows * columns > 0 { self.stride } else { 0 }, usize::from(rows > 0)));
        ArrayView2::from_shape(shape, self.values()).expect("a corner of the tile")
    }

    /// The first rows and columns.
    pub fn corner_mut(&mut self, rows: usize, columns: usize) -> ArrayViewMut2<'_, T> {
        let shape = (rows, columns)
            .strides((if rows * columns > 0 { self.stride } else { 0 }, usize::from(rows > 0)));
        ArrayViewMut2::from_shape(shape, self.values_mut()).expect("a corner of the tile")
    }

    /// The length of a padded row.
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// All padded rows, end to end.
    pub fn values(&self) -> &[T] {
        &self.buffer[self.start..][..self.rows * self.stride]
    }

    /// All padded rows, end to end.
    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.buffer[self.start..][..self.rows * self.stride]
    }

    /// One padded row.
    #[inline]
    pub fn row(&self, row: usize) -> &[T] {
        &self.values()[row * self.stride..][..self.stride]
    }

    /// One padded row.
    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        let stride = self.stride;
        &mut self.values_mut()[row * stride..][..stride]
    }
}

impl<T: Real> Tile<T> {
    /// A rounded copy of `matrix`.
    pub fn of(matrix: ArrayView2<f64>) -> Self {
        let mut tile = Self::new(matrix.nrows(), matrix.ncols());
        copy(matrix, tile.view_mut());
        tile
    }

    /// Whether every value is finite.
    pub fn is_finite(&self) -> bool {
        super::vectorised(
            #[inline(always)]
            || self.values().iter().fold(true, |finite, value| finite & value.is_finite()),
        )
    }

    /// Adds a tile of the same shape.
    pub fn add(&mut self, other: &Self) {
        let pairs = self.values_mut().iter_mut().zip(other.values());
        super::vectorised(
            #[inline(always)]
            || pairs.for_each(|(sum, value)| *sum += *value),
        );
    }

    /// The sum of squares of each of the first `out.len()` rows.
    pub fn row_squares(&self, out: &mut [T]) {
        row_squares(self, out);
    }
}

simd_fn! {
    fn row_squares<T: Real>(simd, tile: &'a Tile<T>, out: &'a mut [T]) {
        for (row, out) in tile.values().chunks_exact(tile.stride).zip(out) {
            let mut sum = Zeroable::zeroed();
            for value in cast_slice::<_, T::Vector<S>>(row) {
                sum = T::fused(simd, *value, *value, sum);
            }
            *out = T::total(simd, sum);
        }
    }
}
