//! What a fit is asked to do.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::require;

/// How many components to keep.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Rank {
    /// As many as the shorter side has.
    #[default]
    All,
    /// Exactly so many.
    Count(usize),
    /// The fewest that explain at least this share of the variance.
    Fraction(f64),
}

/// What is done to each column: `Centre` subtracts and `scale` divides.
#[derive(Clone, Debug, PartialEq)]
pub enum Adjust {
    /// Nothing.
    No,
    /// By the column's own mean, or its own deviation about the centre.
    Fitted,
    /// By these values.
    Given(Vec<f64>),
}

/// A route to the spectrum. It changes the time, never the accuracy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Solver {
    /// The eigenpairs of the Gram matrix of the shorter side.
    Gram,
    /// Block Lanczos iteration.
    Lanczos,
    /// The whole spectrum, with its small values from a second pass where they need one.
    Svd,
}

impl Solver {
    /// The name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gram => "gram",
            Self::Lanczos => "lanczos",
            Self::Svd => "svd",
        }
    }

    /// The solver of this name, or `None` for `"auto"`.
    pub fn named(name: &str) -> Result<Option<Self>> {
        let solver =
            [Self::Gram, Self::Lanczos, Self::Svd].into_iter().find(|solver| solver.name() == name);
        require!(
            solver.is_some() || name == "auto",
            "solver must be \"auto\", \"gram\", \"lanczos\" or \"svd\", not {name:?}"
        );
        Ok(solver)
    }
}

/// The options of [`pca`](crate::pca).
#[derive(Clone, Debug)]
pub struct Options {
    /// How many components to keep.
    pub rank: Rank,
    /// What to subtract from each column.
    pub centre: Adjust,
    /// What to divide each column by.
    pub scale: Adjust,
    /// Whether scores get unit variance.
    pub whiten: bool,
    /// Variances divide by the count less this.
    pub ddof: f64,
    /// The route to start on, or `None` to let the plan choose.
    pub solver: Option<Solver>,
    /// The residual allowed on each eigenpair, relative to its value.
    pub tol: Option<f64>,
    /// Seeds the starting block of Lanczos.
    pub seed: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            rank: Rank::All,
            centre: Adjust::Fitted,
            scale: Adjust::No,
            whiten: false,
            ddof: 1.0,
            solver: None,
            tol: None,
            seed: 0,
        }
    }
}

impl Options {
    /// The defaults, keeping `count` components.
    pub fn keeping(count: usize) -> Self {
        Self { rank: Rank::Count(count), ..Self::default() }
    }

    /// Refuses options that do not suit data of this shape.
    pub fn check(&self, rows: usize, columns: usize) -> Result<()> {
        require!(rows > 0, "the input has no rows");
        require!(columns > 0, "the input has no columns");
        match self.rank {
            Rank::Count(k) => {
                let most = rows.min(columns);
                require!(k <= most, "k must be between 0 and min(rows, columns) = {most}, not {k}");
            }
            Rank::Fraction(share) => {
                require!(
                    share > 0.0 && share <= 1.0,
                    "variance must be above 0 and at most 1, not {share}"
                );
            }
            Rank::All => {}
        }
        if let Some(tol) = self.tol {
            require!(tol > 0.0 && tol < 1.0, "tol must be between 0 and 1, not {tol}");
        }
        if let Adjust::Given(centre) = &self.centre {
            require_vector("center", centre, columns)?;
        }
        if let Adjust::Given(scale) = &self.scale {
            require_vector("scale", scale, columns)?;
            let bad = scale.iter().position(|&scale| scale < 1e-300);
            require!(
                bad.is_none(),
                "scale must be positive, but is {} for column {}",
                scale[bad.unwrap_or(0)],
                bad.unwrap_or(0)
            );
        }
        Ok(())
    }
}

/// Refuses a vector that lacks one finite value for each column.
pub(crate) fn require_vector(name: &str, values: &[f64], columns: usize) -> Result<()> {
    require!(
        values.len() == columns,
        "{name} has length {}, but there are {columns} columns",
        values.len()
    );
    let bad = values.iter().position(|value| !value.is_finite());
    require!(
        bad.is_none(),
        "{name} must be finite, but is {} for column {}",
        values[bad.unwrap_or(0)],
        bad.unwrap_or(0)
    );
    Ok(())
}
