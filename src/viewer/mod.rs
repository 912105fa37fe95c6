//! Shows a recording. Nothing here can reach a target or a model.

mod player;

pub use player::{Player, Position};
