//! Keeps numbers exact where prost-reflect's JSON would not.
//!
//! prost-reflect reads a number that is not a plain 64-bit integer as an `f64` and casts it, which
//! rounds and saturates. prost-reflect also leaves a wrapper's NaN or infinity to serde_json, which
//! writes `null`.

use prost_reflect::Kind;
use serde_value::Value;

/// How a literal must be given to prost-reflect.
#[derive(Debug, PartialEq)]
pub(super) enum Spelling {
    AsItIs,
    /// As a string, which prost-reflect parses straight into the field's type.
    Quoted,
}

/// Refuses a literal that a field of this kind cannot hold. What is no number is left to the parser.
pub(super) fn check(kind: &Kind, literal: &str) -> Result<Spelling, &'static str> {
    let (min, max): (i128, i128) = match kind {
        Kind::Double | Kind::Float => return check_float(*kind == Kind::Float, literal),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => (i32::MIN.into(), i32::MAX.into()),
        Kind::Uint32 | Kind::Fixed32 => (0, u32::MAX.into()),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => (i64::MIN.into(), i64::MAX.into()),
        Kind::Uint64 | Kind::Fixed64 => (0, u64::MAX.into()),
        _ => return Ok(Spelling::AsItIs),
    };
    let (integer, is_exact) = match literal.parse::<i128>() {
        Ok(integer) => (integer, true),
        Err(_) => match literal.parse::<f64>() {
            Ok(float) => (
                float as i128,
                digits(literal) == digits(&(float as i128).to_string()),
            ),
            Err(_) => return Ok(Spelling::AsItIs),
        },
    };
    match (min..=max).contains(&integer) {
        false => Err("the number is out of range"),
        true if is_exact => Ok(Spelling::AsItIs),
        true => Err("this needs a whole number, in plain digits if it is large"),
    }
}

fn check_float(is_single: bool, literal: &str) -> Result<Spelling, &'static str> {
    let Ok(double) = literal.parse::<f64>() else {
        return Ok(Spelling::AsItIs);
    };
    let single = is_single.then(|| literal.parse::<f32>().ok()).flatten();
    let is_infinite = single.map_or(double.is_infinite(), f32::is_infinite);
    if is_infinite && literal.contains(|letter: char| letter.is_ascii_digit()) {
        return Err("the number is out of range");
    }
    // Rounding to `f64` and then to `f32` can miss the nearest `f32`. Also, the shortest decimal
    // form of `f32::MAX` is above `f32::MAX` when it is read as an `f64`.
    Ok(match single {
        Some(single) if single != double as f32 || single.abs() == f32::MAX => Spelling::Quoted,
        _ => Spelling::AsItIs,
    })
}

/// The significant digits.
fn digits(literal: &str) -> String {
    let mantissa = literal.split(['e', 'E']).next().unwrap_or_default();
    let all = mantissa.replace(['-', '+', '.'], "");
    all.trim_matches('0').to_owned()
}

/// Gives each NaN and infinity the name that protobuf's JSON has for it. Says whether there was any.
pub(super) fn name_non_finite(value: &mut Value) -> bool {
    let number = match value {
        Value::F32(number) => f64::from(*number),
        Value::F64(number) => *number,
        Value::Seq(items) => {
            return items
                .iter_mut()
                .fold(false, |any, one| any | name_non_finite(one));
        }
        Value::Map(fields) => {
            return fields
                .values_mut()
                .fold(false, |any, one| any | name_non_finite(one));
        }
        _ => return false,
    };
    let name = match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ if number.is_nan() => "NaN",
        _ => return false,
    };
    *value = Value::String(name.into());
    true
}
