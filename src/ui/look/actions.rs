//! The name of every action, with the description that help and the palette show.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ActionId(usize);

pub struct Entry {
    pub name: String,
    pub about: String,
}

pub struct Actions(pub Vec<Entry>);

impl Actions {
    pub fn all(&self) -> impl Iterator<Item = (ActionId, &Entry)> {
        self.0.iter().enumerate().map(|(at, entry)| (ActionId(at), entry))
    }

    pub fn find(&self, name: &str) -> Option<ActionId> {
        self.0.iter().position(|entry| entry.name == name).map(ActionId)
    }

    pub fn get(&self, id: ActionId) -> &Entry {
        &self.0[id.0]
    }
}
