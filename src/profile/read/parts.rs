//! Joins the parts of a text that were folded side by side.

use super::{Addresses, Folding, MAX_NODES};
use crate::profile::builder::Builder;

/// `None` when a part has a warning or another event, since only a pass over the whole can tell of those.
pub fn join(parts: Vec<Folding>) -> Option<Folding> {
    let event = parts.first()?.profile.event.clone();
    let (mut builder, mut addresses) = (Builder::default(), Addresses::default());
    for part in parts {
        if !part.warnings.is_empty() || part.profile.event != event || !part.addresses.is_whole() {
            return None;
        }
        let (functions, threads) = builder.absorb(part.profile);
        addresses.absorb(part.addresses, &functions, &threads);
    }
    let is_within_limit = builder.so_far().nodes.len() <= MAX_NODES;
    is_within_limit.then(|| Folding { profile: builder.finish(event), warnings: Vec::new(), addresses })
}
