//! All that a solver sees of the data.

use std::cell::Cell;

use ndarray::{Array2, ArrayView2};

use crate::data::{Centred, RoughGram, Scaling};
use crate::linalg::inner;
use crate::{Pass, Precision, Result, Rows, pool};

/// Products with `A`, or with `Aᵀ` if the rows are in memory.
pub(super) struct Operator<'a> {
    rows: &'a dyn Rows,
    scaling: &'a Scaling,
    local: Option<Centred<'a>>,
    pub transposed: bool,
    pub precision: Precision,
    pub sweeps: Cell<usize>,
}

impl<'a> Operator<'a> {
    pub fn new(
        rows: &'a dyn Rows,
        scaling: &'a Scaling,
        transposed: bool,
        precision: Precision,
    ) -> Self {
        let local = rows.in_memory().map(|batch| Centred::new(batch, scaling, transposed));
        Self { rows, scaling, local, transposed, precision, sweeps: Cell::new(0) }
    }

    /// The operator of the other side, with a count of its own. The rows are in memory.
    pub fn turned(&self) -> Self {
        Self::new(self.rows, self.scaling, !self.transposed, self.precision)
    }

    /// The length of the vectors that it multiplies.
    pub fn dim(&self) -> usize {
        self.local.as_ref().map_or(self.scaling.origin.len(), |local| local.shape().1)
    }

    fn sweep(
        &self,
        local: impl FnOnce(&Centred) -> Result<Array2<f64>>,
        pass: impl FnOnce(Scaling) -> Pass,
    ) -> Result<Array2<f64>> {
        self.sweeps.set(self.sweeps.get() + 1);
        match &self.local {
            Some(centred) => local(centred),
            None => Ok(self.rows.reduce(&pass(self.scaling.clone()))?.into_sum()),
        }
    }

    /// `Aᵀ·A·vectors`.
    pub fn normal_product(&self, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        self.normal_product_in(vectors, self.precision)
    }

    /// The same, in a precision of its own.
    pub fn normal_product_in(
        &self,
        vectors: ArrayView2<f64>,
        precision: Precision,
    ) -> Result<Array2<f64>> {
        let product = self.sweep(
            |centred| centred.normal_product(vectors, precision),
            |scaling| Pass::NormalProduct { scaling, vectors: vectors.to_owned(), precision },
        );
        pool::advance(1);
        product
    }

    /// Whether products with a block would be faster in `f32` than they are.
    pub fn gains_from_single(&self) -> bool {
        self.precision == Precision::Double && self.local.as_ref().is_some_and(Centred::can_narrow)
    }

    /// The Gram matrix of `A`, or of `A·rotation`.
    pub fn gram(&self, rotation: Option<ArrayView2<f64>>) -> Result<Array2<f64>> {
        let precision = self.precision;
        pool::begin(
            if rotation.is_some() { "refining" } else { "scatter" },
            self.local.as_ref().map(|local| local.shape().0),
        );
        self.sweep(
            |centred| centred.gram(rotation, precision),
            |scaling| Pass::Gram {
                scaling,
                rotation: rotation.map(|rotation| rotation.to_owned()),
                precision,
            },
        )
    }

    /// `vectorsᵀ·Aᵀ·A·vectors`.
    pub fn gram_within(&self, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        if self.rows.profile().density.is_none() {
            return self.gram(Some(vectors));
        }
        // A Gram matrix of products would make sparse rows dense.
        pool::begin("refining", None);
        inner(vectors, self.normal_product(vectors)?.view())
    }

    /// Counts a sweep that only rows in memory can make.
    fn sweep_in_memory(&self) -> &Centred<'a> {
        self.sweeps.set(self.sweeps.get() + 1);
        self.local.as_ref().expect("the plan knows that the rows are in memory")
    }

    /// The Gram matrix of rounded cells.
    pub fn rough_gram(&self, seed: u64) -> Result<RoughGram> {
        let centred = self.sweep_in_memory();
        pool::begin("scatter", Some(centred.shape().0));
        centred.rough_gram(seed, self.precision)
    }

    /// `A·vectors`.
    pub fn product(&self, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        self.sweep_in_memory().product(vectors, self.precision)
    }
}
