use std::collections::HashMap;

use crate::name::NodeName;

/// Hosts in order, each once. Case does not matter, and `gpu1` is the same host as
/// `gpu1.example.org`, but `gpu1.east` and `gpu1.west` are two.
#[derive(Debug, Clone, Default)]
pub struct HostSet {
    names: Vec<NodeName>,
    by_name: HashMap<String, usize>,
    fqdn_by_short: HashMap<String, usize>,
}

impl HostSet {
    /// Adds the host unless it is there under either spelling.
    pub fn insert(&mut self, name: NodeName) {
        let key = name.as_str().to_ascii_lowercase();
        if let Some(position) = self.position(&name) {
            // `gpu1` has now been spelt out, so another domain's gpu1 is a different host.
            if let Some(short) = name.short().map(str::to_ascii_lowercase)
                && self.by_name.get(&short) == Some(&position)
            {
                self.by_name.remove(&short);
                self.by_name.insert(key, position);
                self.fqdn_by_short.insert(short, position);
            }
            return;
        }
        if let Some(short) = name.short() {
            self.fqdn_by_short.entry(short.to_ascii_lowercase()).or_insert(self.names.len());
        }
        self.by_name.insert(key, self.names.len());
        self.names.push(name);
    }

    pub fn position(&self, name: &NodeName) -> Option<usize> {
        let key = name.as_str().to_ascii_lowercase();
        let other_spelling = || match name.short() {
            Some(short) => self.by_name.get(&short.to_ascii_lowercase()),
            None => self.fqdn_by_short.get(&key),
        };
        self.by_name.get(&key).or_else(other_spelling).copied()
    }

    pub fn contains(&self, name: &NodeName) -> bool {
        self.position(name).is_some()
    }

    pub fn names(&self) -> &[NodeName] {
        &self.names
    }
}

impl FromIterator<NodeName> for HostSet {
    fn from_iter<I: IntoIterator<Item = NodeName>>(names: I) -> Self {
        let mut set = Self::default();
        for name in names {
            set.insert(name);
        }
        set
    }
}
