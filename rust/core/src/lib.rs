//! Fast, exact principal component analysis and truncated SVD.
//!
//! Rows are observations, and directions are rows too. Input is read where it lies, in any layout
//! and cell type, and is never copied whole.
//!
//! ```
//! # extern crate eckart_blas;
//! use eckart::{Batch, Options};
//! use ndarray::{Array2, array};
//!
//! let rows = array![[1.0, 2.1], [2.0, 3.9], [3.0, 6.0], [4.0, 8.1]];
//! let batch = Batch::from(rows.view());
//! let model = eckart::pca(&batch, &Options::keeping(1))?;
//! assert!(model.explained_variance_ratio()[0] > 0.99);
//!
//! let mut scores = Array2::<f64>::zeros((4, 1));
//! model.projection().coordinates(&batch, scores.view_mut())?;
//! # Ok::<(), eckart::Error>(())
//! ```
//!
//! The crate calls LAPACK but links none. Choose one in your program, for example with the
//! `openblas-system` or `intel-mkl-static` feature of `ndarray-linalg`.

#![warn(missing_docs)]

#[cfg(test)]
extern crate eckart_blas;

mod cell;
mod data;
mod error;
mod fit;
mod linalg;
pub mod memory;
pub mod methods;
mod model;
mod moments;
mod options;
pub mod pool;
mod projection;
mod real;
mod rows;
mod solve;
mod subspace;

pub use cell::{Element, Kind};
pub use data::{Batch, Block, Dense, Index, Matrix, Scaling, Sparse, Values};
pub use error::{Error, Result};
pub use fit::{
    TruncatedSvd, centre, moments, pca, pca_from_covariance, pca_from_moments, truncated_svd,
};
pub use model::{Model, Parts};
pub use moments::Moments;
pub use options::{Adjust, Options, Rank, Solver};
pub use projection::Projection;
pub use real::{Precision, Real, Term};
pub use rows::{Partial, Pass, Profile, Rows, Tally};
pub use solve::Report;
pub use subspace::Subspace;
