//! The four codecs, into one reused buffer of bounded size.

use std::io::Read;

use lz4_flex::block::DecompressError;
use zstd_safe::DCtx;

use super::BadBatch;

const FIRST_SIZE: usize = 128 << 10;
/// A larger buffer is not kept for the next batch.
const KEPT_SIZE: usize = 2 << 20;

pub(super) struct Decompressor {
    buffer: Vec<u8>,
    /// How large a buffer to try first.
    size: usize,
    limit: usize,
    zstd: Option<DCtx<'static>>,
}

enum Failure {
    BufferIsFull,
    Damaged,
}

impl Decompressor {
    pub fn new(limit: usize) -> Self {
        Self { buffer: Vec::new(), size: FIRST_SIZE.min(limit), limit, zstd: None }
    }

    /// No codec reliably states its output's size, so a batch that does not fit is decompressed
    /// again into a larger buffer.
    pub fn decompress(&mut self, codec: u8, input: &[u8]) -> Result<&[u8], BadBatch> {
        loop {
            if self.buffer.len() < self.size {
                // The old buffer is freed first, and the new one's pages cost nothing until used.
                self.buffer = Vec::new();
                self.buffer = vec![0; self.size];
            }
            let output = &mut self.buffer[..];
            let result = match codec {
                1 => gzip(input, output),
                2 => snappy(input, output),
                3 => lz4(input, output),
                4 => zstd(self.zstd.get_or_insert_with(DCtx::create), input, output),
                _ => return Err(BadBatch::Damaged("its codec is unknown")),
            };
            match result {
                Ok(len) => {
                    self.size = (len + len / 4).max(FIRST_SIZE).min(self.limit);
                    return Ok(&self.buffer[..len]);
                }
                Err(Failure::Damaged) => {
                    return Err(BadBatch::Damaged("it cannot be decompressed"));
                }
                Err(Failure::BufferIsFull) if self.buffer.len() >= self.limit => {
                    return Err(BadBatch::TooLarge(self.limit));
                }
                Err(Failure::BufferIsFull) => {
                    self.size = self.buffer.len().saturating_mul(4).min(self.limit);
                }
            }
        }
    }

    pub fn free_large_buffer(&mut self) {
        if self.buffer.len() > KEPT_SIZE {
            self.buffer = Vec::new();
        }
    }
}

fn gzip(input: &[u8], output: &mut [u8]) -> Result<usize, Failure> {
    let (mut decoder, mut len) = (flate2::bufread::MultiGzDecoder::new(input), 0);
    loop {
        let is_full = len == output.len();
        let spare = &mut [0][..];
        let read = decoder.read(if is_full { spare } else { &mut output[len..] });
        match read.map_err(|_| Failure::Damaged)? {
            0 => return Ok(len),
            _ if is_full => return Err(Failure::BufferIsFull),
            more => len += more,
        }
    }
}

/// librdkafka writes one bare block. Java writes a header, and then blocks behind their lengths.
fn snappy(mut input: &[u8], output: &mut [u8]) -> Result<usize, Failure> {
    const JAVA: &[u8] = b"\x82SNAPPY\0";
    let block = |input: &[u8], output: &mut [u8]| {
        snap::raw::Decoder::new().decompress(input, output).map_err(|error| match error {
            snap::Error::BufferTooSmall { .. } => Failure::BufferIsFull,
            _ => Failure::Damaged,
        })
    };
    if !input.starts_with(JAVA) {
        return block(input, output);
    }
    let mut len = 0;
    while !input.is_empty() {
        if input.starts_with(JAVA) {
            // Two version numbers follow.
            take(&mut input, JAVA.len() + 8)?;
        } else {
            let size = u32::from_be_bytes(take_array(&mut input)?);
            len += block(take(&mut input, size as usize)?, &mut output[len..])?;
        }
    }
    Ok(len)
}

/// The library's frame decoder would allocate and copy for each batch, and would refuse format 0,
/// whose frames have a wrong header checksum (KIP-57). The batch's CRC covers the frame's own.
fn lz4(mut input: &[u8], output: &mut [u8]) -> Result<usize, Failure> {
    const STORED: u32 = 1 << 31;
    let [0x04, 0x22, 0x4d, 0x18, flags, _] = take_array(&mut input)? else {
        return Err(Failure::Damaged);
    };
    let size_if = |flag: u8, size: usize| if flags & flag == 0 { 0 } else { size };
    let (content_size, dictionary_id, header_checksum) = (size_if(0x08, 8), size_if(0x01, 4), 1);
    let (block_checksum, are_blocks_linked) = (size_if(0x10, 4), flags & 0x20 == 0);
    take(&mut input, content_size + dictionary_id + header_checksum)?;
    let mut len = 0;
    while let header @ 1.. = u32::from_le_bytes(take_array(&mut input)?) {
        let block = take(&mut input, (header & !STORED) as usize)?;
        take(&mut input, block_checksum)?;
        let (earlier, rest) = output.split_at_mut(len);
        len += if header & STORED != 0 {
            rest.get_mut(..block.len()).ok_or(Failure::BufferIsFull)?.copy_from_slice(block);
            block.len()
        } else {
            let result = match are_blocks_linked && !earlier.is_empty() {
                true => lz4_flex::block::decompress_into_with_dict(block, rest, earlier),
                false => lz4_flex::block::decompress_into(block, rest),
            };
            result.map_err(|error| match error {
                DecompressError::OutputTooSmall { .. } => Failure::BufferIsFull,
                _ => Failure::Damaged,
            })?
        };
    }
    Ok(len)
}

/// In one step, since a streaming decoder allocates whatever window the frame asks for.
fn zstd(context: &mut DCtx<'_>, input: &[u8], output: &mut [u8]) -> Result<usize, Failure> {
    /// `ZSTD_error_dstSize_tooSmall`, which the library returns negated.
    const TOO_SMALL: usize = 70;
    context.decompress(output, input).map_err(|code| match code.wrapping_neg() {
        TOO_SMALL => Failure::BufferIsFull,
        _ => Failure::Damaged,
    })
}

fn take<'a>(input: &mut &'a [u8], len: usize) -> Result<&'a [u8], Failure> {
    input.split_off(..len).ok_or(Failure::Damaged)
}

fn take_array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], Failure> {
    take(input, N)?.try_into().map_err(|_| Failure::Damaged)
}
