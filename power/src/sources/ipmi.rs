//! A BMC through `ipmitool`, in band or over the LAN: DCMI, or else a sensor.

use std::fs::{self, File};
use std::time::Duration;

use fleetramp_formats::ipmi;
use fleetramp_formats::text::figure;
use fleetramp_model::text::last_words;
use fleetramp_process::{RunError, command, die_with_this_thread, run_within_blocking};
use tempfile::NamedTempFile;

use crate::meter::{Meter, Offer, Opened, Value};
use crate::request::Request;

const DEVICES: [&str; 3] = ["/dev/ipmi0", "/dev/ipmi/0", "/dev/ipmidev/0"];
/// Left to choose, ipmitool first asks the BMC, which takes some of them 10 s on every call.
const CIPHER_SUITES: [&str; 2] = ["17", "3"];
const DCMI: [&str; 3] = ["dcmi", "power", "reading"];
const READ_WITHIN: Duration = Duration::from_secs(8);
const LIST_WITHIN: Duration = Duration::from_secs(20);

#[derive(Default)]
struct Ipmi {
    options: Vec<String>,
    password: Option<String>,
    /// `None` stands for DCMI.
    sensors: Vec<Option<String>>,
    /// This is a copy of the sensor records, or each read would fetch them all again.
    records: Option<NamedTempFile>,
}

pub(super) fn open(request: &Request) -> Opened {
    let mut bmc = match request.bmc() {
        Some(address) if address.contains("://") => return Err("--bmc is for Redfish".into()),
        Some(address) => over_the_lan(&address, request.login()?)?,
        None => match DEVICES.iter().find(|path| fs::exists(path).unwrap_or(false)) {
            Some(path) => File::options()
                .read(true)
                .write(true)
                .open(path)
                .map(|_| Ipmi::default())
                .map_err(|error| format!("{path}: {error}"))?,
            None => return Err(format!("no {} or --bmc", DEVICES[0])),
        },
    };
    let has_dcmi = bmc.call(&DCMI, READ_WITHIN).is_ok_and(|text| ipmi::dcmi(&text).is_some());
    let mut offers = Vec::new();
    if has_dcmi {
        offers.push(Offer::gauge("DCMI".into(), true));
        bmc.sensors.push(None);
    }
    if !has_dcmi || !request.settings.sensors.is_empty() {
        let listing = bmc.list().or_else(|why| if has_dcmi { Ok(String::new()) } else { Err(why) })?;
        let rows = ipmi::watt_rows(&listing);
        let whole =
            ipmi::whole_node(rows.iter().map(|&(name, watts)| if watts > Some(0.0) { name } else { "" }));
        for (place, (name, _)) in rows.into_iter().enumerate() {
            // A name that we do not know is the whole node's when the user gives it alone and in full.
            let is_named =
                matches!(&request.settings.sensors[..], [only] if only.strip_prefix("ipmi/") == Some(name));
            let offer =
                Offer::gauge(name.into(), whole == Some(place) || (is_named && whole.is_none() && !has_dcmi));
            offers.push(offer);
            bmc.sensors.push(Some(name.into()));
        }
    }
    if offers.is_empty() {
        Err("the BMC has neither DCMI nor a sensor in watts".into())
    } else {
        Ok((Box::new(bmc), offers))
    }
}

fn over_the_lan(address: &str, (user, password): (String, String)) -> Result<Ipmi, String> {
    let (host, port) =
        address.split_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).unwrap_or((address, "623"));
    let mut why = String::new();
    for suite in CIPHER_SUITES {
        // Reading needs no more than the least privilege.
        let options = [
            "-I", "lanplus", "-H", host, "-p", port, "-U", &user, "-E", "-L", "USER", "-C", suite, "-N", "1",
            "-R", "3",
        ];
        let bmc = Ipmi {
            options: options.map(String::from).into(),
            password: Some(password.clone()),
            ..Ipmi::default()
        };
        match bmc.call(&["mc", "info"], READ_WITHIN) {
            Ok(_) => return Ok(bmc),
            Err(error) => why = format!("{address}: {error}"),
        }
    }
    Err(why)
}

impl Ipmi {
    fn call(&self, words: &[&str], limit: Duration) -> Result<String, String> {
        let mut command = command("ipmitool");
        // ipmitool reads both variables, and only ours may count.
        command.args(&self.options).args(words).env_remove("IPMITOOL_PASSWORD");
        if let Some(password) = &self.password {
            command.env("IPMI_PASSWORD", password);
        }
        die_with_this_thread(&mut command);
        let output = run_within_blocking(command, limit).map_err(|error| match error {
            RunError::TimedOut(_) => "it did not answer in time".to_owned(),
            RunError::Io(cause) => format!("cannot run ipmitool: {cause}"),
        })?;
        match output.status.code() {
            Some(0) => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            Some(_) => Err(last_words(&String::from_utf8_lossy(&output.stderr))),
            None => Err(format!("ipmitool ended with {}", output.status)),
        }
    }

    fn list(&mut self) -> Result<String, String> {
        let file = NamedTempFile::with_prefix("fleetramp-sdr-").map_err(|error| error.to_string())?;
        let path = file.path().to_string_lossy().into_owned();
        self.call(&["sdr", "dump", &path], LIST_WITHIN)?;
        // By its descriptor, so that nothing is left behind when this process is killed.
        self.options.extend([
            "-S".into(),
            format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(&file)),
        ]);
        let _ = fs::remove_file(&path);
        self.records = Some(file);
        self.call(&["sensor", "list"], LIST_WITHIN)
    }
}

impl Meter for Ipmi {
    fn read(&mut self, places: &[usize]) -> Vec<Option<Value>> {
        let watts = |sensor: &Option<String>| match sensor {
            None => ipmi::dcmi(&self.call(&DCMI, READ_WITHIN).ok()?),
            Some(name) => figure(
                self.call(&["sensor", "reading", "--", name], READ_WITHIN).ok()?.rsplit('|').next()?.trim(),
            ),
        };
        places
            .iter()
            .map(|&place| watts(&self.sensors[place]).filter(|&watts| watts > 0.0).map(Value::Watts))
            .collect()
    }
}
