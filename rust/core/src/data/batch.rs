//! Rows in memory, dense or sparse, with their weights.

use std::borrow::Cow;
use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};

use super::scaling::AffinePart;
use super::{Affine, Block, Dense, Reader, Sparse};
use crate::cell::{Cell, Element, Kind};
use crate::error::require;
use crate::linalg::Ahead;
use crate::{Error, Precision, Real, Result, memory, pool};

/// The cells of a batch.
#[derive(Clone)]
#[allow(missing_docs)]
pub enum Matrix<'a> {
    Dense(Dense<'a>),
    Sparse(Sparse<'a>),
}

/// Rows in memory: the whole input, or one piece of a stream.
#[derive(Clone)]
pub struct Batch<'a> {
    matrix: Matrix<'a>,
    weights: Option<Cow<'a, [f64]>>,
    first_row: usize,
}

impl<'a, E: Element> From<ArrayView2<'a, E>> for Batch<'a> {
    fn from(view: ArrayView2<'a, E>) -> Self {
        Self::new(Matrix::Dense(Block::from(view).into()))
    }
}

impl<'a> Batch<'a> {
    /// Rows that each count once.
    pub fn new(matrix: Matrix<'a>) -> Self {
        Self { matrix, weights: None, first_row: 0 }
    }

    /// Numbers the rows from `first_row` in error messages.
    pub fn starting_at(self, first_row: usize) -> Self {
        Self { first_row, ..self }
    }

    /// Makes each row count as often as its weight says.
    pub fn weighted(self, weights: impl Into<Cow<'a, [f64]>>) -> Result<Self> {
        let (weights, rows) = (weights.into(), self.shape().0);
        require!(
            weights.len() == rows,
            "weights has length {}, but there are {rows} rows; give one weight per row",
            weights.len()
        );
        if let Some(row) = weights.iter().position(|weight| !(0.0..=1e80).contains(weight)) {
            let (weight, row) = (weights[row], self.first_row + row);
            return Err(Error::Invalid(format!(
                "weights must be finite, non-negative and at most 1e80, but the weight of row {row} is {weight:?}"
            )));
        }
        self.ensure_weights()?;
        Ok(Self { weights: Some(weights), ..self })
    }

    /// The same rows, with other cells.
    pub(crate) fn with_cells<'b>(&'b self, cells: Sparse<'b>) -> Batch<'b> {
        let weights = self.weights().map(Cow::Borrowed);
        Batch { matrix: Matrix::Sparse(cells), weights, first_row: self.first_row }
    }

    /// A sweep holds the weights' roots beside them.
    fn ensure_weights(&self) -> Result<()> {
        memory::ensure(3.0 * self.shape().0 as f64, || "the weights of the rows".into())
    }

    /// Gives zero weight to every row that has a NaN.
    pub fn without_incomplete_rows(mut self) -> Result<Self> {
        self.ensure_weights()?;
        let mut weights =
            self.weights.take().map_or_else(|| vec![1.0; self.shape().0], Cow::into_owned);
        if let Matrix::Sparse(sparse) = &self.matrix {
            // Sparse kernels multiply the cells of absent rows by zero, so those must be finite.
            self.matrix = Matrix::Sparse(sparse.rebuilt(0, |row, cells| {
                sparse.for_cells(row, |column, value| cells.push((column as u32, value)));
                if cells.iter().any(|cell| cell.1.is_nan()) {
                    weights[row] = 0.0;
                    cells.clear();
                }
            })?);
        } else {
            let affine = Affine::<f64>::identity(self.shape().1);
            let column =
                ArrayViewMut2::from_shape((weights.len(), 1), &mut weights).expect("one column");
            Reader::plain(&self, &affine).sweep_into(
                column,
                1,
                || (),
                |(), _, slab, mut weights, _| {
                    for (row, weight) in slab.view().rows().into_iter().zip(&mut weights) {
                        if row.fold(false, |found, value| found | value.is_nan()) {
                            *weight = 0.0;
                        }
                    }
                    Ok(())
                },
            )?;
        }
        self.weighted(weights)
    }

    /// Rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        match &self.matrix {
            Matrix::Dense(dense) => dense.shape(),
            Matrix::Sparse(sparse) => sparse.shape(),
        }
    }

    /// The precision that results have.
    pub fn precision(&self) -> Precision {
        match &self.matrix {
            Matrix::Dense(dense) => dense.precision(),
            Matrix::Sparse(sparse) => sparse.precision,
        }
    }

    /// The weight of each row, unless all count once.
    pub fn weights(&self) -> Option<&[f64]> {
        self.weights.as_deref()
    }

    /// The cells, if they are sparse.
    pub fn sparse(&self) -> Option<&Sparse<'a>> {
        if let Matrix::Sparse(sparse) = &self.matrix { Some(sparse) } else { None }
    }

    /// The bytes that one pass reads.
    pub fn bytes(&self) -> f64 {
        match &self.matrix {
            Matrix::Dense(dense) => dense.row_bytes() as f64 * dense.shape().0 as f64,
            Matrix::Sparse(sparse) => 12.0 * sparse.stored() as f64,
        }
    }

    /// A dense copy of the cells as they are, NaN and infinity included.
    pub fn to_array(&self) -> Result<Array2<f64>> {
        let (rows, columns) = self.shape();
        memory::ensure(rows as f64 * columns as f64, || {
            format!("a dense {rows} × {columns} copy of the input")
        })?;
        let mut array = Array2::zeros((rows, columns));
        self.read_into(&Affine::identity(columns), array.view_mut())?;
        Ok(array)
    }

    /// Writes every cell to `out`.
    pub(crate) fn read_into<T: Real>(
        &self,
        affine: &Affine<T>,
        mut out: ArrayViewMut2<T>,
    ) -> Result<()> {
        let (rows, columns) = self.shape();
        let share = pool::share(rows, 16, 100_000 / columns.max(1));
        let mut parts: Vec<_> = out.axis_chunks_iter_mut(Axis(0), share).collect();
        pool::parallel(4.0 * pool::FLOPS_PER_BYTE * self.bytes(), || {
            pool::for_each(&mut parts, |index, part| {
                self.read(
                    index * share..index * share + part.nrows(),
                    0..columns,
                    affine.whole(),
                    part.view_mut(),
                );
                Ok(())
            })
        })
    }

    /// Refuses a batch that does not have the width of `owner`.
    pub fn require_width(&self, width: usize, owner: &str) -> Result<()> {
        let (rows, columns) = self.shape();
        let hint =
            if rows == width { "; its transpose would fit, and rows are observations" } else { "" };
        require!(
            columns == width,
            "the input has {columns} columns, but {owner} has {width}{hint}"
        );
        Ok(())
    }

    /// Names the first cell of these rows that is not finite. Kernels call it once a sum has shown one.
    pub fn require_finite(&self, rows: Range<usize>) -> Result<()> {
        let width = if self.sparse().is_some() { 0 } else { self.shape().1 };
        let (affine, mut cells) = (Affine::identity(width), Array2::<f64>::zeros((1, width)));
        for row in rows {
            let mut found = None;
            if let Some(sparse) = self.sparse() {
                sparse.for_cells(row, |column, value| {
                    found = found.or((!value.is_finite()).then_some((column, value)))
                });
            } else if self.weights().is_none_or(|weights| weights[row] > 0.0) {
                self.read(row..row + 1, 0..width, affine.whole(), cells.view_mut());
                found = cells.iter().copied().enumerate().find(|(_, value)| !value.is_finite());
            }
            if let Some((column, value)) = found {
                return Err(self.bad_cell(row, column, value));
            }
        }
        Ok(())
    }

    /// The error that names this cell.
    pub fn bad_cell(&self, row: usize, column: usize, value: f64) -> Error {
        Error::NotFinite { row: self.first_row + row, column, value }
    }

    /// Whether `f32` holds every cell exactly.
    pub(crate) fn fits_single(&self) -> bool {
        matches!(&self.matrix, Matrix::Dense(dense) if dense.fits_single())
    }

    /// The cells, if a kernel in this precision can read them as they are.
    pub(crate) fn view<T: Real>(&self) -> Option<ArrayView2<'a, T>> {
        if let Matrix::Dense(dense) = &self.matrix { dense.view() } else { None }
    }

    /// The kind of cell, if each row or each column is a slice of it.
    pub(crate) fn kind_of_lines(&self, are_columns: bool) -> Option<Kind> {
        let Matrix::Dense(dense) = &self.matrix else { return None };
        dense.kind_of_lines(are_columns)
    }

    /// Those slices, if they are of `C`.
    pub(crate) fn lines<C: Cell>(&self, are_columns: bool) -> Option<Vec<&'a [C]>> {
        if let Matrix::Dense(dense) = &self.matrix { dense.lines(are_columns) } else { None }
    }

    /// Whether any of these rows has no weight. Its cells may be NaN, which no factor clears.
    pub(crate) fn has_absent(&self, rows: Range<usize>) -> bool {
        self.weights().is_some_and(|weights| weights[rows].contains(&0.0))
    }

    pub(crate) fn by_columns(&self) -> bool {
        matches!(&self.matrix, Matrix::Dense(dense) if dense.by_columns())
    }

    /// Writes these cells to `out`. Weights play no part.
    pub(crate) fn read<T: Real>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        affine: AffinePart<T>,
        out: ArrayViewMut2<T>,
    ) {
        match &self.matrix {
            Matrix::Dense(dense) => dense.read(rows, columns, affine, out),
            Matrix::Sparse(sparse) => sparse.read(rows, columns, affine, out),
        }
    }

    pub(crate) fn ahead(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        work: usize,
    ) -> Ahead<'_> {
        match &self.matrix {
            Matrix::Dense(dense) => dense.ahead(rows, columns, work),
            Matrix::Sparse(_) => Ahead::default(),
        }
    }
}
