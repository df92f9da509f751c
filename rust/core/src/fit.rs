//! The entry points: fits, and the kernels that need no model.

use ndarray::{Array1, Array2, ArrayViewMut2, s};

use crate::data::{Affine, Centred, Scaling};
use crate::linalg::{complete, orthonormalise};
use crate::solve::{solve, solve_moments};
use crate::{
    Adjust, Batch, Model, Moments, Options, Parts, Pass, Precision, Rank, Real, Result, Rows,
    memory, pool,
};

/// Fits principal components to rows that can be read again.
pub fn pca(rows: &dyn Rows, options: &Options) -> Result<Model> {
    fit(rows, options, true)
}

/// Unless it `measures`, a tiny discarded variance may be inaccurate.
fn fit(rows: &dyn Rows, options: &Options, measures: bool) -> Result<Model> {
    let whole = |rows: &dyn Rows, options: &Options| {
        Model::finish(solve(rows, options)?, options, measures.then_some(rows))
    };
    if let Some(batch) = rows.in_memory()
        && let Some(model) =
            Model::of_occupied_columns(batch, options, |batch, options| whole(batch, options))?
    {
        return Ok(model);
    }
    whole(rows, options)
}

/// Fits principal components to moments. Each variance is right to 1e-14 of the largest.
pub fn pca_from_moments(moments: Moments, options: &Options) -> Result<Model> {
    Model::finish(solve_moments(moments, options)?, options, None)
}

/// Fits principal components to a covariance matrix.
pub fn pca_from_covariance(covariance: &Batch, rank: Rank, mean: Option<&[f64]>) -> Result<Model> {
    let model = pca_from_moments(
        Moments::from_covariance(covariance, mean)?,
        &Options { rank, ddof: 0.0, ..Options::default() },
    )?;
    Ok(Model::of(Parts { n_samples: None, ..model.into_parts() }))
}

/// The moments of the rows with their whole scatter, multiplied in the rows' own precision.
pub fn moments(rows: &dyn Rows) -> Result<Moments> {
    let profile = rows.profile();
    pool::begin("scatter", profile.rows);
    Ok(rows.reduce(&Pass::Moments { whole: true, precision: profile.precision })?.into_moments())
}

/// Writes the rows less their mean to `out`, and returns the mean.
///
/// Nothing is written unless every cell is finite.
pub fn centre<T: Real>(batch: &Batch, out: ArrayViewMut2<T>) -> Result<Vec<f64>> {
    let moments = Moments::scan(batch, false, T::PRECISION)?;
    moments.divisor(0.0)?;
    let (mean, low) = moments.mean();
    batch.read_into(&Affine::new(&Scaling::about(mean.to_vec(), low.to_vec())), out)?;
    Ok(mean.to_vec())
}

/// The best approximation of rank k, as `left · diag(values) · right`.
pub struct TruncatedSvd {
    /// n × k, with orthonormal columns.
    pub left: Array2<f64>,
    /// In descending order.
    pub values: Vec<f64>,
    /// k × d, with orthonormal rows.
    pub right: Array2<f64>,
}

/// The `count` leading singular triplets of the rows as they are, with no centring.
pub fn truncated_svd(batch: &Batch, count: usize, tol: Option<f64>) -> Result<TruncatedSvd> {
    let (rows, width) = batch.shape();
    let options = Options { centre: Adjust::No, ddof: 0.0, tol, ..Options::keeping(count) };
    options.check(rows, width)?;
    memory::ensure(3.0 * rows as f64 * count as f64, || {
        format!("{count} left vectors of {rows} rows; ask for fewer")
    })?;
    let Parts { components: right, singular_values: values, .. } =
        fit(batch, &options, false)?.into_parts();
    let rank = values.iter().take_while(|&&value| value > 0.0).count();
    let vectors = &right.slice(s![..rank, ..]).t() / &Array1::from(values[..rank].to_vec());
    let left = Centred::new(batch, &Scaling::identity(width), false)
        .product(vectors.view(), Precision::Double)?;
    Ok(TruncatedSvd { left: complete(orthonormalise(left)?, count)?, values, right })
}
