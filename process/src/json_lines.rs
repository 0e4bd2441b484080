//! Our own children report to their parent in one JSON value a line, on standard output.
//!
//! A vendor's library may print there too. So each message starts on a fresh line, and the parent skips
//! every line that is not a message.

use std::io::{self, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader, Split};
use tokio::process::{Child, ChildStdout};

/// Sends a message from a child to its parent.
pub fn print_json_line(message: &impl Serialize) -> io::Result<()> {
    let line = format!("\n{}\n", serde_json::to_string(message)?);
    io::stdout().lock().write_all(line.as_bytes())
}

/// A parent reads its child's messages from this.
pub struct JsonLines<R = ChildStdout>(Split<BufReader<R>>);

impl JsonLines {
    /// Takes the child's standard output, which has to be piped.
    pub fn of(child: &mut Child) -> io::Result<Self> {
        Ok(Self::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?))
    }
}

impl<R: AsyncRead + Unpin> JsonLines<R> {
    pub fn new(output: R) -> Self {
        Self(BufReader::new(output).split(b'\n'))
    }

    /// Returns `None` at the end of the output. No message is lost if `select!` drops this future.
    pub async fn next_message<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        while let Some(line) = self.0.next_segment().await? {
            if let Ok(message) = serde_json::from_slice(&line) {
                return Ok(Some(message));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn whatever_a_library_prints_between_the_messages_is_skipped() {
        let mut lines = JsonLines::new(&b"NVML: caf\xe9\n[1]\n\n{}\nno line end\n[2]\n[3"[..]);
        for expected in [Some([1]), Some([2]), None] {
            assert_eq!(lines.next_message::<[u8; 1]>().await.unwrap(), expected);
        }
    }
}
