//! The sources. A new one is a file here and a line in [`ALL`].

mod cray;
mod hdeem;
mod hwmon;
mod ipmi;
mod nvml;
mod rapl;
mod redfish;
mod sysfs;

use fleetramp_model::power::Source;

use crate::meter::Opened;
use crate::request::Request;

/// A pace has the milliseconds between reads, and the most that one may take.
type Pace = (u64, u64);
type Entry = (Source, fn(&Request) -> Opened, Pace);

pub(crate) const ALL: [Entry; 7] = [
    (Source::Hdeem, hdeem::open, (100, 10)),
    (Source::Cray, cray::open, (100, 50)),
    (Source::Ipmi, ipmi::open, (1000, 5000)),
    (Source::Redfish, redfish::open, (1000, 5000)),
    // The firmware asks the BMC.
    (Source::Hwmon, hwmon::open, (1000, 2000)),
    (Source::Rapl, rapl::open, (100, 50)),
    (Source::Nvml, nvml::open, (200, 500)),
];
