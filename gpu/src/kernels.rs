//! The launches of `kernels.cu`.
//!
//! Its PTX is embedded, so nodes need no compiler. A driver refuses PTX that is newer than itself,
//! so the NVRTC of CUDA 12.0 makes it.
#![allow(unsafe_code)]

mod patterns;

use std::ffi::CString;

use cudarc::driver::sys::CUfunction;

pub use self::patterns::{Pattern, WrongWords};
use crate::cuda::{Context, HeldSpan, Pinned, Span, Stream};
use crate::error::{Error, Result};

const PTX: &str = include_str!("kernels.ptx");
const THREADS: u32 = 256;
/// With four loads in flight for each thread, this is enough to fill the memory's bandwidth.
const BLOCKS_PER_SM: u32 = 4;
const PAIR_BYTES: usize = 16;

/// The type of a product's elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    F64,
    F32,
    F16,
    Bf16,
    I32,
}

/// Random words with some bits fixed.
#[derive(Debug, Clone, Copy)]
pub struct Noise {
    pub seed: u64,
    pub keep: u64,
    pub set: u64,
}

/// How far two elements may differ: `relative` times the smaller, plus `absolute`.
#[derive(Debug, Clone, Copy)]
pub struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

/// The words whose `j`th is a hash of `first + j`, times `factor`, plus `offset`.
#[derive(Debug, Clone, Copy)]
pub struct Words {
    pub first: u32,
    pub factor: u32,
    pub offset: u32,
    /// Unless this is zero, the hash loses this many bits, and the word is that whole number as a float.
    pub shift: u32,
}

/// The wrong elements that a check found, and the first of them.
#[derive(Debug, Clone, Copy)]
pub struct Wrong {
    pub count: u64,
    pub index: usize,
    pub word: u32,
}

/// Where a kernel's answer is added up, and where it then arrives on the host.
pub struct Answer {
    on_device: Span,
    on_host: Pinned,
}

#[derive(Clone, Copy)]
pub struct Kernels {
    blocks: u32,
    fill_operand: CUfunction,
    checksum: CUfunction,
    flip: CUfunction,
    compare_mirrored: CUfunction,
    fill_words: CUfunction,
    check_and_spoil_words: CUfunction,
    fill_pattern: CUfunction,
    check_and_replace_pattern: CUfunction,
    idle: CUfunction,
}

impl Format {
    fn element_bytes(self) -> usize {
        match self {
            Self::F64 => 8,
            Self::F32 | Self::I32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }
}

impl Noise {
    /// Works out on the host what `fill_operand` writes at this index.
    pub fn word(self, index: u64) -> u64 {
        let x = self.seed.wrapping_add(index.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (x ^ (x >> 31)) & self.keep | self.set
    }
}

impl Words {
    #[inline(always)]
    pub fn word(self, j: u32) -> u32 {
        let x = self.first.wrapping_add(j).wrapping_mul(0x9e37_79b1);
        let word = ((x ^ (x >> 15)) >> self.shift).wrapping_mul(self.factor).wrapping_add(self.offset);
        if self.shift == 0 { word } else { (word as f32).to_bits() }
    }

    fn parameters(self, span: &HeldSpan) -> [u64; 6] {
        let count = (span.bytes() / size_of::<u32>()) as u64;
        [span.address(), count, self.first.into(), self.factor.into(), self.offset.into(), self.shift.into()]
    }
}

/// Read an answer only after its stream has done the work that was queued for it.
impl Answer {
    pub fn new(context: Context) -> Result<Self> {
        let words = THREADS as usize;
        Ok(Self { on_device: context.allocate(words * size_of::<u64>())?, on_host: context.pin(words)? })
    }

    pub fn checksum(&self) -> u64 {
        self.on_host.words().fold(0, u64::wrapping_add)
    }

    pub fn wrong(&self) -> Option<Wrong> {
        let mut words = self.on_host.words();
        let (count, first) = (words.next()?, !words.next()?);
        (count > 0).then_some(Wrong { count, index: (first >> 32) as usize, word: first as u32 })
    }

    /// Clears the answer, lets `launch` add to its `THREADS` words, and copies them to the host.
    fn gather(&self, stream: Stream, launch: impl FnOnce(&HeldSpan) -> Result<()>) -> Result<()> {
        stream.set(self.on_device, 0)?;
        launch(&self.on_device.hold()?)?;
        stream.download(self.on_device, &self.on_host)
    }
}

impl Kernels {
    pub fn load(context: Context) -> Result<Self> {
        let module = context.load_module(&CString::new(PTX).map_err(Error::of_software)?)?;
        let function = |name| context.function(module, name);
        Ok(Self {
            blocks: context.device.sm_count()? * BLOCKS_PER_SM,
            fill_operand: function(c"fill_operand")?,
            checksum: function(c"checksum")?,
            flip: function(c"flip")?,
            compare_mirrored: function(c"compare_mirrored")?,
            fill_words: function(c"fill_words")?,
            check_and_spoil_words: function(c"check_and_spoil_words")?,
            fill_pattern: function(c"fill_pattern")?,
            check_and_replace_pattern: function(c"check_and_replace_pattern")?,
            idle: function(c"idle")?,
        })
    }

    pub fn fill_operand(&self, stream: Stream, span: Span, Noise { seed, keep, set }: Noise) -> Result<()> {
        let span = span.hold()?;
        let parameters = [span.address(), pairs(&span), seed, keep, set];
        // SAFETY: these are the kernel's five parameters, and it writes only the pairs of the held span.
        unsafe { stream.launch(self.fill_operand, self.blocks, THREADS, &parameters) }
    }

    pub fn checksum(&self, stream: Stream, span: Span, answer: &Answer) -> Result<()> {
        let span = span.hold()?;
        answer.gather(stream, |sums| {
            let parameters = [span.address(), pairs(&span), sums.address()];
            // SAFETY: these are the kernel's three parameters. It reads the pairs of the held span, and
            // adds to one word of `sums` for each of the `THREADS`.
            unsafe { stream.launch(self.checksum, self.blocks, THREADS, &parameters) }
        })
    }

    /// Flips the lowest bit of the span's `index`th 64-bit word.
    pub fn flip(&self, stream: Stream, span: Span, index: usize) -> Result<()> {
        let word = span.part(8 * index, 8).hold()?;
        // SAFETY: these are the kernel's two parameters, and it changes only the held word.
        unsafe { stream.launch(self.flip, 1, 1, &[word.address(), 1]) }
    }

    /// Counts the elements of a square matrix that differ from their place in the transposed `mirror`.
    pub fn compare_mirrored(
        &self,
        stream: Stream,
        [matrix, mirror]: [Span; 2],
        (side, format): (usize, Format),
        tolerance: Tolerance,
        answer: &Answer,
    ) -> Result<()> {
        let bytes = side.saturating_mul(side).saturating_mul(format.element_bytes());
        let (matrix, mirror) = (matrix.hold_first(bytes)?, mirror.hold_first(bytes)?);
        answer.gather(stream, |tally| {
            let parameters = [
                matrix.address(),
                mirror.address(),
                side as u64,
                format as u64,
                tolerance.relative.to_bits(),
                tolerance.absolute.to_bits(),
                tally.address(),
            ];
            // SAFETY: these are the kernel's seven parameters. It reads `side` × `side` elements of each
            // held matrix, which has that many, and changes the first two words of the tally.
            unsafe { stream.launch(self.compare_mirrored, self.blocks, THREADS, &parameters) }
        })
    }

    /// Keeps the stream busy for this many cycles of an SM.
    pub fn idle(&self, stream: Stream, cycles: u64) -> Result<()> {
        // SAFETY: this is the kernel's one parameter, and it touches no memory.
        unsafe { stream.launch(self.idle, 1, 1, &[cycles]) }
    }

    pub fn fill_words(&self, stream: Stream, span: Span, words: Words) -> Result<()> {
        let span = span.hold()?;
        // SAFETY: these are the kernel's six parameters, and it writes only the words of the held span.
        unsafe { stream.launch(self.fill_words, self.blocks, THREADS, &words.parameters(&span)) }
    }

    /// Counts the words that differ from `known`, which describes equal parts of the span in order. Every
    /// word is then left wrong.
    pub fn check_and_spoil_words(
        &self,
        stream: Stream,
        span: Span,
        known: &[Words],
        answer: &Answer,
    ) -> Result<()> {
        answer.gather(stream, |tally| {
            for (index, words) in known.iter().enumerate() {
                let part = span.share(index, known.len()).hold()?;
                let words_before = (index * (part.bytes() / size_of::<u32>())) as u64;
                let parameters = [&words.parameters(&part)[..], &[words_before, tally.address()]].concat();
                // SAFETY: these are the kernel's eight parameters. It touches only the words of the held
                // part, and the first two words of the tally.
                unsafe { stream.launch(self.check_and_spoil_words, self.blocks, THREADS, &parameters) }?;
            }
            Ok(())
        })
    }
}

fn pairs(span: &HeldSpan) -> u64 {
    assert!(span.bytes().is_multiple_of(PAIR_BYTES), "no byte is left out");
    (span.bytes() / PAIR_BYTES) as u64
}
