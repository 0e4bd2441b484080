//! Text files as editors and other systems save them.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use anstream::adapter::strip_str;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::LineError;

/// The rest of a longer line is dropped.
const MOST_LINE_BYTES: usize = 8 << 10;
/// Joining files with `cat` leaves byte-order marks in the middle, and web pages leave zero-width spaces.
const INVISIBLE: [char; 2] = ['\u{feff}', '\u{200b}'];

/// Reads a stream as UTF-8. The stream may be UTF-8, or UTF-16 with a byte-order mark.
pub(crate) fn decoder(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

/// Returns a file's text with `\n` line ends. The file may be UTF-8, or UTF-16 with a byte-order mark.
/// Bytes of a legacy code page, which occur in comments, become U+FFFD.
pub fn decode(bytes: &[u8]) -> Result<String, LineError> {
    decode_borrowed(bytes).map(Cow::into_owned)
}

/// Does the same, and makes no copy of a clean file. A result can be over a gigabyte.
pub fn decode_borrowed(bytes: &[u8]) -> Result<Cow<'_, str>, LineError> {
    let (mut text, ..) = encoding_rs::UTF_8.decode(bytes);
    // DOS ends a file with Ctrl-Z.
    if text.ends_with('\x1a') || text.contains('\r') || INVISIBLE.iter().any(|&own| text.contains(own)) {
        let visible = text.trim_end_matches('\x1a').replace(INVISIBLE, "");
        text = visible.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n").into();
    }
    match text.find('\0') {
        Some(at) => Err(LineError {
            line: text[..at].matches('\n').count() + 1,
            problem: "this is binary data, and a text file was expected; save it as UTF-8".into(),
        }),
        None => Ok(text),
    }
}

/// Yields each line's number and its text before any `#`, where that is not blank.
pub(crate) fn content_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim_end());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}

/// Blanks the lines that come along when output is pasted: a shell's prompt with its command, and the fences of
/// Markdown. The other lines keep their numbers.
pub(crate) fn without_pasted_lines(text: &str) -> String {
    let is_pasted = |line: &str| {
        // A prompt is `$`, or it is as in `[me@head ~]$` and `root@head:~#`.
        let prompt = line.find("$ ").into_iter().chain(line.find("# ")).min().map(|end| &line[..=end]);
        line.starts_with("```")
            || prompt.is_some_and(|own| {
                own == "$" || (own.contains('@') && own.contains([':', ']']) && !own.contains(['"', '=']))
            })
    };
    text.split_inclusive('\n').map(|line| if is_pasted(line.trim_start()) { "\n" } else { line }).collect()
}

/// Returns a program's output as a terminal shows it: without escape sequences or other invisible
/// characters, and with plain spaces.
pub fn as_shown(text: &str) -> String {
    // Each line is stripped on its own, so that a sequence that was cut off cannot swallow the rest.
    let visible: String = text.split_inclusive('\n').flat_map(strip_line).collect();
    visible.replace(INVISIBLE, "").replace('\u{a0}', " ")
}

fn strip_line(line: &str) -> impl Iterator<Item = &str> {
    let (text, end) = line.split_at(line.trim_end_matches('\n').len());
    strip_str(text).chain([end])
}

/// Passes on each line as a terminal shows it. That also drops the zeros that a file system leaves in a log
/// which several nodes wrote to.
pub(crate) fn each_line(mut input: impl BufRead, mut on_line: impl FnMut(&str)) -> io::Result<()> {
    let mut line = Vec::new();
    loop {
        let chunk = input.fill_buf()?;
        let (end, is_last) = (memchr::memchr2(b'\n', b'\r', chunk), chunk.is_empty());
        let own = &chunk[..end.unwrap_or(chunk.len())];
        let own = if own.first() == Some(&0) {
            &own[own.iter().take_while(|&&byte| byte == 0).count()..]
        } else {
            own
        };
        line.extend_from_slice(&own[..own.len().min(MOST_LINE_BYTES - line.len())]);
        let taken = end.map_or(chunk.len(), |end| end + 1);
        input.consume(taken);
        if end.is_some() || is_last {
            let text = String::from_utf8_lossy(&line);
            if line.is_ascii() && memchr::memchr3(0, 0x1a, 0x1b, &line).is_none() {
                on_line(&text);
            } else {
                on_line(&as_shown(&text));
            }
            line.clear();
        }
        if is_last {
            return Ok(());
        }
    }
}

/// Parses a measured figure, which is never negative, infinite or NaN.
pub fn figure(word: &str) -> Option<f64> {
    word.parse().ok().filter(|figure| (0.0..1e100).contains(figure))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_encodings_read_like_a_clean_file() {
        let utf16: Vec<u8> = "\u{feff}a\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big_endian: Vec<u8> = "\u{feff}a\r\nb".encode_utf16().flat_map(u16::to_be_bytes).collect();
        let joined = "\u{feff}a\r\n\u{feff}b\x1a".as_bytes();
        for bytes in [&utf16, &big_endian, joined, b"\xef\xbb\xbfa\r\nb", b"a\rb"] {
            assert_eq!(decode(bytes).unwrap(), "a\nb");
        }
    }

    #[test]
    fn a_clean_file_is_not_copied() {
        assert!(matches!(decode_borrowed("a → b\n".as_bytes()), Ok(Cow::Borrowed("a → b\n"))));
    }

    #[test]
    fn prompts_and_fences_are_blanked_and_comments_stay() {
        let kept = "n1 # ask me@head: it is old\n# root@head:~# x\n";
        let pasted = format!("```sh\n$ sinfo\n[me@head ~]$ sinfo\nroot@head:~# sinfo\n{kept}```");
        assert_eq!(without_pasted_lines(&pasted), format!("\n\n\n\n{kept}\n"));
    }

    #[test]
    fn colours_are_dropped() {
        assert_eq!(as_shown("\x1b[1;32m8\x1b[0m\u{a0}2.5"), "8 2.5");
    }

    #[test]
    fn other_escape_sequences_are_dropped_and_one_that_is_cut_off_ends_with_its_line() {
        assert_eq!(as_shown("\x1b]0;title\x07\x1b(B8\t2.5\x1b]0;cut\n16\0\t5.0\n"), "8\t2.5\n16\t5.0\n");
    }

    #[test]
    fn utf16_without_its_mark_is_refused_with_the_remedy() {
        assert!(decode(b"a\0b\0").unwrap_err().problem.ends_with("save it as UTF-8"));
    }

    #[test]
    fn binary_files_are_refused() {
        assert_eq!(decode(b"\x7fELF\n\x02\0\0").unwrap_err().line, 2);
    }
}
