//! Checks on one node take turns on each device, so that none spoils another's figures.
//!
//! A lock is a name in the abstract socket namespace. Unlike a locked file it needs no folder that every
//! user may write to, and it is gone with its process.

use std::io::{self, ErrorKind};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(20);

#[derive(Debug, Default)]
pub(super) struct DeviceLock {
    _held: Vec<UnixDatagram>,
    pub has_waited: bool,
}

impl DeviceLock {
    /// Waits for all the devices, in one order so that two checks cannot wait for each other.
    pub(super) async fn take(mut devices: Vec<String>, on_waiting: impl Fn()) -> io::Result<Self> {
        devices.sort();
        let (mut held, mut has_waited) = (Vec::new(), false);
        for device in devices {
            let address = SocketAddr::from_abstract_name(format!("fleetramp-check/{device}"))?;
            held.push(loop {
                match UnixDatagram::bind_addr(&address) {
                    Err(error) if error.kind() == ErrorKind::AddrInUse => {
                        if !std::mem::replace(&mut has_waited, true) {
                            on_waiting();
                        }
                        tokio::time::sleep(POLL).await;
                    }
                    bound => break bound?,
                }
            });
        }
        Ok(Self { _held: held, has_waited })
    }
}
