//! Joins the parts of a text that were folded side by side.

use super::{Folding, MAX_NODES};
use crate::profile::builder::Builder;

/// `None` when a part has a warning or another event, since only a pass over the whole can tell of those.
pub fn join(parts: Vec<Folding>) -> Option<Folding> {
    let event = parts.first()?.profile.event.clone();
    let (mut builder, mut sites, mut mappings) = (Builder::default(), Vec::new(), Vec::new());
    for mut part in parts {
        if !part.warnings.is_empty() || part.profile.event != event {
            return None;
        }
        let functions = builder.absorb(part.profile);
        part.sites.iter_mut().for_each(|site| site.function = functions[site.function as usize]);
        sites.extend(part.sites);
        mappings.extend(part.mappings);
    }
    let is_within_limit = builder.so_far().nodes.len() <= MAX_NODES;
    is_within_limit.then(|| Folding { profile: builder.finish(event), warnings: Vec::new(), sites, mappings })
}
