//! The exit status.

/// How a command that did its job ends. An error ends with status 2.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Exit {
    Success = 0,
    /// It found a fault or a difference, or a tool failed.
    Found = 1,
}

impl Exit {
    pub fn found_if(found: bool) -> Self {
        if found { Self::Found } else { Self::Success }
    }
}
