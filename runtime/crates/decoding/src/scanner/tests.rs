use proptest::prelude::*;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, Value};
use prost_types::source_code_info::Location;
use prost_types::{DescriptorProto, FileDescriptorProto, SourceCodeInfo};

use super::*;

fn descriptor() -> MessageDescriptor {
    let found = DescriptorPool::global().get_message_by_name("google.protobuf.FileDescriptorProto");
    found.unwrap()
}

fn weigh(message: Option<&MessageDescriptor>, bytes: &[u8], piece: usize) -> Weight {
    let mut shapes = Shapes::default();
    let shape = message.map_or(ShapeId::UNDESCRIBED, |message| shapes.add(message));
    let mut scanner = Scanner::new(shape, bytes.len());
    bytes
        .chunks(piece)
        .for_each(|piece| scanner.feed(&shapes, piece));
    scanner.weight
}

/// The fields and packed numbers in what prost has decoded.
fn decoded(message: &DynamicMessage) -> (usize, usize) {
    let mut total = (message.unknown_fields().count(), 0);
    for (field, value) in message.fields() {
        let items = value.as_list().unwrap_or(std::slice::from_ref(value));
        if field.is_packed() {
            total = (total.0 + 1, total.1 + items.len());
            continue;
        }
        for item in items {
            let inner = Value::as_message(item).map_or((0, 0), decoded);
            total = (total.0 + 1 + inner.0, total.1 + inner.1);
        }
    }
    total
}

fn file() -> impl Strategy<Value = FileDescriptorProto> {
    use prop::collection::vec;
    let message = Just(DescriptorProto::default()).prop_recursive(4, 20, 4, |inner| {
        (vec(inner, 0..4), vec(".{0,80}", 0..3)).prop_map(|(nested_type, reserved_name)| {
            DescriptorProto {
                nested_type,
                reserved_name,
                ..Default::default()
            }
        })
    });
    let location = vec(any::<i32>(), 0..9).prop_map(|path| Location {
        path,
        ..Default::default()
    });
    let parts = (
        vec(message, 0..4),
        vec(location, 0..4),
        vec(any::<i32>(), 0..4),
    );
    parts.prop_map(
        |(message_type, location, public_dependency)| FileDescriptorProto {
            message_type,
            public_dependency,
            source_code_info: Some(SourceCodeInfo { location }),
            ..Default::default()
        },
    )
}

proptest! {
    #[test]
    fn every_field_is_counted_however_the_bytes_are_split(file in file(), piece in 1..50_usize) {
        let (bytes, descriptor) = (file.encode_to_vec(), descriptor());
        let weight = weigh(Some(&descriptor), &bytes, piece);
        prop_assert_eq!(weight, weigh(Some(&descriptor), &bytes, bytes.len()));
        let message = DynamicMessage::decode(descriptor, &*bytes).unwrap();
        prop_assert_eq!((weight.fields, weight.elements), decoded(&message));

        // With no descriptor, only the numbers are missed.
        let guessed = weigh(None, &bytes, piece);
        prop_assert_eq!(guessed, weigh(None, &bytes, bytes.len()));
        prop_assert!(guessed.fields >= weight.fields - file.public_dependency.len());
    }

    #[test]
    fn what_prost_decodes_of_a_damaged_message_is_counted(
        file in file(),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
        piece in 1..50_usize,
    ) {
        let mut bytes = file.encode_to_vec();
        damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        let mut message = DynamicMessage::new(descriptor());
        let _ = message.merge(&*bytes);
        let (weight, (fields, elements)) = (weigh(Some(&descriptor()), &bytes, piece), decoded(&message));
        // A field is made before its value is read, so prost may have begun one more.
        prop_assert!(weight.fields + weight.elements + 1 >= fields + elements);
    }
}

#[test]
fn fields_that_run_past_their_message_or_hide_in_a_group_are_counted() {
    let tags = [0x52, 0].repeat(50);
    let past_the_end = [&[0x22, 2, 0x1a, 100][..], &tags].concat();
    let in_a_group = [&[0xfb, 0x07][..], &tags, &[0xfc, 0x07]].concat();
    assert_eq!(weigh(Some(&descriptor()), &past_the_end, 7).fields, 52);
    assert_eq!(weigh(Some(&descriptor()), &in_a_group, 7).fields, 51);
}

#[test]
fn text_is_one_field_even_if_it_reads_as_many() {
    for (text, is_plain) in [("x", true), ("hello, world. ", false), ("\n\0", false)] {
        let name = Some(text.repeat(10_000));
        let bytes = FileDescriptorProto {
            name,
            ..Default::default()
        }
        .encode_to_vec();
        assert_eq!(weigh(Some(&descriptor()), &bytes, 1000).fields, 1);
        assert!(!is_plain || weigh(None, &bytes, 1000).fields == 1);
    }
}

#[test]
fn a_struct_is_estimated_at_about_its_real_size() {
    let message_type = vec![DescriptorProto::default(); 1000];
    let bytes = FileDescriptorProto {
        message_type,
        ..Default::default()
    }
    .encode_to_vec();
    let each = weigh(Some(&descriptor()), &bytes, 100).typed / 1000;
    let real = size_of::<DescriptorProto>();
    assert!((real..2 * real).contains(&each), "{each} for {real}");
}
