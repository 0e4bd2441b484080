//! Bull's HDEEM through libhdeem 2.2.2, which counts joules and samples for a blade and its regulators.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::null;

use fleetramp_gpu::library_path::LibraryPath;
use fleetramp_model::power::{Scope, Source};
use libloading::Library;

use crate::meter::{Meter, Offer, Opened, Value};
use crate::request::Request;

const VERSION: &CStr = c"2.2.2";
const VERSION_MISMATCH: c_int = 0x185;
const MOST_SENSORS: c_int = 64;

/// This is `hdeem_bmc_data_t`.
#[repr(C)]
struct Bmc {
    /// These are the host, the user and the password. Without a host, the BMC is read in band.
    login: [*const c_char; 3],
    has_gpio: c_int,
    has_pcie: c_int,
    context: *const c_void,
    /// The first count is of the regulators and the second of the blade. The names have the same order.
    counts: [c_int; 2],
    names: [*const *const c_char; 2],
    version: c_int,
    blade_hz: c_int,
    regulator_hz: c_int,
    skews: [i64; 4],
}

/// This is `hdeem_stats_reading_t`.
#[repr(C)]
struct Stats {
    extremes: [*const f32; 4],
    /// The regulators' values come first, and the blade's second.
    joules: [*const f64; 2],
    averages: [*const f32; 2],
    blade_samples: u64,
    regulator_samples: u64,
    instants: [*const f32; 2],
    read_times: [i64; 4],
}

const _: () = assert!(size_of::<usize>() != 8 || (size_of::<Bmc>() == 112 && size_of::<Stats>() == 128));

struct Hdeem {
    bmc: Box<Bmc>,
    totals: unsafe extern "C" fn(*mut Bmc, *mut Stats) -> c_int,
    free: unsafe extern "C" fn(*mut Stats),
    close: unsafe extern "C" fn(*mut Bmc),
    /// Each offer has a group, which is 0 for a regulator or 1 for the blade, and an index in that group.
    places: Vec<(usize, usize)>,
    _login: Vec<CString>,
    _library: Library,
}

pub(super) fn open(request: &Request) -> Opened {
    // SAFETY: the library's initialisers make no demand of the caller.
    let load = |path: &Path| unsafe { Library::new(path) }.map_err(|error| error.to_string());
    let found = LibraryPath::for_driver(&request.library_path)
        .find(&["libhdeem.so", "libhdeem.so.2", "libhdeem.so.1", "libhdeem.so.0"], load);
    let (_, library) = found
        .map_err(|missing| if missing.is_absent() { "no libhdeem".into() } else { missing.to_string() })?;
    let login = match request.bmc() {
        Some(host) if request.names(Source::Hdeem) => {
            request.login().map(|(user, password)| vec![host, user, password])?
        }
        _ => Vec::new(),
    };
    let login = login
        .into_iter()
        .map(CString::new)
        .collect::<Result<Vec<_>, _>>()
        .map_err(|_| "the login has a NUL")?;
    let lacking = |error: libloading::Error| error.to_string();
    // SAFETY: the signatures are those of the header. The functions are used only while the library is
    // held, and zero is a value for every field of the structure.
    let (init, mut hdeem) = unsafe {
        let init: unsafe extern "C" fn(*mut Bmc, *const c_char) -> c_int =
            *library.get("__hdeem_init").map_err(lacking)?;
        let hdeem = Hdeem {
            bmc: Box::new(std::mem::zeroed()),
            totals: *library.get("hdeem_get_stats_total").map_err(lacking)?,
            free: *library.get("hdeem_stats_free").map_err(lacking)?,
            close: *library.get("hdeem_close").map_err(lacking)?,
            places: Vec::new(),
            _login: login,
            _library: library,
        };
        (init, hdeem)
    };
    hdeem.bmc.login = [0, 1, 2].map(|place| hdeem._login.get(place).map_or(null(), |text| text.as_ptr()));
    // SAFETY: the structure and its strings last until it is closed, which the library wants after a failure too.
    match unsafe { init(&mut *hdeem.bmc, VERSION.as_ptr()) } {
        0 => {}
        VERSION_MISMATCH => return Err(format!("libhdeem is not version {}", VERSION.to_string_lossy())),
        code => return Err(format!("libhdeem could not connect (error {code:#x})")),
    }
    let mut offers = Vec::new();
    for group in [1, 0].into_iter().filter(|&group| !hdeem.bmc.names[group].is_null()) {
        for place in 0..hdeem.bmc.counts[group].clamp(0, MOST_SENSORS) as usize {
            // SAFETY: after a good start the library has that many terminated names.
            let name =
                unsafe { CStr::from_ptr(*hdeem.bmc.names[group].add(place)) }.to_string_lossy().into_owned();
            let scope = match (group, name.get(..3)) {
                (1, _) if place == 0 => Scope::Node,
                (_, Some("CPU")) => Scope::Cpu,
                (_, Some("DDR")) => Scope::Memory,
                _ => Scope::Part,
            };
            offers.push(Offer::counter(name, scope));
            hdeem.places.push((group, place));
        }
    }
    Ok((Box::new(hdeem), offers))
}

impl Meter for Hdeem {
    fn read(&mut self, places: &[usize]) -> Vec<Option<Value>> {
        // SAFETY: zero is a value for every field, and the library fills it in for the open connection.
        let (mut stats, code) = unsafe {
            let mut stats: Stats = std::mem::zeroed();
            let code = (self.totals)(&mut *self.bmc, &mut stats);
            (stats, code)
        };
        let clocks =
            [(stats.regulator_samples, self.bmc.regulator_hz), (stats.blade_samples, self.bmc.blade_hz)];
        let value = |&place: &usize| {
            let (group, place) =
                Some(self.places[place]).filter(|&(group, _)| code == 0 && !stats.joules[group].is_null())?;
            let (samples, hz) = clocks[group];
            // SAFETY: after a good read there is a figure for each sensor of the group.
            let joules = unsafe { *stats.joules[group].add(place) };
            Some(Value::Counter {
                joules,
                wraps_at: None,
                clock_s: (hz > 0).then(|| samples as f64 / f64::from(hz)),
            })
        };
        let values = places.iter().map(value).collect();
        // SAFETY: it frees what the call allocated, which it may have done before an error too.
        unsafe { (self.free)(&mut stats) };
        values
    }
}

impl Drop for Hdeem {
    fn drop(&mut self) {
        // SAFETY: it is closed once, and the library is unloaded only after this.
        unsafe { (self.close)(&mut *self.bmc) };
    }
}
