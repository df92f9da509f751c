//! Sweeps that measure rows against an affine subspace. Subspaces and models both use them.

mod coordinates;
mod distances;
mod points;

use std::any::Any;
use std::ops::Range;
use std::sync::OnceLock;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis};

use crate::data::{Affine, Implicit, Operand as Folded, Reader, Scaling, Slab};
use crate::linalg::{Tile, suits_dots};
use crate::{Batch, Error, Precision, Real, Result};

/// An orthonormal basis, with the centring and scaling that rows get before they meet it.
///
/// Every output has one row for each input row, in any layout. Rows of zero weight may hold
/// anything, and count as lying at the origin.
pub struct Projection {
    scaling: Scaling,
    basis: Array2<f64>,
    /// What each coordinate is divided by, if they are whitened. Zero gives a zero coordinate.
    deviations: Option<Vec<f64>>,
    /// The basis over those.
    whitened: Option<Array2<f64>>,
    operands: (Operands<f32>, Operands<f64>),
    /// The directions that the basis leaves, made on first use.
    outside: OnceLock<Box<Self>>,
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
        Self {
            scaling,
            basis,
            deviations,
            whitened,
            operands: (empty(), empty()),
            outside: OnceLock::new(),
        }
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
        axes: Operand,
        out: ArrayViewMut2<T>,
        visit: impl Fn(&mut Slab<T>, &Slab<T>, ArrayViewMut2<T>, &mut Vec<T>) -> Result<()> + Sync,
    ) -> Result<()> {
        let (axes, count) = (self.operand(axes), self.shape().0.max(1));
        self.read(batch, |reader| {
            let reader = Reader { least_rows: if count > 24 { 48 } else { 1 }, ..reader };
            reader.sweep_into(
                out,
                count,
                || (reader.scores(count), Vec::new()),
                |(scores, scratch), rows, slab, out, ahead| {
                    scores.assign_product(slab, axes, ahead);
                    require(scores.is_finite(), batch, rows)?;
                    visit(slab, scores, out, scratch)
                },
            )
        })
    }

    fn implicit<'a>(&'a self, batch: &'a Batch) -> Result<Option<Implicit<'a>>> {
        batch.require_width(self.shape().1, "the fitted space")?;
        batch
            .sparse()
            .map(|sparse| Implicit::new(sparse, &self.scaling, None, Implicit::PRODUCT_LOSS))
            .transpose()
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
