//! Moments of small whole numbers, such as pixels and counts, in whatever type they are stored.
//!
//! Integer instructions multiply them exactly, and four to eight times faster than `f64` ones.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::cast;
use ndarray::{Array1, Array2, s};

use super::Moments;
use crate::data::{Affine, Batch};
use crate::linalg::{
    Ahead, Filled, Packed, Pair, Quad, Strip, Tile, accumulate_scatter, scatter_share,
    strip_ranges, vectorised,
};
use crate::real::two_sum;
use crate::{Real, Result, pool};

/// Rows converted at once, in the first-level cache.
const STAGED: usize = 32;

/// Cells multiplied in one 32-bit lane if a sample of the batch suits that, and else 0.
pub(super) fn cells_per_lane(batch: &Batch) -> usize {
    const SAMPLE: usize = 8;
    let (rows, width) = batch.shape();
    // Few columns do not repay the packing, and more rows could round a sum.
    if width < 40 || !(128..1 << 29).contains(&rows) || batch.weights().is_some() {
        return 0;
    }
    let (affine, mut cells) = (Affine::identity(width), Array2::<f64>::zeros((1, width)));
    let (mut pairs, mut quads) = (Pair::is_available(), Quad::is_available());
    for row in (0..SAMPLE).map(|index| index * (rows - 1) / (SAMPLE - 1)) {
        batch.read(row..row + 1, 0..width, affine.whole(), cells.view_mut());
        pairs = pairs && cells.iter().all(|&cell| holds::<Pair, f64>(cell));
        if !pairs {
            return 0;
        }
        quads = quads && cells.iter().all(|&cell| holds::<Quad, f64>(cell));
    }
    if quads { 4 } else { 2 }
}

/// The whole moments, or `None` unless every cell is a small whole number.
pub(super) fn scan(batch: &Batch) -> Result<Option<Moments>> {
    fn packed_as<P: Packed>(batch: &Batch) -> Result<Option<Moments>> {
        if batch.fits_single() { scan_as::<P, f32>(batch) } else { scan_as::<P, f64>(batch) }
    }
    let cells = cells_per_lane(batch);
    if cells == 4
        && let Some(moments) = packed_as::<Quad>(batch)?
    {
        return Ok(Some(moments));
    }
    if cells == 0 { Ok(None) } else { packed_as::<Pair>(batch) }
}

fn scan_as<P: Packed, T: Real>(batch: &Batch) -> Result<Option<Moments>> {
    let ((rows, width), refused) = (batch.shape(), &AtomicBool::new(false));
    let affine = &Affine::<T>::identity(width);
    let part = |rows: Range<usize>| {
        let mut strips: Vec<_> = strip_ranges(width)
            .map(|columns| {
                let (staged, sums) = (Tile::new(STAGED, columns.len()), vec![0.0; columns.len()]);
                Packer { batch, affine, columns, staged, sums, refused }
            })
            .collect();
        let products = accumulate_scatter::<P, _>(rows, width, &mut strips, |rows, work| {
            batch.ahead(rows, 0..width, work)
        })?;
        Ok((products, strips.into_iter().flat_map(|strip| strip.sums).collect::<Array1<f64>>()))
    };
    let (products, sums) =
        pool::reduce_shares(rows, scatter_share::<P>(rows, width), part, |a, b| {
            (a.0 + b.0, a.1 + b.1)
        })?;
    Ok((!refused.load(Relaxed)).then(|| centred::<P>(products, &sums.to_vec(), rows)))
}

/// Moves the sums to the whole number nearest the mean, which is exact, and from there to the mean,
/// which cancels at most one bit.
fn centred<P: Packed>(mut products: Array2<f64>, sums: &[f64], rows: usize) -> Moments {
    let (count, width) = (rows as f64, sums.len());
    let moves: Vec<f64> = sums.iter().map(|sum| (sum / count).round()).collect();
    let rests: Vec<f64> = sums.iter().zip(&moves).map(|(sum, step)| sum - count * step).collect();
    let mut moments = Moments { weight: count, rows, ..Moments::empty(width) };
    for (i, row) in products.outer_iter_mut().enumerate() {
        let (step, rest, mean) = (moves[i] + P::LEFT_BIAS, rests[i], rests[i] / count);
        let row = row.slice_move(s![i..]).into_slice().expect("row-major");
        let others = sums[i..].iter().zip(moves[i..].iter().zip(&rests[i..]));
        for (entry, (sum, (other_step, other_rest))) in row.iter_mut().zip(others) {
            *entry = (*entry - step * sum - rest * other_step) - mean * other_rest;
        }
        (moments.mean[i], moments.low[i]) = two_sum(P::ORIGIN + moves[i], mean);
        moments.peak[i] = row[0].sqrt();
    }
    moments.keep_scatter(products);
    moments
}

/// Adding this to a small whole number leaves it in the low bits, and rounds any other.
#[inline(always)]
fn rounder<T: Real>() -> T {
    T::of(1.5) / T::epsilon()
}

#[inline(always)]
fn holds<P: Packed, T: Real>(cell: T) -> bool {
    let is_whole = cell + rounder() - rounder() == cell;
    is_whole & (cell >= T::of(*P::RANGE.start())) & (cell <= T::of(*P::RANGE.end()))
}

/// Packs a strip of columns, and sums them.
struct Packer<'a, T> {
    batch: &'a Batch<'a>,
    affine: &'a Affine<T>,
    columns: Range<usize>,
    staged: Tile<T>,
    sums: Vec<f64>,
    /// Set at the first cell that does not fit. The remaining tiles are then left empty.
    refused: &'a AtomicBool,
}

impl<P: Packed, T: Real> Strip<P> for Packer<'_, T> {
    const WORK: usize = 10;

    fn fill(
        &mut self,
        rows: Range<usize>,
        tile: &mut Tile<P>,
        ahead: &mut Ahead,
    ) -> Result<Filled> {
        let (width, affine) = (self.columns.len(), self.affine.whole().part(self.columns.clone()));
        for (index, piece) in pool::pieces(rows.clone(), STAGED).enumerate() {
            if self.refused.load(Relaxed) {
                return Ok(Filled::default());
            }
            let (height, staged) = (piece.len(), &mut self.staged);
            self.batch.read(piece, self.columns.clone(), affine, staged.corner_mut(height, width));
            (height..STAGED).for_each(|row| staged.row_mut(row).fill(T::of(P::ORIGIN)));
            ahead.step(height * width * <Self as Strip<P>>::WORK);
            let (first, stride) = (index * STAGED / P::CELLS, tile.stride());
            let out =
                &mut tile.values_mut()[first * stride..][..height.div_ceil(P::CELLS) * stride];
            if !vectorised(
                #[inline(always)]
                || pack(staged, out, stride, &mut self.sums),
            ) {
                self.refused.store(true, Relaxed);
            }
        }
        Ok(Filled { rows: rows.len().div_ceil(P::CELLS), weight: 1.0 })
    }
}

/// Packs the top of `staged` into the rows of `out`, and returns whether every cell fitted.
#[inline(always)]
fn pack<P: Packed, T: Real>(
    staged: &Tile<T>,
    out: &mut [P],
    stride: usize,
    sums: &mut [f64],
) -> bool {
    const LANES: usize = 8;
    let (bits, mut misfits) = (32 / P::CELLS, [0u32; LANES]);
    let shift = rounder::<T>() - T::of(P::ORIGIN);
    for (first, sums) in (0..).step_by(LANES).zip(sums.chunks_mut(LANES)) {
        let mut totals = [0i32; LANES];
        for (term, out) in out.chunks_exact_mut(stride).enumerate() {
            let mut packed = [0u32; LANES];
            for part in 0..P::CELLS {
                let cells = &staged.row(term * P::CELLS + part)[first..][..LANES];
                for lane in 0..LANES {
                    let rounded = cells[lane] + shift;
                    let low: u32 = match size_of::<T>() {
                        4 => cast(rounded),
                        _ => cast::<_, u64>(rounded) as u32,
                    };
                    misfits[lane] |= u32::from(!holds::<P, T>(cells[lane]));
                    totals[lane] += i32::from(low as i16);
                    packed[lane] |= (low & u32::MAX >> (32 - bits)) << (bits * part);
                }
            }
            out[first..][..LANES].copy_from_slice(&cast::<_, [P; LANES]>(packed));
        }
        sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum += f64::from(total));
    }
    misfits == [0; LANES]
}
