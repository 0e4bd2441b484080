//! The Xids of GPUs and the SXids of NVSwitches, in the kernel's log. Most systems let only root read it.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use rustix::fs::{OFlags, SeekFrom};

/// The kernel refuses a read that is too short for its next record, and none is longer than this.
const LONGEST_RECORD: usize = 8192;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    /// This is the GPU's position among the bus ids that were asked for. An NVSwitch's error has none.
    pub gpu: Option<usize>,
    pub number: u32,
    pub is_called_fatal: bool,
    pub since_boot: Duration,
}

pub struct KernelLog(BufReader<File>);

impl KernelLog {
    /// Opens the log at its end, to wait for what comes next.
    pub fn open() -> Option<Self> {
        Self::open_at(SeekFrom::End(0), OFlags::empty())
    }

    /// Opens what the log still has since it was last cleared, as by `dmesg -C`. It never waits for more.
    pub fn open_history() -> Option<Self> {
        Self::open_at(SeekFrom::Data(0), OFlags::NONBLOCK)
    }

    fn open_at(start: SeekFrom, flags: OFlags) -> Option<Self> {
        let file = File::options().read(true).custom_flags(flags.bits() as i32).open("/dev/kmsg").ok()?;
        rustix::fs::seek(&file, start).ok()?;
        Some(Self(BufReader::with_capacity(LONGEST_RECORD, file)))
    }

    /// Returns the next error of an NVSwitch, or of one of the GPUs with these bus ids.
    pub fn next_error(&mut self, bus_ids: &[&str]) -> Option<Entry> {
        loop {
            let mut record = Vec::new();
            match self.0.read_until(b'\n', &mut record) {
                Ok(1..) => {
                    if let Some(entry) = parse(&String::from_utf8_lossy(&record), bus_ids) {
                        return Some(entry);
                    }
                }
                // A broken pipe means that records were overwritten before we read them.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                Ok(0) | Err(_) => return None,
            }
        }
    }

    #[deprecated(note = "use `next_error`")]
    pub fn wait(&mut self, bus_ids: &[&str]) -> Option<(usize, u32)> {
        std::iter::from_fn(|| self.next_error(bus_ids)).find_map(|entry| Some((entry.gpu?, entry.number)))
    }
}

/// A record is `PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;TEXT`. A priority over 7 is of a user's process.
fn parse(record: &str, bus_ids: &[&str]) -> Option<Entry> {
    let (header, text) = record.split_once(';')?;
    let mut header = header.split(',');
    header.next()?.parse::<u32>().ok().filter(|&priority| priority < 8)?;
    let since_boot = Duration::from_micros(header.nth(1)?.parse().ok()?);
    let (source, rest) = text.split_once("): ")?;
    let mut parts = rest.split(',').map(str::trim);
    let number = parts.next()?.parse().ok()?;

    if let Some(place) = source.strip_prefix("NVRM: Xid (") {
        let slot = place.trim_start_matches("PCI:").split([' ', '.']).next()?;
        let is_slot = |id: &&str| id.split('.').next().is_some_and(|own| own.eq_ignore_ascii_case(slot));
        // The line may name a process first, and that name is its user's choice.
        let is_called_fatal = parts.any(|part| !part.starts_with("name=") && is_fatal_nvlink_error(part));
        Some(Entry { gpu: Some(bus_ids.iter().position(is_slot)?), number, is_called_fatal, since_boot })
    } else if source.starts_with("nvidia-nvswitch") && source.contains(": SXid (") {
        // The other lines of an SXid have its data, and do not say how bad it is.
        let is_called_fatal = match parts.next()? {
            "Fatal" => true,
            "Non-fatal" => false,
            _ => return None,
        };
        Some(Entry { gpu: None, number, is_called_fatal, since_boot })
    } else {
        None
    }
}

/// Blackwell's NVLink errors read `UNIT Fatal XC0 i0 Link 03 (…)`, or the same with `Nonfatal`.
fn is_fatal_nvlink_error(part: &str) -> bool {
    let words: Vec<_> = part.split_whitespace().collect();
    matches!(words[..], [_, "Fatal", _, _, "Link", ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(record: &str) -> Option<(Option<usize>, u32, bool)> {
        parse(record, &["0000:1b:00.0", "0000:3b:00.0"])
            .map(|entry| (entry.gpu, entry.number, entry.is_called_fatal))
    }

    #[test]
    fn only_the_kernels_own_word_on_one_of_our_gpus_counts() {
        assert_eq!(
            read("4,9,17,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=1, gone\n"),
            Some((Some(1), 79, false))
        );
        assert_eq!(
            read("3,9,17,-;NVRM: Xid (PCI:0000:1B:00 GPU-I:05): 119, pid=1\n"),
            Some((Some(0), 119, false))
        );
        assert_eq!(read("4,9,17,-;NVRM: Xid (PCI:0000:5b:00): 79, pid=1\n"), None);
        assert_eq!(read("12,9,17,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=1\n"), None);
    }

    #[test]
    fn an_error_of_nvlink_is_fatal_only_if_the_driver_says_so() {
        let xid =
            |rest: &str| read(&format!("4,9,17,-;NVRM: Xid (PCI:0000:1b:00): 145, {rest}\n")).unwrap().2;
        assert!(xid("RLW_REMAP Fatal XC0 i0 Link 07 (0x4 0x40)"));
        assert!(xid("pid=7, name=python3, RLW_REMAP  Fatal   XC1 i0 Link 07 (0x4 0x40)"));
        assert!(!xid("pid=7, name=a Fatal b, RLW_REMAP Nonfatal XC0 i0 Link 07 (0x4 0x1)"));

        let sxid =
            |rest: &str| read(&format!("3,9,17,-;nvidia-nvswitch2: SXid (PCI:0000:c1:00.0): {rest}\n"));
        assert_eq!(sxid("20034, Fatal, Link 5 LTSSM Fault Up"), Some((None, 20034, true)));
        assert_eq!(sxid("12028, Non-fatal, Link 5 egress error"), Some((None, 12028, false)));
        assert_eq!(sxid("20034, Severity 1 Engine instance 5 Sub-engine instance 00"), None);
    }

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(
            &[
                "4,812,99,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=1, GPU has fallen off the bus.",
                "3,9,17,-;nvidia-nvswitch2: SXid (PCI:0000:c1:00.0): 20034, Fatal, Link 5 LTSSM Fault Up",
            ],
            2000,
            |text| _ = read(text),
        );
    }
}
