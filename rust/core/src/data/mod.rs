//! Rows as users hold them, and the centred, scaled and weighted matrix that is never formed.

mod batch;
mod centred;
mod convert;
mod dense;
mod direct;
mod implicit;
mod long_columns;
mod long_rows;
mod margins;
mod reader;
mod rough;
mod scaling;
mod scores;
mod shares;
mod slab;
mod sparse;
mod sparse_columns;
mod sparse_gram;
mod spill;

pub use batch::{Batch, Matrix};
pub(crate) use centred::Centred;
pub use dense::{Block, Dense};
pub(crate) use direct::Direct;
pub(crate) use implicit::{FLOPS_PER_CELL, Implicit};
pub(crate) use long_columns::LongColumns;
pub(crate) use long_rows::{LongRows, has_long_rows};
pub(crate) use margins::Operand;
pub(crate) use reader::Reader;
pub(crate) use rough::RoughGram;
pub use scaling::Scaling;
pub(crate) use scaling::{Affine, NEAR};
pub(crate) use slab::Slab;
pub use sparse::{Index, Sparse, Values};
pub(crate) use sparse_columns::SparseColumns;
