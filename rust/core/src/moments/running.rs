//! The moments of a strip of columns, one tile at a time.
//!
//! Tiles are read in spans, about the mean of the rows before the span. A span outweighs those rows
//! only if it is a single tile, which is then read about its own mean. Either way its squares differ
//! from what it adds to the scatter by outer products, whose removal cancels little.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, aview1, s};

use super::{Moments, pool_means};
use crate::data::{Affine, Batch};
use crate::linalg::{Ahead, Cells, ColumnSums, DEVIATING, Filled, Strip, Tile, copy, vectorised};
use crate::{Real, Result};

/// What the tiles are for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tiles {
    /// A product, with contiguous rows.
    ByRows,
    /// A product, with contiguous columns.
    ByColumns,
    /// No cells, but their products. The rows must be [plain](Running::is_plain).
    Products,
    /// Only to convert cells in, along whichever axis is contiguous.
    Scratch { by_columns: bool },
}

pub(super) struct Running<'a, T> {
    batch: &'a Batch<'a>,
    columns: Range<usize>,
    tiles: Tiles,
    /// The cells, if they need no conversion.
    plain: Option<ArrayView2<'a, T>>,
    moments: Moments,
    affine: Affine<T>,
    sums: ColumnSums<T>,
    /// The two parts of the span's origin, and its weighted sums about that.
    parts: Vec<f64>,
    span_weight: f64,
    /// Its first row is zero, and its second takes single rows.
    spare: Tile<T>,
    /// The roots of the tile's weights over their largest.
    roots: Vec<T>,
    /// For each span, a vector whose outer product the tiles lack, and one that they have in excess.
    corrections: Vec<f64>,
}

impl Tiles {
    fn by_columns(self) -> bool {
        matches!(self, Self::ByColumns | Self::Scratch { by_columns: true })
    }
}

impl<'a, T: Real> Running<'a, T> {
    pub fn new(batch: &'a Batch<'a>, columns: Range<usize>, unit: &[f64], tiles: Tiles) -> Self {
        let width = columns.len();
        let mut moments = Moments::empty(width);
        moments.unit.copy_from_slice(unit);
        let plain = batch.view().filter(|_| unit.iter().all(|unit| *unit == 1.0));
        Self {
            batch,
            plain: plain.map(|cells| cells.slice_move(s![.., columns.clone()])),
            columns,
            tiles,
            moments,
            affine: Affine::identity(width),
            sums: ColumnSums::new(width),
            parts: vec![0.0; 3 * width],
            span_weight: 0.0,
            spare: Tile::new(2, width),
            roots: Vec::new(),
            corrections: Vec::new(),
        }
    }

    /// The moments, and rows whose outer products must be added to and taken from that of all the
    /// tiles, in turn. Where tiles are for a product or hold one, the squares are left to that.
    pub fn finish(mut self) -> (Moments, Array2<f64>) {
        self.end_span();
        let shape = (self.corrections.len() / self.columns.len(), self.columns.len());
        (self.moments, Array2::from_shape_vec(shape, self.corrections).expect("whole rows"))
    }

    /// Whether a pass can read the plain cells where they lie.
    fn is_in_line(&self) -> bool {
        self.plain.is_some_and(|cells| match self.tiles.by_columns() {
            true => cells.strides()[0] == 1 && cells.strides()[1] != 1,
            false => cells.strides()[1] == 1 && cells.ncols() >= T::LINE,
        })
    }

    /// Whether every pass can read these rows where they lie, with little between them to fetch.
    pub fn is_plain(&self, rows: Range<usize>) -> bool {
        let is_close = |cells: ArrayView2<T>| cells.strides()[0] <= 3 * cells.ncols() as isize;
        self.is_in_line() && self.plain.is_some_and(is_close) && !self.batch.has_absent(rows)
    }

    /// Whether any cells need a tile to be read at all.
    pub fn converts(&self) -> bool {
        !self.is_in_line() || self.batch.weights().is_some()
    }

    fn cells<'t>(&self, tile: &'t mut Tile<T>, shape: (usize, usize)) -> ArrayViewMut2<'t, T> {
        match self.tiles.by_columns() {
            true => tile.corner_mut(shape.1, shape.0).reversed_axes(),
            false => tile.corner_mut(shape.0, shape.1),
        }
    }

    /// Returns the largest weight, and the weight of all the rows.
    fn weigh(&mut self, rows: Range<usize>) -> (f64, f64) {
        let Some(weights) = self.batch.weights() else {
            self.moments.rows += rows.len();
            return (1.0, rows.len() as f64);
        };
        let weights = &weights[rows.clone()];
        self.roots.resize(rows.len(), T::one());
        vectorised(
            #[inline(always)]
            || {
                // Weights are in the order of their bits, whose comparison vectorises.
                let top = f64::from_bits(
                    weights.iter().fold(0, |top, weight| weight.abs().to_bits().max(top)),
                );
                let roots = self.roots.iter_mut().zip(weights);
                roots.for_each(|(root, weight)| *root = T::of((weight / top).sqrt()));
                self.moments.rows += weights.iter().filter(|weight| **weight > 0.0).count();
                (top, aview1(weights).sum())
            },
        )
    }

    /// Makes a row the origin, exactly: a second reading finds what a double lost of an integer.
    fn start_from(&mut self, row: usize) {
        let width = self.columns.len();
        self.affine = Affine::identity(width);
        self.parts.fill(0.0);
        for part in 0..if self.plain.is_some() { 1 } else { 2 } {
            let cells = &mut self.spare.row_mut(1)[..width];
            let out = ArrayViewMut2::from_shape((1, width), &mut *cells).expect("one row");
            self.batch.read(row..row + 1, self.columns.clone(), self.affine.whole(), out);
            let origin = self.parts[part * width..].iter_mut().zip(cells);
            origin.for_each(|(part, cell)| *part = cell.widen());
            self.affine.set_origin(&self.parts[..width], &self.parts[width..2 * width]);
        }
        self.affine.set_factor(&self.moments.unit);
    }

    /// Sums the rows about the origin, and leaves them in the tile if they are to be `kept`.
    fn read(&mut self, rows: Range<usize>, tile: &mut Tile<T>, kept: bool, ahead: &mut Ahead) {
        let (height, width) = (rows.len(), self.columns.len());
        let weights = self.batch.weights().map_or(&[][..], |weights| &weights[rows.clone()]);
        let roots = self.batch.weights().map(|_| &self.roots[..]);
        let plain = self.plain.filter(|_| !self.batch.has_absent(rows.clone()));
        let plain = plain.map(|plain| plain.slice_move(s![rows.clone(), ..]));
        if let Some(from) = plain.filter(|_| self.is_in_line()) {
            let cells = match kept {
                true if self.tiles == Tiles::Products => Cells::Multiplied(from.reborrow(), tile),
                true => Cells::Copied(from.reborrow(), self.cells(tile, (height, width))),
                false => Cells::Summed(from),
            };
            return self.sums.pass(cells, self.affine.origin(), roots, ahead);
        }
        let padded = if self.tiles.by_columns() { width } else { width.next_multiple_of(T::LINE) };
        let mut cells = self.cells(tile, (height, padded));
        let out = cells.slice_mut(s![.., ..width]);
        if let Some(from) = plain {
            copy(from, out);
            let cells = if kept { Cells::InPlace(cells) } else { Cells::Summed(cells.view()) };
            return self.sums.pass(cells, self.affine.origin(), roots, ahead);
        }
        self.batch.read(rows, self.columns.clone(), self.affine.whole(), out);
        for (row, _) in weights.iter().enumerate().filter(|(_, weight)| **weight == 0.0) {
            cells.row_mut(row).fill(T::zero());
        }
        let changes = kept && !weights.is_empty();
        let cells = if changes { Cells::InPlace(cells) } else { Cells::Summed(cells.view()) };
        self.sums.pass(cells, self.spare.row(0), roots, ahead);
    }

    /// Moves the origin to the mean of the tile, whose weights over their largest sum to `weight`.
    fn move_origin(&mut self, weight: f64) {
        let lows = &mut self.parts[self.columns.len()..];
        vectorised(
            #[inline(always)]
            || {
                let sums = self.sums.totals()[0].iter().zip(&self.moments.unit);
                for (low, (sum, unit)) in lows.iter_mut().zip(sums) {
                    *low += sum.widen() / (weight * unit);
                }
            },
        );
        self.settle_origin();
    }

    /// Reads cells about the origin in `parts`. For plain cells it is first rounded to their type,
    /// which spares a subtraction. No cell is nearer to the mean, so little more can cancel.
    fn settle_origin(&mut self) {
        let width = self.columns.len();
        let (origin, lows) = self.parts[..2 * width].split_at_mut(width);
        vectorised(
            #[inline(always)]
            || {
                if self.plain.is_some() {
                    for (origin, low) in origin.iter_mut().zip(lows.iter_mut()) {
                        *origin = T::of(*origin + std::mem::take(low)).widen();
                    }
                }
                self.affine.set_origin(origin, lows);
            },
        );
    }

    /// Adds the totals of the tile, whose largest weight is `top`, to the span.
    fn extend_span(&mut self, top: f64, weight: f64) {
        self.span_weight += weight;
        let width = self.columns.len();
        let [sums, squares, peaks] = self.sums.totals().map(|totals| &totals[..width]);
        let all_sums = &mut self.parts[2 * width..][..width];
        let all_squares = &mut self.moments.squares[..width];
        let all_peaks = &mut self.moments.peak[..width];
        vectorised(
            #[inline(always)]
            move || {
                for j in 0..width {
                    all_sums[j] += top * sums[j].widen();
                    all_squares[j] += top * squares[j].widen();
                    let peak = peaks[j].widen();
                    all_peaks[j] = if peak > all_peaks[j] { peak } else { all_peaks[j] };
                }
            },
        );
    }

    /// Joins the span to the rows before it, whose mean becomes the origin.
    fn end_span(&mut self) {
        let Self { moments, parts, corrections, .. } = self;
        let (width, weight) = (moments.width(), std::mem::take(&mut self.span_weight));
        if weight == 0.0 {
            return;
        }
        let (origin, rest) = parts.split_at_mut(width);
        let (origin_low, sums) = rest.split_at_mut(width);
        let (before, start) = (moments.weight, corrections.len());
        moments.weight += weight;
        corrections.resize(start + 2 * width, 0.0);
        let (gaps, excess) = corrections[start..].split_at_mut(width);
        vectorised(
            #[inline(always)]
            || {
                let (units, sums) = (&moments.unit[..width], &mut sums[..width]);
                for j in 0..width {
                    origin_low[j] += sums[j] / weight / units[j];
                    excess[j] = std::mem::take(&mut sums[j]) * weight.sqrt().recip();
                }
                let means = (&mut moments.mean[..], &mut moments.low[..], before);
                pool_means(means, (origin, origin_low, weight), gaps);
                let factor = (before * (weight / moments.weight)).sqrt();
                for (j, square) in moments.squares[..width].iter_mut().enumerate() {
                    gaps[j] = gaps[j] * units[j] * factor;
                    *square += gaps[j] * gaps[j] - excess[j] * excess[j];
                }
                origin.copy_from_slice(&moments.mean);
                origin_low.copy_from_slice(&moments.low);
            },
        );
    }
}

impl<T: Real> Strip<T> for Running<'_, T> {
    const WORK: usize = DEVIATING;

    fn fill(
        &mut self,
        rows: Range<usize>,
        tile: &mut Tile<T>,
        ahead: &mut Ahead,
    ) -> Result<Filled> {
        let (top, weight) = self.weigh(rows.clone());
        if weight == 0.0 {
            return Ok(Filled::default());
        }
        if self.span_weight > 0.0 && self.span_weight + weight > self.moments.weight {
            self.end_span();
            self.settle_origin();
        }
        if weight > self.moments.weight {
            let is_heaviest = |row: &usize| self.batch.weights().is_none_or(|all| all[*row] == top);
            self.start_from(
                rows.clone().find(is_heaviest).expect("some row has the largest weight"),
            );
            self.read(rows.clone(), tile, false, ahead);
            self.move_origin(weight / top);
        }
        self.read(rows.clone(), tile, !matches!(self.tiles, Tiles::Scratch { .. }), ahead);
        self.extend_span(top, weight);
        Ok(Filled { rows: rows.len(), weight: top })
    }
}
