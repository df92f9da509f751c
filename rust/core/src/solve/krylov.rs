//! A block Krylov basis with full reorthogonalisation and thick restart (Wu and Simon, 2000).

use ndarray::{Array2, ArrayView2, Axis, s};
use rand_pcg::Pcg64Mcg;

use super::goal::ingredients;
use crate::linalg::{
    Ahead, Eigenpairs, Tile, Update, copy, eigenpairs, inner, leading_eigenpairs, multiply,
    product, random_vectors, remove_span,
};
use crate::{Error, Result, memory, pool};

/// The product of a symmetric, positive semidefinite matrix with a block.
pub(super) type Apply<'a> = dyn Fn(ArrayView2<f64>) -> Result<Array2<f64>> + 'a;

/// Satisfies `C·Q = Q·T + next·coupling·Eᵀ`, where `E` picks the last block of `Q`.
pub(super) struct Krylov<'a> {
    apply: &'a Apply<'a>,
    /// Known eigenvectors, which the basis stays orthogonal to.
    locked: ArrayView2<'a, f64>,
    random: &'a mut Pcg64Mcg,
    /// `Qᵀ`, in the first `len` rows. However few they are, they then fill whole pages.
    basis: Tile<f64>,
    /// The upper triangle of `T`.
    projected: Array2<f64>,
    next: Array2<f64>,
    coupling: Array2<f64>,
    pub len: usize,
    /// The first column of `Q` that is coupled to `next`.
    coupled_from: usize,
    /// A bound on the error of the product with each column of `Q`, and on that of the next.
    errors: Vec<f64>,
    error: f64,
}

impl<'a> Krylov<'a> {
    pub fn new(
        apply: &'a Apply<'a>,
        locked: ArrayView2<'a, f64>,
        start: ArrayView2<f64>,
        random: &'a mut Pcg64Mcg,
    ) -> Result<Self> {
        let empty = Array2::zeros((0, 0));
        let basis = Tile::new(0, locked.nrows());
        let mut krylov = Self {
            apply,
            locked,
            random,
            basis,
            projected: empty.clone(),
            next: empty,
            coupling: Array2::zeros((start.ncols(), 0)),
            len: 0,
            coupled_from: 0,
            errors: Vec::new(),
            error: 0.0,
        };
        krylov.next = krylov.fresh_block(start)?;
        Ok(krylov)
    }

    pub fn capacity(&self) -> usize {
        self.projected.nrows()
    }

    /// The columns of `Q` from `first` to `end`.
    fn columns(&self, first: usize, end: usize) -> ArrayView2<'_, f64> {
        self.basis.corner(end, self.locked.nrows()).slice_move(s![first.., ..]).reversed_axes()
    }

    pub fn is_full(&self) -> bool {
        self.len + self.next.ncols() > self.capacity()
    }

    /// The Ritz vectors that a restart should keep while `count` are wanted.
    pub fn worth_keeping(&self, count: usize) -> usize {
        let block = self.next.ncols();
        (count + (self.len.saturating_sub(count) / 3).max(block)).min(self.len - block)
    }

    pub fn grow(&mut self, capacity: usize) -> Result<()> {
        let (dim, len) = (self.locked.nrows(), self.len);
        memory::ensure((dim + 4 * capacity) as f64 * capacity as f64, || {
            format!("{capacity} Lanczos vectors; ask for fewer components")
        })?;
        let (mut basis, mut projected) =
            (Tile::new(capacity, dim), Array2::zeros((capacity, capacity)));
        copy(self.basis.corner(len, dim), basis.corner_mut(len, dim));
        copy(self.projected.slice(s![..len, ..len]), projected.slice_mut(s![..len, ..len]));
        (self.basis, self.projected) = (basis, projected);
        Ok(())
    }

    /// Makes all later products with `apply`, which is off by up to `error` on a unit vector.
    pub fn relax(&mut self, apply: &'a Apply<'a>, error: f64) {
        (self.apply, self.error) = (apply, error);
    }

    /// Adds a block to the basis, with one product.
    pub fn step(&mut self) -> Result<()> {
        let (first, end) = (self.len, self.len + self.next.ncols());
        let mut image = (self.apply)(self.next.view())?;
        if !image.sum().is_finite() {
            return Err(Error::Invalid("the input changed while it was being read".into()));
        }
        copy(self.next.t(), self.basis.view_mut().slice_move(s![first..end, ..]));
        remove_span(self.locked, image.view_mut())?;
        let mut coefficients = remove_span(self.columns(self.coupled_from, end), image.view_mut())?;
        // Measured again, the coupling would pass this product's error on to the earlier columns.
        coefficients.slice_mut(s![..first - self.coupled_from, ..]).assign(&self.coupling.t());
        self.projected.slice_mut(s![self.coupled_from..end, first..end]).assign(&coefficients);
        (self.len, self.coupled_from) = (end, first);
        self.errors.resize(end, self.error);
        self.next = self.fresh_block(image.view())?;
        self.coupling = inner(self.next.view(), image.view())?;
        Ok(())
    }

    /// An orthonormal block, outside the basis, whose span holds what `vectors` have outside it.
    ///
    /// Where they have nothing, rounding noise or random vectors supply new directions.
    fn fresh_block(&mut self, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        let (mut block, _) = self.normalise(vectors)?;
        for _ in 0..8 {
            remove_span(self.locked, block.view_mut())?;
            remove_span(self.columns(0, self.len), block.view_mut())?;
            let kept_its_length;
            (block, kept_its_length) = self.normalise(block.view())?;
            if kept_its_length {
                return Ok(block);
            }
        }
        Err(Error::NotConverged("Lanczos found no new direction; try solver=\"gram\"".into()))
    }

    /// Orthonormalises through the eigenvectors of the block's Gram matrix (Stathopoulos and Wu,
    /// 2002), and says whether it was nearly orthonormal already.
    fn normalise(&mut self, vectors: ArrayView2<f64>) -> Result<(Array2<f64>, bool)> {
        let Eigenpairs { values, vectors: mut mix } = eigenpairs(inner(vectors, vectors)?)?;
        let floor = (1e-15 * values[0]).max(1e-280);
        for (mut column, value) in mix.columns_mut().into_iter().zip(&values) {
            column /= value.max(floor).sqrt();
        }
        let mut block = product(vectors, mix.view())?;
        for (mut column, _) in
            block.columns_mut().into_iter().zip(&values).filter(|(_, value)| **value < floor)
        {
            if column.dot(&column) < 1e-20 {
                let len = column.len();
                column.assign(
                    &(random_vectors(len, 1, self.random).remove_axis(Axis(1))
                        / (len as f64).sqrt()),
                );
            }
        }
        Ok((block, values.iter().all(|value| (0.5..2.0).contains(value))))
    }

    /// At least `count` leading Ritz pairs, in the coordinates of the basis.
    pub fn ritz(&self, count: usize) -> Result<Eigenpairs> {
        leading_eigenpairs(
            self.projected.slice(s![..self.len, ..self.len]).to_owned(),
            count.min(self.len),
        )
    }

    /// The residuals of the first `count` Ritz pairs, in the coordinates of the next block.
    fn couplings(&self, ritz: &Eigenpairs, count: usize) -> Array2<f64> {
        self.coupling.dot(&ritz.vectors.slice(s![self.coupled_from.., ..count]))
    }

    /// The largest residual among the first `count` Ritz pairs.
    pub fn residual(&self, ritz: &Eigenpairs, count: usize) -> f64 {
        let residuals = self.couplings(ritz, count);
        residuals.columns().into_iter().map(|column| column.dot(&column).sqrt()).fold(0.0, f64::max)
    }

    /// What the errors of the products add to each of those residuals.
    pub fn doubts(&self, ritz: &Eigenpairs, count: usize) -> Vec<f64> {
        ingredients(ritz.vectors.slice(s![.., ..count]), &self.errors)
    }

    /// The first `count` Ritz vectors.
    pub fn vectors(&self, ritz: &Eigenpairs, count: usize) -> Result<Array2<f64>> {
        product(self.columns(0, self.len), ritz.vectors.slice(s![.., ..count]))
    }

    /// Shrinks the basis to its first `count` Ritz vectors, in place.
    pub fn restart(&mut self, ritz: &Eigenpairs, count: usize) -> Result<()> {
        let (len, mix) = (self.len, ritz.vectors.slice(s![.., ..count]));
        let (cost, mut basis) =
            (2.0 * (self.locked.nrows() * len * count) as f64, self.basis.view_mut());
        let mut bands: Vec<_> = basis.axis_chunks_iter_mut(Axis(1), 192).collect();
        pool::parallel(cost, || {
            pool::for_each(&mut bands, |_, band| {
                let old = Tile::of(band.slice(s![..len, ..]));
                let new = band.slice_mut(s![..count, ..]);
                multiply(mix.t(), old.padded(), new, Update::Assign, &mut Ahead::default());
                Ok(())
            })
        })?;
        self.projected.fill(0.0);
        self.projected
            .diag_mut()
            .iter_mut()
            .zip(&ritz.values[..count])
            .for_each(|(entry, value)| *entry = *value);
        self.coupling = self.couplings(ritz, count);
        (self.len, self.coupled_from, self.errors) = (count, 0, self.doubts(ritz, count));
        Ok(())
    }
}
