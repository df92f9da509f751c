//! The columns of a Gram matrix that are not zero. Leaving out the others keeps their entries
//! exactly zero.

use std::borrow::Cow;

use ndarray::{Array2, ArrayView2};

pub(super) struct Support {
    order: usize,
    kept: Vec<usize>,
}

impl Support {
    pub fn of(gram: ArrayView2<f64>) -> Self {
        let order = gram.nrows();
        Self { order, kept: (0..order).filter(|&column| gram[[column, column]] > 0.0).collect() }
    }

    pub fn restrict<'a>(&self, gram: &'a Array2<f64>) -> Cow<'a, Array2<f64>> {
        let kept = &self.kept;
        if self.kept.len() == self.order {
            return Cow::Borrowed(gram);
        }
        Cow::Owned(Array2::from_shape_fn((kept.len(), kept.len()), |(i, j)| {
            gram[[kept[i], kept[j]]]
        }))
    }

    /// The entries of these vectors that are kept.
    pub fn select(&self, vectors: ArrayView2<f64>) -> Array2<f64> {
        Array2::from_shape_fn((self.kept.len(), vectors.ncols()), |(i, j)| {
            vectors[[self.kept[i], j]]
        })
    }

    /// The vectors, with zeros for the other columns.
    pub fn embed(&self, vectors: Array2<f64>) -> Array2<f64> {
        if self.kept.len() == self.order {
            return vectors;
        }
        let mut whole = Array2::zeros((self.order, vectors.ncols()));
        for (&row, entries) in self.kept.iter().zip(vectors.outer_iter()) {
            whole.row_mut(row).assign(&entries);
        }
        whole
    }
}
