//! Shows a recording, and shares a run. Nothing here can reach a target or a model.

mod deck;
mod follow;
mod look_up;
mod player;
mod share;
#[cfg(test)]
mod tests;

pub use follow::{Follower, is_shared_url};
pub use player::Player;
pub use share::Share;
