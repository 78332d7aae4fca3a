//! What a message holds, and an estimate of the memory that this takes.
//!
//! The sizes are those of prost-reflect's and prost-protovalidate's types, with malloc's share.

/// In a `DynamicMessage`: a `Value` and its allocation, or a slot of a hash table.
const DYNAMIC_FIELD: usize = 96;
/// A number in a list has no allocation.
const DYNAMIC_ELEMENT: usize = 64;
/// A field that the contract lacks has a list of its own.
const DYNAMIC_UNKNOWN: usize = 104;
/// A `DynamicMessage` that has any field has a whole node of a B-tree.
const DYNAMIC_MESSAGE: usize = 768;

pub(super) const CEL_FIELD: usize = 216;
pub(super) const CEL_ELEMENT: usize = 72;
/// CEL makes a message a map, with an entry for each field whether or not it is set.
pub(super) const CEL_ENTRY: usize = 400;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Weight {
    /// The fields at every depth. A packed list of numbers is one field.
    pub fields: usize,
    /// The fields that the contract lacks.
    pub(crate) unknown: usize,
    /// The numbers in packed lists.
    pub elements: usize,
    /// The nested messages that are not empty.
    pub messages: usize,
    /// The bytes that the message takes as prost's structs, beyond those of its text.
    pub typed: usize,
    /// The bytes of the largest part that is copied for a CEL rule.
    pub cel: usize,
}

impl Weight {
    /// The bytes that the message takes as a `DynamicMessage`, which validation and REST make.
    pub fn dynamic(&self) -> usize {
        self.fields * DYNAMIC_FIELD
            + self.unknown * DYNAMIC_UNKNOWN
            + self.elements * DYNAMIC_ELEMENT
            + self.messages * DYNAMIC_MESSAGE
    }
}
