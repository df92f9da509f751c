//! `A·vectors` from dense tiles. It needs no whole row at once, so tiles are cut both ways.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use super::shares::fill_shares;
use super::{Reader, Slab};
use crate::linalg::{SHORT, Update, copy, lanes, multiply_thin, pads_much};
use crate::{Real, Result, pool};

const SLAB_BYTES: usize = 64 << 10;

impl<T: Real> Reader<'_, T> {
    /// Writes the product with an operand, which may be padded, and returns whether all of it is
    /// finite. With no columns in `out`, that is said of the operand's first.
    pub fn product_into<C: Real>(
        &self,
        operand: ArrayView2<T>,
        out: ArrayViewMut2<C>,
    ) -> Result<bool> {
        let ((rows, columns), count) = (self.shape(), out.ncols().max(1));
        let height = count.next_multiple_of(24).min(192).max(self.slab_rows()).min(rows).max(1);
        let width = (SLAB_BYTES / (height * size_of::<T>())).next_multiple_of(128).min(columns);
        let is_turned = self.by_columns() && (columns < SHORT || pads_much::<T>(count));
        let is_padded = !is_turned && operand.strides()[1] == 1;
        let padded = if is_padded { count.next_multiple_of(lanes::<T>()) } else { count };
        let buffers =
            || (Slab::new(height, width, self.by_columns()), Slab::new(height, padded, is_turned));

        let least = 2_000_000 / (count + 20);
        let share = pool::share(rows, height, least / columns);
        // Few rows make few tasks, so their columns are shared out too.
        let strip = match rows < 16 * height {
            true => pool::share(columns, width, (least / height).max(4 * width)),
            false => columns,
        };
        fill_shares(out, pool::pieces(0..rows, share), self.cost(count), |share, part| {
            let ((mut slab, mut scores), mut is_finite) = (buffers(), true);
            let outs = part.axis_chunks_iter_mut(Axis(0), height);
            for (rows, out) in pool::pieces(share, height).zip(outs) {
                if strip >= columns {
                    self.score((rows, 0..columns), operand, &mut slab, &mut scores)?;
                } else {
                    let part = |columns| {
                        let (mut slab, mut scores) = buffers();
                        self.score((rows.clone(), columns), operand, &mut slab, &mut scores)?;
                        Ok(scores)
                    };
                    scores = pool::reduce_shares(columns, strip, part, Slab::plus)?;
                }
                is_finite &= scores.is_finite();
                copy(scores.view().slice_move(s![.., ..out.ncols()]), out);
            }
            Ok(is_finite)
        })
    }

    /// The product of these cells with their rows of the operand, read a slab at a time.
    fn score(
        &self,
        (rows, columns): (Range<usize>, Range<usize>),
        operand: ArrayView2<T>,
        slab: &mut Slab<T>,
        scores: &mut Slab<T>,
    ) -> Result<()> {
        (slab.rows, scores.rows) = (rows.len(), rows.len());
        let (width, count) = (slab.view().ncols(), scores.view().ncols());
        for piece in pool::pieces(columns.clone(), width) {
            let mut cells = slab.view_mut().split_at(Axis(1), piece.len()).0;
            self.read(rows.clone(), piece.clone(), cells.view_mut());
            let (down, left) = match piece.end < columns.end {
                true => (rows.clone(), piece.end),
                false => (rows.end..self.shape().0.min(rows.end + rows.len()), columns.start),
            };
            let ahead =
                &mut self.ahead(down, left..columns.end.min(left + width), cells.len() * count);
            let update =
                if piece.start == columns.start { Update::Assign } else { Update::Add(1.0) };
            multiply_thin(
                cells.view(),
                operand.slice_axis(Axis(0), piece.into()),
                scores.view_mut(),
                update,
                ahead,
            );
        }
        pool::checkpoint()
    }
}
