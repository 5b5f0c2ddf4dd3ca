//! Converts between the text of a number and the bytes of an Avro decimal, without rounding.
//!
//! No error quotes the number, which is the user's data.

use num_bigint::{BigInt, Sign};

use crate::header::{read_varint, write_varint};

/// It bounds the time and the memory that one number takes.
const MOST_DIGITS: usize = 1000;
const TOO_LONG: &str = "a decimal has more than 1,000 digits";
/// No field of a valid schema has a space in its name.
const FIELD: &str = "decimal of scale ";

#[derive(Clone, Copy)]
pub(crate) enum Decimal {
    /// `size` is that of a `fixed`.
    Scaled { precision: usize, scale: u32, size: Option<usize> },
    /// A `big-decimal`, where each value has its own scale.
    Big,
}

impl Decimal {
    pub(super) fn field_name(self) -> String {
        match self {
            Self::Scaled { scale, .. } => format!("{FIELD}{scale}"),
            Self::Big => format!("{FIELD}any"),
        }
    }

    pub fn encode(self, text: &str) -> Result<Vec<u8>, String> {
        let (number, own_scale) = parse(text).ok_or("it is not a decimal number")?;
        let Self::Scaled { precision, scale, size } = self else {
            let (number, mut bytes) = (number.to_signed_bytes_be(), Vec::new());
            write_varint(&mut bytes, number.len() as i64);
            bytes.extend(number);
            write_varint(&mut bytes, own_scale);
            return Ok(bytes);
        };
        let shift = i64::from(scale) - own_scale;
        if shift.unsigned_abs() > MOST_DIGITS as u64 {
            return Err(TOO_LONG.into());
        }
        let factor = BigInt::from(10).pow(shift.unsigned_abs() as u32);
        if shift < 0 && (&number % &factor).sign() != Sign::NoSign {
            return Err(format!(
                "it has more than the {scale} decimal places of its schema; round it first"
            ));
        }
        let number = if shift < 0 { number / factor } else { number * factor };
        if number.magnitude().to_string().len() > precision.min(MOST_DIGITS) {
            return Err(format!("it is too large for a decimal({precision}, {scale})"));
        }
        let bytes = number.to_signed_bytes_be();
        let Some(size) = size else { return Ok(bytes) };
        let padding = (size.checked_sub(bytes.len()))
            .ok_or_else(|| format!("it is too large for a `fixed` of {size} bytes"))?;
        Ok([vec![if number.sign() == Sign::Minus { 0xff } else { 0 }; padding], bytes].concat())
    }
}

/// The digits as an integer, and how many of them are decimal places.
fn parse(text: &str) -> Option<(BigInt, i64)> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
    let (whole, places) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = [whole, places].concat();
    if digits.len() > 2 * MOST_DIGITS || !digits.bytes().all(|it| it.is_ascii_digit()) {
        return None;
    }
    let magnitude: BigInt = digits.parse().ok()?;
    let scale = places.len() as i64 - i64::from(exponent.parse::<i16>().ok()?);
    Some((if number.starts_with('-') { -magnitude } else { magnitude }, scale))
}

/// Whether this is the field of a record that stands for a decimal.
pub(crate) fn is_field(name: &str) -> bool {
    name.starts_with(FIELD)
}

/// The number in such a field, with all its decimal places.
pub(crate) fn decode(field: &str, bytes: &[u8]) -> Result<String, &'static str> {
    let (bytes, scale) = match field.trim_start_matches(FIELD).parse::<i64>() {
        Ok(scale) => (bytes, scale),
        Err(_) => split_big(bytes).ok_or("a `big-decimal` is damaged")?,
    };
    let number = BigInt::from_signed_bytes_be(bytes);
    // A digit takes less than 10/3 bits.
    if (number.bits() * 3 / 10).max(scale.unsigned_abs()) > MOST_DIGITS as u64 {
        return Err(TOO_LONG);
    }
    let number = number * BigInt::from(10).pow(scale.min(0).unsigned_abs() as u32);
    let places = scale.max(0) as usize;
    let digits = format!("{:0>1$}", number.magnitude().to_string(), places + 1);
    let (whole, places) = digits.split_at(digits.len() - places);
    let sign = if number.sign() == Sign::Minus { "-" } else { "" };
    Ok([sign, whole, if places.is_empty() { "" } else { "." }, places].concat())
}

fn split_big(mut bytes: &[u8]) -> Option<(&[u8], i64)> {
    let len = usize::try_from(read_varint(&mut bytes)?).ok()?;
    let (number, mut rest) = bytes.split_at_checked(len)?;
    let scale = read_varint(&mut rest)?;
    rest.is_empty().then_some((number, scale))
}
