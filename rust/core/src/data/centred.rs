//! The matrix `A` that solvers see: a batch, centred, scaled and weighted, or its transpose.

use std::sync::OnceLock;

use ndarray::{Array2, ArrayView2};

use super::long_rows::suits_long_rows;
use super::{Affine, Batch, Direct, Implicit, LongRows, Reader, RoughGram, Scaling};
use crate::cell::with_cell;
use crate::linalg::mirror_upper;
use crate::linalg::relay::VECTORS;
use crate::{Precision, Result, with_real};

/// Products with `A`, whatever the storage.
pub(crate) struct Centred<'a> {
    batch: &'a Batch<'a>,
    scaling: &'a Scaling,
    roots: OnceLock<Vec<f64>>,
    transposed: bool,
    implicit: OnceLock<Implicit<'a>>,
}

/// Evaluates `$body` with `$reader` reading dense tiles in this precision.
macro_rules! with_reader {
    ($centred:expr, $precision:expr, $reader:ident => $body:expr) => {
        with_real!($precision, T => {
            let Centred { batch, transposed, .. } = *$centred;
            let affine = &Affine::<T>::new($centred.scaling);
            let roots = $centred.roots();
            let $reader = Reader { roots, transposed, ..Reader::plain(batch, affine) };
            $body
        })
    };
}

/// Evaluates `$body` with `$dense` multiplying in this precision, with no copy if it can.
macro_rules! with_dense {
    ($centred:expr, $precision:expr, $dense:ident => $body:expr) => {
        with_real!($precision, T => {
            Direct::<T>::new($centred.batch, $centred.scaling, $centred.transposed)
                .map(|$dense| $body)
        })
        .unwrap_or_else(|| with_reader!($centred, $precision, $dense => $body))
    };
}

impl<'a> Centred<'a> {
    pub fn new(batch: &'a Batch<'a>, scaling: &'a Scaling, transposed: bool) -> Self {
        Self { batch, scaling, roots: OnceLock::new(), transposed, implicit: OnceLock::new() }
    }

    fn roots(&self) -> Option<&[f64]> {
        let weights = self.batch.weights()?;
        Some(self.roots.get_or_init(|| self.scaling.roots(weights)))
    }

    pub fn shape(&self) -> (usize, usize) {
        let (rows, columns) = self.batch.shape();
        if self.transposed { (columns, rows) } else { (rows, columns) }
    }

    fn sparse(&self, max_loss: f64) -> Result<Option<Implicit<'a>>> {
        let Some(sparse) = self.batch.sparse() else { return Ok(None) };
        let implicit = Implicit::new(sparse, self.scaling, self.batch.weights(), max_loss)?;
        Ok(Some(if self.transposed { implicit.transposed()? } else { implicit }))
    }

    fn implicit(&self) -> Result<Option<&Implicit<'a>>> {
        if self.implicit.get().is_none()
            && let Some(implicit) = self.sparse(Implicit::PRODUCT_LOSS)?
        {
            self.implicit.get_or_init(|| implicit);
        }
        Ok(self.implicit.get())
    }

    /// `A·vectors`.
    pub fn product(&self, vectors: ArrayView2<f64>, precision: Precision) -> Result<Array2<f64>> {
        let Some(implicit) = self.implicit()? else {
            return with_dense!(self, precision, dense => dense.product(vectors));
        };
        let mut product = Array2::zeros((self.shape().0, vectors.ncols()));
        with_real!(precision, T => implicit.product_into(&implicit.operand::<T>(vectors), product.view_mut()))?;
        Ok(product)
    }

    /// `Aᵀ·A·vectors`.
    pub fn normal_product(
        &self,
        vectors: ArrayView2<f64>,
        precision: Precision,
    ) -> Result<Array2<f64>> {
        match self.implicit()? {
            _ if self.shape().0 == 0 => Ok(Array2::zeros(vectors.dim())),
            Some(implicit) => with_real!(precision, T => implicit.normal_product::<T>(vectors)),
            None => self.product_of_long_rows(vectors, precision).unwrap_or_else(
                || with_dense!(self, precision, dense => dense.normal_product(vectors)),
            ),
        }
    }

    /// Whether the rows can be rounded to `f32` as they are read, at no cost and with no overflow.
    pub fn can_narrow(&self) -> bool {
        // The cells of a very light row have no bound.
        let is_bounded = |roots: &[f64]| roots.iter().all(|&root| root == 0.0 || root > 1e-10);
        suits_long_rows(self.batch, self.scaling, self.transposed, Precision::Single)
            && self.roots().is_none_or(is_bounded)
    }

    fn product_of_long_rows(
        &self,
        vectors: ArrayView2<f64>,
        precision: Precision,
    ) -> Option<Result<Array2<f64>>> {
        if !(VECTORS / 2 + 1..=VECTORS).contains(&vectors.ncols()) {
            return None;
        }
        with_cell!(self.batch.kind_of_lines(self.transposed)?, C => {
            let rows = LongRows::<C>::new(self.batch, self.scaling, self.transposed, precision)?;
            Some(with_real!(precision, T => rows.normal_product::<T>(vectors)))
        })
    }

    /// `BᵀB`, where `B` is `A` times `rotation`, or `A` itself.
    pub fn gram(
        &self,
        rotation: Option<ArrayView2<f64>>,
        precision: Precision,
    ) -> Result<Array2<f64>> {
        let (rows, width) = self.shape();
        let by_tiles = rows as f64 * (width as f64).powi(2);
        let sparse = if rotation.is_none() { self.sparse(Implicit::GRAM_LOSS)? } else { None };
        let mut gram = match sparse {
            Some(implicit) if implicit.sparse.pair_cost() < by_tiles => implicit.gram()?,
            _ => with_reader!(self, precision, reader => reader.gram(rotation))?,
        };
        mirror_upper(gram.view_mut());
        Ok(gram)
    }

    /// `AᵀA` from rounded cells.
    pub fn rough_gram(&self, seed: u64, precision: Precision) -> Result<RoughGram> {
        with_reader!(self, precision, reader => reader.rough_gram(seed))
    }
}
