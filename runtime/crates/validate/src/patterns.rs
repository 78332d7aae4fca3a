//! `string.pattern` is RE2, where `\d`, `\s`, `\w` and `\b` match only ASCII. In the validator's
//! regex crate those classes match Unicode, and would accept values that the contract forbids.

use bosun_context::error::Result;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, ReflectMessage, Value};

/// The same message, in a pool whose patterns spell those classes out.
pub(super) fn as_re2(message: &MessageDescriptor) -> Result<MessageDescriptor> {
    let pool = message.parent_pool();
    let schema = pool.get_message_by_name("google.protobuf.FileDescriptorProto");
    let schema = schema.ok_or("the descriptors lack descriptor.proto")?;
    let mut new = DescriptorPool::new();
    for file in pool.files() {
        let mut file = DynamicMessage::decode(schema.clone(), &*file.encode_to_vec())?;
        rewrite(&mut file);
        new.decode_file_descriptor_proto(&*file.encode_to_vec())?;
    }
    Ok((new.get_message_by_name(message.full_name())).ok_or("a message was lost")?)
}

/// Respells each pattern in a descriptor or its options. Returns whether that changed any.
pub(super) fn rewrite(message: &mut DynamicMessage) -> bool {
    if message.descriptor().full_name() == "buf.validate.StringRules" {
        let pattern = message
            .fields_mut()
            .find(|(field, _)| field.name() == "pattern");
        return pattern
            .and_then(|(_, value)| value.as_string_mut())
            .is_some_and(|pattern| {
                let spelt = spell_out(pattern);
                std::mem::replace(pattern, spelt) != *pattern
            });
    }
    let visit = |value: &mut Value| match value {
        Value::Message(inner) => usize::from(rewrite(inner)),
        Value::List(items) => {
            let inner = items.iter_mut().filter_map(Value::as_message_mut);
            inner.map(|inner| usize::from(rewrite(inner))).sum()
        }
        _ => 0,
    };
    let in_fields: usize = message.fields_mut().map(|(_, value)| visit(value)).sum();
    let in_options: usize = message
        .extensions_mut()
        .map(|(_, value)| visit(value))
        .sum();
    in_fields + in_options > 0
}

/// The regex crate allows a class within a class, so each replacement is valid both inside and
/// outside brackets.
fn spell_out(pattern: &str) -> String {
    let (mut spelt, mut letters) = (String::new(), pattern.chars());
    while let Some(letter) = letters.next() {
        match (letter == '\\').then(|| letters.next()).flatten() {
            Some('d') => spelt += "[0-9]",
            Some('D') => spelt += "[^0-9]",
            Some('s') => spelt += r"[\t\n\f\r\x20]",
            Some('S') => spelt += r"[^\t\n\f\r\x20]",
            Some('w') => spelt += "[0-9A-Za-z_]",
            Some('W') => spelt += "[^0-9A-Za-z_]",
            Some('b') => spelt += r"(?-u:\b)",
            escaped => spelt.extend([letter].into_iter().chain(escaped)),
        }
    }
    spelt
}
