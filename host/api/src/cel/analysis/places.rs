//! Follows an expression's selections into the schema, to find how large their values can be.
//!
//! CRDs in use are within the cost limit only as kube-apiserver estimates it, so two of its accidents are kept:
//!
//! - A path's first step is taken for the rule's own value, whatever it was.
//! - Paths are Go slices, and two that extend the same one may share their storage. The later overwrites the earlier.

use crate::cel::described;
use crate::shape::Shape;

#[derive(Clone, Copy)]
pub enum Step<'e> {
    Field(&'e str),
    /// A list's items or a map's values.
    Items,
    Keys,
    Indices,
}

/// The default is that of a value which was computed.
#[derive(Clone, Copy, Default)]
pub struct Place {
    storage: usize,
    length: usize,
}

pub struct Places<'e, 'a> {
    root: Option<Shape<'a>>,
    storage: Vec<Vec<Step<'e>>>,
}

impl<'e, 'a> Places<'e, 'a> {
    pub fn new(root: Option<Shape<'a>>) -> Self {
        Self { root, storage: vec![Vec::new()] }
    }

    pub fn extend(&mut self, Place { mut storage, length }: Place, step: Step<'e>) -> Place {
        let is_full = length == 0 || length.is_power_of_two();
        if is_full {
            self.storage.push(self.storage[storage][..length].to_vec());
            storage = self.storage.len() - 1;
        }
        match self.storage[storage].get_mut(length) {
            Some(shared) => *shared = step,
            None => self.storage[storage].push(step),
        }
        Place { storage, length: length + 1 }
    }

    /// The largest size of the value at `place`, or of what lies one step `further`.
    pub fn largest(&self, place: Place, further: Option<Step<'e>>) -> Option<u64> {
        let mut steps = self.storage[place.storage].get(1..place.length)?.iter().copied().chain(further);
        let mut shape = self.root?;
        while let Some(step) = steps.next() {
            shape = match step {
                Step::Field(name) => described::typed_field(shape, name)?,
                Step::Items if shape.kind() == "array" => shape.items(),
                Step::Items => described::map_values(shape)?,
                // Kubernetes takes a key to be empty.
                Step::Keys if steps.next().is_none() => return described::map_values(shape).and(Some(0)),
                _ => return None,
            };
        }
        Some(described::largest_size(shape))
    }
}
