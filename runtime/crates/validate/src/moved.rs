//! Moves a message into the validator, which would otherwise copy it.

use bytes::{Buf, BufMut};
use parking_lot::Mutex;
use prost::encoding::{DecodeContext, WireType};
use prost::{DecodeError, Message};
use prost_reflect::{DynamicMessage, MessageDescriptor, ReflectMessage};

/// The validator asks once for a `DynamicMessage` of its own, and gets this one.
pub(super) struct Moved(pub(super) Mutex<DynamicMessage>);

impl ReflectMessage for Moved {
    fn descriptor(&self) -> MessageDescriptor {
        self.0.lock().descriptor()
    }

    fn transcode_to_dynamic(&self) -> DynamicMessage {
        let empty = DynamicMessage::new(self.descriptor());
        std::mem::replace(&mut self.0.lock(), empty)
    }
}

impl Message for Moved {
    fn encode_raw(&self, buffer: &mut impl BufMut) {
        self.0.lock().encode_raw(buffer);
    }

    fn merge_field(
        &mut self,
        number: u32,
        wire_type: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        (self.0.get_mut()).merge_field(number, wire_type, buffer, context)
    }

    fn encoded_len(&self) -> usize {
        self.0.lock().encoded_len()
    }

    fn clear(&mut self) {
        self.0.get_mut().clear();
    }
}
