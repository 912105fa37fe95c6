//! What surrounds the panes.

pub mod activity;
pub mod banner;
pub mod frame;
pub mod hints;
pub mod replay_bar;
pub mod status;
