//! NCCL's own log, which alone says what transport it chose.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;

use rustix::fs::{MemfdFlags, memfd_create};

const MOST_BYTES: u64 = 16 << 20;

pub(crate) struct Log {
    file: File,
    /// The user has set `NCCL_DEBUG` to see all of it.
    is_wanted: bool,
}

impl Log {
    pub(crate) fn new() -> io::Result<Self> {
        let is_wanted = std::env::var("NCCL_DEBUG")
            .is_ok_and(|level| ["INFO", "TRACE"].contains(&&*level.to_uppercase()));
        Ok(Self { file: memfd_create("nccl.log", MemfdFlags::CLOEXEC)?.into(), is_wanted })
    }

    pub(crate) fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.file.as_raw_fd())
    }

    /// Passes its warnings on to the rank's output, and returns the transports.
    pub(crate) fn finish(self) -> Vec<String> {
        let mut bytes = Vec::new();
        let _ = self.file.take(MOST_BYTES).read_to_end(&mut bytes);
        let text = String::from_utf8_lossy(&bytes);
        for line in text.lines() {
            if self.is_wanted || line.contains("NCCL WARN") {
                eprintln!("{line}");
            }
        }
        transports(&text)
    }
}

/// Reads the transports from lines such as `Channel 00/0 : 1[1] -> 8[0] [send] via NET/IB/3(2)/GDRDMA`.
fn transports(log: &str) -> Vec<String> {
    let routes =
        log.lines().filter(|line| line.contains("INFO Channel ")).filter_map(|line| line.split_once(" via "));
    let name = |(_, route): (&str, &str)| {
        let mut parts = route.trim().split('/');
        match parts.next().unwrap_or_default() {
            "NET" => {
                let direct = if route.contains("/GDRDMA") { "/GDRDMA" } else { "" };
                format!("NET/{}{direct}", parts.next().unwrap_or_default())
            }
            "P2P" if parts.next() == Some("MNNVL") => "P2P/MNNVL".into(),
            other => other.into(),
        }
    };
    routes.map(name).collect::<BTreeSet<_>>().into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_connection_is_named_once() {
        let log = "n:1:2 [0] NCCL INFO Channel 00/02 : 0 1 2 3
n:1:2 [0] NCCL INFO Using network IB
n:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM/read
n:1:2 [0] NCCL INFO Channel 01/0 : 0[0] -> 1[1] via P2P/direct pointer
n:1:2 [0] NCCL INFO Channel 00 : 0[0] -> 2[2] via SHM/direct/direct
n:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 8[0] [send] via NET/IB/3(2)/GDRDMA(PCI)
n:1:2 [0] NCCL INFO Channel 00/0 : 9[0] -> 0[0] [receive] via NET/AWS Libfabric/0";
        assert_eq!(transports(log), ["NET/AWS Libfabric", "NET/IB/GDRDMA", "P2P", "SHM"]);
    }

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(
            &[
                "n1:7:7 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] [send] via NET/IB/0/GDRDMA\nChannel 01 : 1[1] -> 0[0] via P2P/CUMEM",
            ],
            2000,
            |text| drop(transports(text)),
        );
    }
}
