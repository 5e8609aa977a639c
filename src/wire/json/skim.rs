//! Skips the inside of a JSON string many bytes at a time. Both functions start outside any escape,
//! and stop at a quote, a backslash, a control character or the end of the text.

use wide::u8x16;

/// For the short strings that most keys and values are.
#[inline(always)]
pub fn to_special(bytes: &[u8], at: usize) -> usize {
    let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk) else {
        return bytewise(bytes, at);
    };
    let chunk = u8x16::from_array(*chunk);
    match (is(chunk, b'"') | is(chunk, b'\\') | is_control(chunk)).to_bitmask() {
        0 => past_common_escapes(bytes, at + 16),
        special => at + special.trailing_zeros() as usize,
    }
}

/// Also skips `\n`, `\r`, `\t`, `\"` and `\\`, with no branch for each. Source text has one on every
/// line, and mispredicting them would cost more than all the rest of the scan.
#[inline(never)]
pub fn past_common_escapes(bytes: &[u8], mut at: usize) -> usize {
    const ODD_BITS: u64 = 0xaaaa_aaaa_aaaa_aaaa;
    // 1 if the last block ended inside an escape.
    let mut carried = 0;
    while let Some(block) = bytes.get(at..).and_then(<[u8]>::first_chunk::<64>) {
        let (mut backslashes, mut enders, mut common) = (0, 0, 0);
        for (index, chunk) in block.as_chunks().0.iter().enumerate() {
            let chunk = u8x16::from_array(*chunk);
            let (backslash, quote) = (is(chunk, b'\\'), is(chunk, b'"'));
            let bits = |lanes: u8x16| u64::from(lanes.to_bitmask()) << (16 * index);
            backslashes |= bits(backslash);
            enders |= bits(quote | is_control(chunk));
            common |= bits(backslash | quote | is(chunk, b'n') | is(chunk, b'r') | is(chunk, b't'));
        }
        // In a run of backslashes every other one escapes. The borrow of a subtraction runs along
        // each run, and leaves bits that alternate from its start (the method is simdjson's).
        let runs = backslashes & !carried;
        let marks = ((runs << 1 | ODD_BITS).wrapping_sub(runs)) ^ ODD_BITS;
        let escaped = marks ^ (backslashes | carried);
        let stops = enders & !escaped | escaped & !common;
        if stops != 0 {
            let first = stops.trailing_zeros();
            return at + first as usize - (escaped >> first & 1) as usize;
        }
        carried = (marks & backslashes) >> 63;
        at += 64;
    }
    bytewise(bytes, at - carried as usize)
}

fn bytewise(bytes: &[u8], at: usize) -> usize {
    let rest = bytes.get(at..).unwrap_or_default();
    at + rest
        .iter()
        .take_while(|byte| !matches!(byte, b'"' | b'\\' | 0..b' '))
        .count()
}

#[inline(always)]
fn is(chunk: u8x16, byte: u8) -> u8x16 {
    chunk.simd_eq(u8x16::splat(byte))
}

#[inline(always)]
fn is_control(chunk: u8x16) -> u8x16 {
    chunk.min(u8x16::splat(b' ' - 1)).simd_eq(chunk)
}
