//! Xid errors, from NVML's events and from the kernel's log. The worst of them, 79, 119 and 120, may
//! reach only the log, since the GPU that would raise the event is gone.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::time::Duration;

use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{EventSet, Nvml};

use super::device::find;

/// NVML's number for an Xid that it has none for.
const UNKNOWN: u32 = 999;
const WAIT_MS: u32 = 60_000;
const AFTER_AN_ERROR: Duration = Duration::from_millis(100);

/// One GPU's events. A set of several would be lost whole when one of them refused.
pub struct Events<'a>(EventSet<'a>);

impl<'a> Events<'a> {
    pub fn register(nvml: &'a Nvml, gpu: &str) -> Result<Self, NvmlError> {
        let registered =
            find(nvml, gpu)?.register_events(EventTypes::CRITICAL_XID_ERROR, nvml.create_event_set()?);
        registered.map(Self).map_err(|failure| failure.error)
    }

    pub fn wait(&self) -> u32 {
        loop {
            match self.0.wait(WAIT_MS).map(|event| event.event_data) {
                Ok(Some(XidError::Value(xid))) => return xid.try_into().unwrap_or(UNKNOWN),
                Ok(Some(XidError::Unknown)) => return UNKNOWN,
                Ok(None) | Err(NvmlError::Timeout) => {}
                Err(_) => std::thread::sleep(AFTER_AN_ERROR),
            }
        }
    }
}

/// The kernel's log from the moment that it is opened. Most systems let only root read it.
pub struct KernelLog(File);

impl KernelLog {
    pub fn open() -> Option<Self> {
        let mut file = File::open("/dev/kmsg").ok()?;
        file.seek(SeekFrom::End(0)).ok()?;
        Some(Self(file))
    }

    /// Waits for an Xid of one of the GPUs with these bus ids, and returns that GPU's position and the Xid.
    pub fn wait(&mut self, bus_ids: &[&str]) -> Option<(usize, u32)> {
        let mut record = [0; 8192];
        loop {
            match self.0.read(&mut record) {
                Ok(length @ 1..) => match parse(&String::from_utf8_lossy(&record[..length]), bus_ids) {
                    Some(found) => return Some(found),
                    None => continue,
                },
                // A broken pipe means that records were overwritten before we read them.
                Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::Interrupted) => {}
                Ok(0) | Err(_) => return None,
            }
        }
    }
}

/// A record is `PRIORITY,SEQUENCE,TIME,FLAGS;TEXT`. A priority over 7 is of a user's process.
fn parse(record: &str, bus_ids: &[&str]) -> Option<(usize, u32)> {
    let (header, text) = record.split_once(';')?;
    header.split(',').next()?.parse::<u32>().ok().filter(|&priority| priority < 8)?;
    let (place, rest) = text.strip_prefix("NVRM: Xid (")?.split_once("): ")?;
    let slot = place.trim_start_matches("PCI:").split([' ', '.']).next()?;
    let gpu = bus_ids
        .iter()
        .position(|id| id.split('.').next().is_some_and(|own| own.eq_ignore_ascii_case(slot)))?;
    Some((gpu, rest.split(',').next()?.trim().parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kernels_own_word_on_one_of_our_gpus_counts() {
        let read = |record| parse(record, &["0000:1b:00.0", "0000:3b:00.0"]);
        assert_eq!(read("4,9,17,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=1, gone\n"), Some((1, 79)));
        assert_eq!(read("3,9,17,-;NVRM: Xid (PCI:0000:1B:00 GPU-I:05): 119, pid=1\n"), Some((0, 119)));
        assert_eq!(read("4,9,17,-;NVRM: Xid (PCI:0000:5b:00): 79, pid=1\n"), None);
        assert_eq!(read("12,9,17,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=1\n"), None);
    }

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(
            &["4,812,99,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=1, GPU has fallen off the bus."],
            2000,
            |text| _ = parse(text, &["0000:3b:00.0"]),
        );
    }
}
