//! Something that a key can do.

use super::cx::{Cx, Workspace};

pub struct Action<On: ?Sized = dyn Workspace> {
    pub name: &'static str,
    pub about: &'static str,
    pub run: fn(&mut On, &mut Cx),
}

/// The name is `group.verb`. The description fits in about 30 columns.
pub const fn action<On: ?Sized>(
    name: &'static str,
    about: &'static str,
    run: fn(&mut On, &mut Cx),
) -> Action<On> {
    Action { name, about, run }
}
