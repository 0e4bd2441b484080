//! JSON in an LZ4 frame, which `lz4 -d` reads too. A round of 10,000 nodes is 300 MB as text, so the text is
//! never held whole. The frame's checksum finds damage that SQLite does not.

use std::io::{BufReader, BufWriter, Read};
use std::panic::resume_unwind;
use std::thread;

use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use rusqlite::blob::ZeroBlob;
use rusqlite::{MAIN_DB, ToSql, Transaction, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::StoreError;

pub struct Packed(pub(super) Vec<u8>);

fn damaged(error: impl ToString) -> StoreError {
    StoreError::Damaged(error.to_string())
}

impl Packed {
    pub fn of(value: &impl Serialize) -> Result<Self, StoreError> {
        let frame = FrameInfo::new().block_size(BlockSize::Max256KB).content_checksum(true);
        let mut text = BufWriter::with_capacity(64 << 10, FrameEncoder::with_frame_info(frame, Vec::new()));
        serde_json::to_writer(&mut text, value)?;
        Ok(Self(text.into_inner().map_err(damaged)?.finish().map_err(damaged)?))
    }

    /// Packs two values on two threads, since the next round waits for their commit.
    pub(super) fn of_both(
        one: &(impl Serialize + Sync),
        other: &impl Serialize,
    ) -> Result<(Self, Self), StoreError> {
        thread::scope(|scope| {
            let (thread, other) =
                (thread::Builder::new().spawn_scoped(scope, || Self::of(one)), Self::of(other)?);
            let one = match thread {
                Ok(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
                // A login node may limit each user's threads.
                Err(_) => Self::of(one),
            };
            Ok((one?, other))
        })
    }

    /// Inserts a row whose last column holds these bytes. The row starts with zeros there, which are then overwritten,
    /// since SQLite would copy the bytes twice if they were one of the statement's values.
    pub(super) fn insert(
        &self,
        transaction: &Transaction,
        insert: &str,
        (table, column): (&str, &str),
        other_values: &[&dyn ToSql],
    ) -> Result<(), StoreError> {
        transaction.execute(insert, &[other_values, params![ZeroBlob(self.0.len() as u64)]].concat()[..])?;
        let mut blob =
            transaction.blob_open(MAIN_DB, table, column, transaction.last_insert_rowid(), false)?;
        blob.write_at(&self.0, 0)?;
        Ok(blob.close()?)
    }

    fn text(&self) -> impl Read + '_ {
        FrameDecoder::new(&self.0[..])
    }

    pub fn whole_text(&self) -> Result<String, StoreError> {
        // The decoder's own `read_to_string` refuses a character that lies across two blocks.
        let mut bytes = Vec::new();
        self.text().read_to_end(&mut bytes).map_err(damaged)?;
        String::from_utf8(bytes).map_err(damaged)
    }

    /// Passes the text on in parts of at most this size, for as long as `take` returns true.
    pub(crate) fn read_in_parts(
        &self,
        most_bytes: usize,
        take: impl Fn(&[u8]) -> bool,
    ) -> Result<(), StoreError> {
        let (mut text, mut part) = (self.text(), vec![0; most_bytes]);
        loop {
            let length = text.read(&mut part).map_err(damaged)?;
            if length == 0 || !take(&part[..length]) {
                return Ok(());
            }
        }
    }

    /// Does the same as [`Self::unpack`], faster, for a text that may be held whole.
    pub(super) fn unpack_small<T: DeserializeOwned>(&self) -> Result<T, StoreError> {
        Ok(serde_json::from_str(&self.whole_text()?)?)
    }

    pub fn unpack<T: DeserializeOwned>(&self) -> Result<T, StoreError> {
        Ok(serde_json::from_reader(BufReader::with_capacity(64 << 10, self.text()))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_of_many_blocks_comes_back_whole_wherever_they_part() {
        for start in ["", "a", "ab"] {
            let text = start.to_owned() + &"→".repeat(200_000);
            let packed = Packed::of(&text).unwrap();
            assert!(packed.whole_text().unwrap() == format!("\"{text}\""));
            assert!(packed.unpack::<String>().unwrap() == text);
        }
    }

    #[test]
    fn a_changed_digit_is_found_and_not_read_as_another_figure() {
        let mut packed = Packed::of(&[1234.5]).unwrap();
        assert_eq!(packed.unpack::<Vec<f64>>().unwrap(), [1234.5]);
        let place = packed.0.windows(4).position(|bytes| bytes == b"1234").unwrap();
        packed.0[place] = b'9';
        assert!(matches!(packed.unpack::<Vec<f64>>(), Err(StoreError::Damaged(_))));
    }
}
