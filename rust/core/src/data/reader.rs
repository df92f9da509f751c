//! Sweeps over the centred, scaled and weighted matrix, or its transpose, one dense tile at a time.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};

use super::shares::fill_shares;
use super::{Affine, Batch, Slab};
use crate::linalg::{
    Ahead, Filled, PRIVATE, RUN, SHORT, Strip, Tile, Update, accumulate_scatter, lanes, multiply,
    scatter_share, strip_ranges, to_standard, vectorised,
};
use crate::{Real, Result, pool};

/// The matrix `diag(roots)·affine(batch)`, or its transpose.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a, T> {
    pub batch: &'a Batch<'a>,
    pub affine: &'a Affine<T>,
    pub roots: Option<&'a [f64]>,
    pub transposed: bool,
    /// The fewest rows in a slab. A pass over many vectors must meet many rows to repay itself.
    pub least_rows: usize,
}

impl<'a, T: Real> Reader<'a, T> {
    /// Unweighted, and not transposed.
    pub fn plain(batch: &'a Batch<'a>, affine: &'a Affine<T>) -> Self {
        Self { batch, affine, roots: None, transposed: false, least_rows: 1 }
    }

    fn oriented<A>(&self, down: A, across: A) -> (A, A) {
        if self.transposed { (across, down) } else { (down, across) }
    }

    pub fn shape(&self) -> (usize, usize) {
        self.oriented(self.batch.shape().0, self.batch.shape().1)
    }

    /// Whether slabs have contiguous columns: as the source has, unless one axis is short.
    pub(super) fn by_columns(&self) -> bool {
        match self.shape() {
            (rows, columns) if rows.min(columns) < SHORT => columns < rows,
            _ => self.batch.by_columns() != self.transposed,
        }
    }

    pub(super) fn read(&self, rows: Range<usize>, columns: Range<usize>, out: ArrayViewMut2<T>) {
        let (rows, columns) = self.oriented(rows, columns);
        let mut out = if self.transposed { out.reversed_axes() } else { out };
        self.batch.read(
            rows.clone(),
            columns.clone(),
            self.affine.whole().part(columns),
            out.view_mut(),
        );
        if let Some(roots) = self.roots {
            weigh(out, &roots[rows]);
        }
    }

    pub(super) fn ahead(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        work: usize,
    ) -> Ahead<'_> {
        let (rows, columns) = self.oriented(rows, columns);
        self.batch.ahead(rows, columns, work)
    }

    /// Rows in a slab: few enough for the cache, and enough for long runs and full register blocks.
    pub(super) fn slab_rows(&self) -> usize {
        let (rows, columns) = self.shape();
        let fitting = |bytes: usize| bytes / (columns.max(1) * size_of::<T>());
        let height = if self.by_columns() {
            (fitting(256 << 10) / (3 * T::LINE)).clamp(2, if columns < SHORT { 20 } else { 10 })
                * 3
                * T::LINE
        } else {
            (fitting(24 << 10) / 24).clamp(1, 10) * 24
        };
        // A few tall slabs are made even, so that they keep the threads equally busy.
        let slabs = 1 << (rows / self.least_rows).max(1).ilog2();
        let least =
            if self.least_rows > 1 && slabs < 16 { rows.div_ceil(slabs) } else { self.least_rows };
        height.max(least).min(fitting(32 << 20)).min(rows).max(1)
    }

    /// An empty slab for the product of this reader's slabs with so many vectors.
    pub fn scores(&self, vectors: usize) -> Slab<T> {
        Slab::new(self.slab_rows(), vectors, self.by_columns())
    }

    /// Operations in a sweep that multiplies by so many vectors.
    pub(super) fn cost(&self, vectors: usize) -> f64 {
        let (rows, columns) = self.shape();
        rows as f64
            * (columns + T::LINE) as f64
            * size_of::<T>() as f64
            * (vectors as f64 / 4.0 + pool::FLOPS_PER_BYTE)
    }

    /// Visits `rows` slab by slab. The next slab is fetched while this one meets so many vectors.
    fn sweep(
        &self,
        rows: Range<usize>,
        vectors: usize,
        mut visit: impl FnMut(Range<usize>, &mut Slab<T>, &mut Ahead) -> Result<()>,
    ) -> Result<()> {
        let (step, columns) = (self.slab_rows(), self.shape().1);
        let mut slab = Slab::new(step, columns, self.by_columns());
        for (index, piece) in pool::pieces(rows.clone(), step).enumerate() {
            if index % 64 == 63 {
                pool::checkpoint()?;
            }
            slab.rows = piece.len();
            self.read(piece.clone(), 0..columns, slab.view_mut());
            let mut ahead = self.ahead(
                piece.end..rows.end.min(piece.end + step),
                0..columns,
                step * columns * vectors,
            );
            visit(piece, &mut slab, &mut ahead)?;
        }
        Ok(())
    }

    /// Visits every slab on the pool, with its rows of `out` and with scratch that `prepare` makes.
    pub fn sweep_into<O: Send, W>(
        &self,
        out: ArrayViewMut2<O>,
        vectors: usize,
        prepare: impl Fn() -> W + Sync,
        visit: impl Fn(&mut W, Range<usize>, &mut Slab<T>, ArrayViewMut2<O>, &mut Ahead) -> Result<()>
        + Sync,
    ) -> Result<()> {
        let (rows, columns) = self.shape();
        assert_eq!(out.nrows(), rows);
        let share = pool::share(rows, self.slab_rows(), 100_000 / columns.max(vectors / 4).max(1));
        let filled =
            fill_shares(out, pool::pieces(0..rows, share), self.cost(vectors), |share, part| {
                let (first, mut scratch) = (share.start, prepare());
                self.sweep(share, vectors, |rows, slab, ahead| {
                    let out =
                        part.slice_axis_mut(Axis(0), (rows.start - first..rows.end - first).into());
                    visit(&mut scratch, rows, slab, out, ahead)
                })?;
                Ok(true)
            });
        filled.map(drop)
    }

    /// `A·vectors`.
    pub fn product(&self, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        let mut product = Array2::zeros((self.shape().0, vectors.ncols()));
        self.product_into(Tile::<T>::of(vectors).padded(), product.view_mut())?;
        Ok(product)
    }

    /// `Aᵀ·A·vectors`, in one sweep.
    pub fn normal_product(&self, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        let (operand, (columns, count)) = (Tile::<T>::of(vectors), vectors.dim());
        let padded = if self.by_columns() { count } else { count.next_multiple_of(lanes::<T>()) };
        let part = |rows: Range<usize>| {
            let (mut scores, mut sum) =
                (self.scores(padded), Slab::<T>::new(columns, padded, false));
            self.sweep(rows, 2 * count, |_, slab, ahead| {
                scores.assign_product(slab, operand.padded(), ahead);
                multiply(slab.view().t(), scores.view(), sum.view_mut(), Update::Add(1.0), ahead);
                Ok(())
            })?;
            Ok(sum)
        };
        let share = summing_share(self.shape().0, self.slab_rows());
        let sum = pool::parallel(self.cost(2 * count), || {
            pool::reduce_shares(self.shape().0, share, part, Slab::plus)
        })?;
        Ok(to_standard(sum.tile.corner(columns, count)))
    }

    /// The upper triangle of `BᵀB`, where `B` is `A` times `rotation`, or `A` itself.
    pub fn gram(&self, rotation: Option<ArrayView2<f64>>) -> Result<Array2<f64>> {
        let (rows, columns) = self.shape();
        let width = rotation.map_or(columns, |rotation| rotation.ncols());
        let operand = |columns: Range<usize>| {
            rotation.map(|rotation| Tile::of(rotation.slice_axis(Axis(1), columns.into())))
        };
        let operands: Vec<_> = strip_ranges(width).map(operand).collect();
        let part = |rows: Range<usize>| {
            let mut strips: Vec<_> = (strip_ranges(width).zip(&operands))
                .map(|(columns, operand)| Columns {
                    reader: *self,
                    columns,
                    operand: operand.as_ref(),
                })
                .collect();
            accumulate_scatter(rows, width, &mut strips, |rows, work| {
                if rotation.is_some() { Ahead::default() } else { self.ahead(rows, 0..width, work) }
            })
        };
        // A thin product has a small matrix to merge, but as much to read, so it takes more shares.
        let share = match width < columns.min(PRIVATE) {
            true => summing_share(rows, RUN),
            false => scatter_share::<T>(rows, width),
        };
        pool::parallel(self.cost(width / 2), || {
            pool::reduce_shares(rows, share, part, |sum, part| sum + part)
        })
    }
}

/// The rows in a share of a normal product. It must repay the sums that it clears and merges.
pub(super) fn summing_share(rows: usize, slab_rows: usize) -> usize {
    pool::share(rows, slab_rows, (rows / 8).clamp(96, 512))
}

/// A strip of the matrix, or of its product with an operand.
struct Columns<'a, T> {
    reader: Reader<'a, T>,
    columns: Range<usize>,
    operand: Option<&'a Tile<T>>,
}

impl<T: Real> Strip<T> for Columns<'_, T> {
    const WORK: usize = 0;

    fn fill(&mut self, rows: Range<usize>, tile: &mut Tile<T>, _: &mut Ahead) -> Result<Filled> {
        let mut out = tile.corner_mut(rows.len(), self.columns.len());
        match self.operand {
            None => self.reader.read(rows.clone(), self.columns.clone(), out),
            Some(operand) => {
                self.reader.sweep(rows.clone(), self.columns.len(), |piece, slab, ahead| {
                    let out = out.slice_axis_mut(
                        Axis(0),
                        (piece.start - rows.start..piece.end - rows.start).into(),
                    );
                    multiply(slab.view(), operand.padded(), out, Update::Assign, ahead);
                    Ok(())
                })?
            }
        }
        Ok(Filled { rows: rows.len(), weight: 1.0 })
    }
}

/// Multiplies each row by its root. A zero root clears the row, whatever it held.
fn weigh<T: Real>(mut cells: ArrayViewMut2<T>, roots: &[f64]) {
    let weighed =
        |cell: &mut T, root: f64| *cell = if root == 0.0 { T::zero() } else { *cell * T::of(root) };
    vectorised(
        #[inline(always)]
        || {
            if cells.strides()[1] == 1 || cells.ncols() == 1 {
                for (row, root) in cells.outer_iter_mut().zip(roots) {
                    row.into_slice()
                        .expect("unit stride")
                        .iter_mut()
                        .for_each(|cell| weighed(cell, *root));
                }
            } else {
                for column in cells.axis_iter_mut(Axis(1)) {
                    column
                        .into_slice()
                        .expect("unit stride")
                        .iter_mut()
                        .zip(roots)
                        .for_each(|(cell, root)| weighed(cell, *root));
                }
            }
        },
    );
}
