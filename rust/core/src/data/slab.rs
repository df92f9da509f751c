//! The buffer that a sweep works in.

use ndarray::{ArrayView2, ArrayViewMut2};

use crate::Real;
use crate::linalg::{Ahead, Tile, Update, multiply_thin, vectorised};

/// Some whole rows, stored by rows or by columns.
pub(crate) struct Slab<T> {
    pub(super) tile: Tile<T>,
    by_columns: bool,
    pub(super) rows: usize,
    columns: usize,
}

impl<T: Real> Slab<T> {
    pub fn new(rows: usize, columns: usize, by_columns: bool) -> Self {
        let tile = if by_columns { Tile::new(columns, rows) } else { Tile::new(rows, columns) };
        Self { tile, by_columns, rows, columns }
    }

    pub fn view(&self) -> ArrayView2<'_, T> {
        if self.by_columns {
            self.tile.corner(self.columns, self.rows).reversed_axes()
        } else {
            self.tile.corner(self.rows, self.columns)
        }
    }

    pub fn view_mut(&mut self) -> ArrayViewMut2<'_, T> {
        let Self { tile, rows, columns, .. } = self;
        if self.by_columns {
            tile.corner_mut(*columns, *rows).reversed_axes()
        } else {
            tile.corner_mut(*rows, *columns)
        }
    }

    /// Becomes `rows·operand`, where the operand may be padded.
    pub fn assign_product(&mut self, rows: &Self, operand: ArrayView2<T>, ahead: &mut Ahead) {
        self.rows = rows.rows;
        multiply_thin(rows.view(), operand, self.view_mut(), Update::Assign, ahead);
    }

    /// The sum with a slab of the same shape.
    pub fn plus(mut self, other: Self) -> Self {
        self.tile.add(&other.tile);
        self
    }

    /// Whether all that the slab has held is finite.
    pub fn is_finite(&self) -> bool {
        self.tile.is_finite()
    }

    /// The sum of squares of each row.
    pub fn row_squares(&self, out: &mut Vec<T>) {
        out.clear();
        out.resize(self.rows, T::zero());
        if !self.by_columns {
            return self.tile.row_squares(out);
        }
        vectorised(
            #[inline(always)]
            || {
                for column in 0..self.columns {
                    out.iter_mut()
                        .zip(self.tile.row(column))
                        .for_each(|(sum, value)| *sum += *value * *value);
                }
            },
        );
    }
}
