//! Sweeps that measure rows against an affine subspace. Subspaces and models both use them.

use std::any::Any;
use std::ops::Range;
use std::sync::OnceLock;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis, Zip, s};

use crate::data::{
    Affine, Direct, Implicit, Operand as Folded, Reader, Scaling, Slab, SparseColumns,
};
use crate::linalg::{
    Ahead, SHORT, Tile, Update, copy, multiply, multiply_thin, suits_dots, vectorised,
};
use crate::{Batch, Error, Precision, Real, Result, Sparse, pool};

/// An orthonormal basis, with the centring and scaling that rows get before they meet it.
///
/// Every output has one row for each input row, and a contiguous axis. Rows of zero weight may
/// hold anything, and count as lying at the origin.
pub struct Projection {
    scaling: Scaling,
    basis: Array2<f64>,
    /// What each coordinate is divided by, if they are whitened. Zero gives a zero coordinate.
    deviations: Option<Vec<f64>>,
    /// The basis over those.
    whitened: Option<Array2<f64>>,
    operands: (Operands<f32>, Operands<f64>),
}

/// The pieces in one precision, each made on first use.
struct Operands<T> {
    affine: OnceLock<Affine<T>>,
    tiles: [OnceLock<Tile<T>>; 4],
    /// The axes and the whitened axes, for cells that are read as they are stored.
    folded: [OnceLock<Folded<T>>; 2],
}

#[derive(Clone, Copy)]
enum Operand {
    /// d × k, with a zero column if k is 0, so that a product still shows up a bad cell.
    Axes,
    WhitenedAxes,
    /// k × d.
    Basis,
    UnscaledBasis,
}

impl Projection {
    pub(crate) fn new(scaling: Scaling, basis: Array2<f64>, deviations: Option<Vec<f64>>) -> Self {
        fn empty<T>() -> Operands<T> {
            Operands {
                affine: OnceLock::new(),
                tiles: Default::default(),
                folded: Default::default(),
            }
        }
        let gain = |deviation: &f64| if *deviation > 0.0 { deviation.recip() } else { 0.0 };
        let whitened = deviations.as_ref().map(|deviations| {
            &basis * &deviations.iter().map(gain).collect::<Array1<f64>>().insert_axis(Axis(1))
        });
        Self { scaling, basis, deviations, whitened, operands: (empty(), empty()) }
    }

    /// The number of directions, and the number of columns.
    pub fn shape(&self) -> (usize, usize) {
        self.basis.dim()
    }

    fn operands<T: Real>(&self) -> &Operands<T> {
        let operands: &dyn Any =
            if T::PRECISION == Precision::Single { &self.operands.0 } else { &self.operands.1 };
        operands.downcast_ref().expect("a real is f32 or f64")
    }

    fn affine<T: Real>(&self) -> &Affine<T> {
        self.operands().affine.get_or_init(|| Affine::new(&self.scaling))
    }

    /// d × k.
    fn axes(&self, axes: Operand) -> ArrayView2<'_, f64> {
        let is_whitened = matches!(axes, Operand::WhitenedAxes);
        self.whitened.as_ref().filter(|_| is_whitened).unwrap_or(&self.basis).t()
    }

    /// What a centred and scaled row is multiplied by to give its coordinates: d × k.
    pub(crate) fn scoring_axes(&self) -> ArrayView2<'_, f64> {
        self.axes(Operand::WhitenedAxes)
    }

    fn folded<T: Real>(&self, axes: Operand) -> &Folded<T> {
        self.operands().folded[axes as usize]
            .get_or_init(|| Folded::new(&self.scaling, self.axes(axes)))
    }

    fn operand<T: Real>(&self, operand: Operand) -> ArrayView2<'_, T> {
        let (count, width) = self.shape();
        let is_turned = matches!(operand, Operand::Axes | Operand::WhitenedAxes)
            && count > 0
            && suits_dots((width, count));
        let make = || match operand {
            _ if is_turned => Tile::of(self.axes(operand).t()),
            Operand::Axes | Operand::WhitenedAxes => Tile::of(self.axes(operand)),
            Operand::Basis => Tile::of(self.basis.view()),
            Operand::UnscaledBasis => {
                Tile::of((&self.basis / &Array1::from(self.scaling.factor.clone())).view())
            }
        };
        let tile = self.operands().tiles[operand as usize].get_or_init(make);
        if is_turned { tile.corner(count, width).reversed_axes() } else { tile.padded() }
    }

    /// Calls `work` with a reader that clears the rows of zero weight.
    fn read<T: Real, R>(
        &self,
        batch: &Batch,
        work: impl FnOnce(Reader<T>) -> Result<R>,
    ) -> Result<R> {
        batch.require_width(self.shape().1, "the fitted space")?;
        let present: Option<Vec<f64>> = batch
            .weights()
            .map(|weights| weights.iter().map(|&weight| f64::from(weight > 0.0)).collect());
        work(Reader { roots: present.as_deref(), ..Reader::plain(batch, self.affine()) })
    }

    /// Visits each slab with its coordinates, once they are known to be finite.
    fn sweep<T: Real>(
        &self,
        batch: &Batch,
        out: ArrayViewMut2<T>,
        visit: impl Fn(&mut Slab<T>, &Slab<T>, ArrayViewMut2<T>, &mut Vec<T>) + Sync,
    ) -> Result<()> {
        let (axes, count) = (self.operand(Operand::Axes), self.shape().0.max(1));
        self.read(batch, |reader| {
            reader.sweep_into(
                out,
                count,
                || (reader.scores(count), Vec::new()),
                |(scores, scratch), rows, slab, out, ahead| {
                    scores.assign_product(slab, axes, ahead);
                    require(scores.is_finite(), batch, rows)?;
                    visit(slab, scores, out, scratch);
                    Ok(())
                },
            )
        })
    }

    /// The coordinates of each row, whitened if the projection is.
    pub fn coordinates<T: Real>(&self, batch: &Batch, out: ArrayViewMut2<T>) -> Result<()> {
        let ((rows, count), axes) = (out.dim(), Operand::WhitenedAxes);
        let is_plain = count > 0 && batch.weights().is_none();
        let is_finite = if let Some(implicit) = self.implicit(batch)? {
            self.sparse_coordinates(&implicit, axes, out)?
        } else if rows == 1 && is_plain {
            return self.row_coordinates(batch, out);
        } else if rows >= 128 * T::LINE
            && count <= 48
            && self.shape().1 >= 4 * SHORT
            && is_plain
            && let Some(direct) = Direct::<T>::new(batch, &self.scaling, false)
        {
            // With fewer rows or more axes, the copy is the lesser cost, and its tiles suit better.
            direct.product_into(self.folded(axes), out)?
        } else {
            self.read(batch, |reader| reader.product_into(self.operand::<T>(axes), out))?
        };
        require(is_finite, batch, 0..rows)
    }

    /// Returns whether they are all finite.
    fn sparse_coordinates<T: Real>(
        &self,
        implicit: &Implicit,
        axes: Operand,
        out: ArrayViewMut2<T>,
    ) -> Result<bool> {
        match implicit.is_altered() {
            true => implicit.product_into(&implicit.operand::<T>(self.axes(axes)), out),
            false => implicit.product_into(self.folded::<T>(axes), out),
        }
    }

    /// The coordinates of the rows whose compressed columns are the rows of `transpose`, without
    /// turning those. `out` is row-major. If this returns false, [`Self::coordinates`] must do it.
    pub fn coordinates_by_columns<T: Real>(
        &self,
        transpose: &Sparse,
        out: ArrayViewMut2<T>,
    ) -> Result<bool> {
        let fits = transpose.shape() == (self.shape().1, out.nrows()) && !out.is_empty();
        match fits.then(|| SparseColumns::new(transpose, &self.scaling)).flatten() {
            Some(columns) => columns.product_into(self.folded(Operand::WhitenedAxes), out),
            None => Ok(false),
        }
    }

    /// Serves one row without allocating.
    fn row_coordinates<T: Real>(&self, batch: &Batch, mut out: ArrayViewMut2<T>) -> Result<()> {
        const STEP: usize = 512;
        let (axes, mut cells) = (self.operand::<T>(Operand::WhitenedAxes), [T::zero(); STEP]);
        for columns in pool::pieces(0..self.shape().1, STEP) {
            let mut row =
                ArrayViewMut2::from_shape((1, columns.len()), &mut cells[..columns.len()])
                    .expect("one row");
            batch.read(
                0..1,
                columns.clone(),
                self.affine().whole().part(columns.clone()),
                row.view_mut(),
            );
            let update = if columns.start == 0 { Update::Assign } else { Update::Add(1.0) };
            multiply_thin(
                row.view(),
                axes.slice_axis(Axis(0), columns.into()),
                out.view_mut(),
                update,
                &mut Ahead::default(),
            );
        }
        require(out.fold(true, |finite, score| finite & score.is_finite()), batch, 0..1)
    }

    fn implicit<'a>(&'a self, batch: &'a Batch) -> Result<Option<Implicit<'a>>> {
        batch.require_width(self.shape().1, "the fitted space")?;
        batch
            .sparse()
            .map(|sparse| Implicit::new(sparse, &self.scaling, None, Implicit::PRODUCT_LOSS))
            .transpose()
    }

    fn subtract_projection<T: Real>(&self, rows: ArrayViewMut2<T>, scores: ArrayView2<T>) {
        let scores = scores.slice(s![.., ..self.shape().0]);
        multiply_thin(
            scores,
            self.operand(Operand::Basis),
            rows,
            Update::Add(-1.0),
            &mut Ahead::default(),
        );
    }

    /// Each row less its projection, in the centred and scaled space.
    pub fn residuals<T: Real>(&self, batch: &Batch, out: ArrayViewMut2<T>) -> Result<()> {
        self.sweep(batch, out, |slab, scores, out, _| {
            self.subtract_projection(slab.view_mut(), scores.view());
            copy(slab.view(), out);
        })
    }

    /// The squared distance of each row from the subspace, in the centred and scaled space.
    pub fn errors<T: Real>(&self, batch: &Batch, out: ArrayViewMut1<T>) -> Result<()> {
        if let Some(implicit) = self.implicit(batch)? {
            return self.sparse_errors(batch, &implicit, out);
        }
        // By Pythagoras, unless that cancels more than this share of the digits that matter.
        let least = T::of(if T::PRECISION == Precision::Single { 5e-2 } else { 1e-3 });
        self.sweep(batch, out.insert_axis(Axis(1)), |slab, scores, mut out, squares| {
            scores.row_squares(squares);
            let mut out = out.column_mut(0);
            Zip::from(&mut out).and(&*squares).for_each(|out, kept| *out = *kept);
            slab.row_squares(squares);
            let mut is_sound = true;
            Zip::from(&mut out).and(&*squares).for_each(|out, whole| {
                *out = *whole - *out;
                is_sound &= *out >= least * *whole;
            });
            if !is_sound {
                self.subtract_projection(slab.view_mut(), scores.view());
                slab.row_squares(squares);
                Zip::from(out).and(&*squares).for_each(|out, error| *out = *error);
            }
        })
    }

    /// By Pythagoras. Only a row whose error that would cancel is made dense.
    fn sparse_errors<T: Real>(
        &self,
        batch: &Batch,
        implicit: &Implicit,
        mut out: ArrayViewMut1<T>,
    ) -> Result<()> {
        let (count, width) = self.shape();
        let mut scores = Array2::<f64>::zeros((out.len(), count));
        self.sparse_coordinates(implicit, Operand::Axes, scores.view_mut())?;
        let (empty, share) = (implicit.empty_row_square(), pool::share(out.len(), 1, 256));
        let mut parts: Vec<_> = out.axis_chunks_iter_mut(Axis(0), share).collect();
        let measure = |index: usize, part: &mut ArrayViewMut1<T>| {
            let (first, mut unsound) = (index * share, Vec::new());
            for (row, out) in (first..).zip(part.iter_mut()) {
                let (whole, size) = implicit.row_square(row, empty);
                let error = whole - scores.row(row).dot(&scores.row(row));
                *out = T::of(error);
                if error.is_nan() || error < 1e-5 * size || size.is_infinite() {
                    batch.require_finite(row..row + 1)?;
                    unsound.push(row);
                }
            }
            for rows in unsound.chunks(((1 << 20) / width).clamp(1, 48)) {
                pool::checkpoint()?;
                let residuals = self.dense_residuals(batch, rows, scores.view());
                for (row, cells) in rows.iter().zip(residuals.rows()) {
                    part[row - first] = T::of(if count == width { 0.0 } else { cells.dot(&cells) });
                }
            }
            Ok(())
        };
        let cost = 4.0 * pool::FLOPS_PER_BYTE * batch.bytes() + 40.0 * scores.len() as f64;
        pool::parallel(cost, || pool::for_each(&mut parts, measure))
    }

    /// The residuals of these rows, given the scores of the whole batch.
    fn dense_residuals(
        &self,
        batch: &Batch,
        rows: &[usize],
        scores: ArrayView2<f64>,
    ) -> Array2<f64> {
        let width = self.shape().1;
        let mut cells = Array2::zeros((rows.len(), width));
        for (&row, cells) in rows.iter().zip(cells.axis_chunks_iter_mut(Axis(0), 1)) {
            batch.read(row..row + 1, 0..width, self.affine().whole(), cells);
        }
        self.subtract_projection(cells.view_mut(), scores.select(Axis(0), rows).view());
        cells
    }

    /// The closest point to each row, in the original units. `out` has contiguous rows.
    pub fn closest_points<T: Real>(&self, batch: &Batch, out: ArrayViewMut2<T>) -> Result<()> {
        let origin = self.restoring();
        self.sweep(batch, out, |_, scores, out, _| {
            self.restore(scores.view().slice(s![.., ..self.shape().0]), &origin, out)
        })
    }

    /// The points that have these coordinates, in the original units. `out` has contiguous rows.
    pub fn points<T: Real>(&self, coordinates: &Batch, out: ArrayViewMut2<T>) -> Result<()> {
        let (count, width) = self.shape();
        coordinates.require_width(count, "the space of scores")?;
        let (mut affine, origin) = (Affine::identity(count), self.restoring());
        self.deviations.iter().for_each(|deviations| affine.set_factor(deviations));
        Reader::plain(coordinates, &affine).sweep_into(
            out,
            4 * width,
            || (),
            |(), rows, scores, out, _| {
                require(scores.is_finite(), coordinates, rows)?;
                self.restore(scores.view(), &origin, out);
                Ok(())
            },
        )
    }

    /// The origin in two parts.
    fn restoring<T: Real>(&self) -> (Vec<T>, Vec<T>) {
        let parts = self.scaling.origin.iter().zip(&self.scaling.low);
        parts
            .map(|(&origin, low)| (T::of(origin), T::of(origin - T::of(origin).widen() + low)))
            .unzip()
    }

    fn restore<T: Real>(
        &self,
        scores: ArrayView2<T>,
        (origin, low): &(Vec<T>, Vec<T>),
        mut out: ArrayViewMut2<T>,
    ) {
        // A few rows at a time, so that they are still in the cache when the origin is added.
        for (scores, mut out) in
            scores.axis_chunks_iter(Axis(0), 32).zip(out.axis_chunks_iter_mut(Axis(0), 32))
        {
            multiply(
                scores,
                self.operand(Operand::UnscaledBasis),
                out.view_mut(),
                Update::Assign,
                &mut Ahead::default(),
            );
            vectorised(
                #[inline(always)]
                || {
                    for row in out.outer_iter_mut() {
                        let cells = row.into_slice().expect("contiguous rows").iter_mut();
                        cells
                            .zip(origin.iter().zip(low))
                            .for_each(|(cell, (origin, low))| *cell = *cell + *low + *origin);
                    }
                },
            );
        }
    }
}

/// Explains a result that is not finite.
fn require(is_finite: bool, batch: &Batch, rows: Range<usize>) -> Result<()> {
    if is_finite {
        return Ok(());
    }
    batch.require_finite(rows)?;
    Err(Error::Invalid(
        "the result overflows the input's precision; rescale the input, or convert it to float64"
            .into(),
    ))
}
