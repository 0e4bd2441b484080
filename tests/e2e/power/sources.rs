//! `fleetramp power`, with one known curve behind every source.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;

use fleetramp_kernels::clock::now;
use fleetramp_model::power::{Energy, Scope};
use serde_json::json;

use super::{Repeating, in_memory, set};
use crate::harness::Scratch;

fn seconds() -> f64 {
    now().0 as f64 / 1e9
}

fn watts(t: f64) -> f64 {
    300.0 + 100.0 * t.sin()
}

fn joules(from: f64, to: f64) -> f64 {
    300.0 * (to - from) + 100.0 * (from.cos() - to.cos())
}

/// RAPL wraps every second, and Cray's counter is reset after three.
fn sysfs(scratch: &Scratch) -> Repeating {
    let (root, began) = (in_memory(scratch), seconds());
    for (file, text) in [
        ("class/powercap/intel-rapl:0/name", "package-0"),
        ("class/powercap/intel-rapl:0/max_energy_range_uj", "300000000"),
        ("class/powercap/intel-rapl:0:0/name", "core"),
        ("class/powercap/intel-rapl:0:0/energy_uj", "5"),
        ("class/hwmon/hwmon3/name", "power_meter"),
    ] {
        set(&root.path().join(file), text);
    }
    Repeating::every(Duration::from_millis(2), move || {
        let t = seconds();
        set(
            &root.path().join("class/powercap/intel-rapl:0/energy_uj"),
            (joules(began, t) * 1e6) as u64 % 300_000_000,
        );
        set(&root.path().join("class/hwmon/hwmon3/device/power1_average"), (watts(t) * 1e6) as u64);
        set(
            &root.path().join("cray/pm_counters/energy"),
            format!("{:.0} J 17 us", joules(if t < began + 3.0 { began - 99.0 } else { began + 3.0 }, t)),
        );
    })
}

/// Its ids are none that could be guessed, and its first chassis is a GPU baseboard. Its 40th reading is late and wrong.
fn redfish() -> (Repeating, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let (address, mut reads) = (format!("http://{}", listener.local_addr().unwrap()), 0);
    let serve = move || {
        let Ok((mut stream, _)) = listener.accept() else { return };
        let head: Vec<_> = BufReader::new(&stream)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let to = |path: &str| json!({"@odata.id": path});
        let body = match head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default() {
            "/redfish/v1/" => json!({"Chassis": to("/c"), "Systems": to("/s")}),
            "/c" => json!({"Members": [to("/c/HGX_0"), to("/c/tray"), to("/c/sled7")]}),
            "/s" => json!({"Members": [to("/s/HGX_0"), to("/s/host")]}),
            "/s/host" => json!({"Links": {"Chassis": [to("/c/sled7")]}}),
            "/c/HGX_0" | "/c/tray" => json!({"EnvironmentMetrics": to("/other")}),
            "/c/sled7" => json!({"EnvironmentMetrics": to("/empty"), "Power": to("/p")}),
            "/other" => json!({"PowerWatts": {"Reading": 9000}}),
            "/p" => {
                reads += 1;
                let is_late = reads == 40;
                std::thread::sleep(Duration::from_millis(if is_late { 600 } else { 0 }));
                json!({"PowerControl": [{"PowerConsumedWatts": if is_late { 9000.0 } else { watts(seconds()) }}]})
            }
            _ => json!({"PowerWatts": {"Reading": null}}),
        };
        // printf 'monitor:open sesame' | base64
        let status = if head.iter().any(|line| line.ends_with("Basic bW9uaXRvcjpvcGVuIHNlc2FtZQ==")) {
            "200 OK"
        } else {
            "401 Unauthorized"
        };
        let _ = write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{body}");
    };
    (Repeating::every(Duration::from_millis(1), serve), address)
}

#[test]
fn sensors_are_chosen_by_patterns_and_one_that_matches_nothing_lists_them() {
    let scratch = Scratch::new();
    let _tree = sysfs(&scratch);
    let listed = scratch.run("power --sysfs sys --power rapl,hwmon --slow-read 9s").stdout;
    assert!(
        ["hwmon/power_meter", "rapl/package-0", "rapl/core-0"].iter().all(|name| listed.contains(name)),
        "{listed}"
    );
    let ended = scratch.run("power --sysfs sys --sensor 'rapl/PACK*/E' -- sh -c 'kill $$'");
    assert!(
        ended.code == Some(143)
            && ended.stderr.contains("rapl/package-0")
            && !ended.stderr.contains("hwmon/"),
        "{ended:?}"
    );
    scratch
        .run("power --sysfs sys --power rapl --sensor BLADE -- touch ran")
        .assert_refused("matches no sensor; there are rapl/package-0, rapl/core-0");
    assert!(!scratch.path("ran").exists());
    assert_eq!(scratch.run("power --power none -- no-such-program").code, Some(127));
    scratch.run("power --bmc https://root:secret@bmc").assert_refused("--bmc-password-file");
}

mod quiet {
    use super::*;

    #[test]
    fn a_known_curve_integrates_to_within_a_percent_through_every_source() {
        let scratch = Scratch::for_load();
        std::fs::rename(scratch.compile("hdeem", "-shared -fPIC -lm"), scratch.path("libhdeem.so")).unwrap();
        scratch.write("password", "\u{feff}open sesame\r\n");
        let (_tree, (_server, address)) = (sysfs(&scratch), redfish());
        let flags = format!(
            "--sysfs sys --library-path {} --bmc {address} --bmc-user monitor --bmc-password-file password",
            scratch.path("").display()
        );

        // A whole period of the curve has the same energy wherever it starts, and a little more nearly so.
        let period = std::f64::consts::TAU;
        let ended = scratch.run(&format!("power --json {flags} --power-interval 20ms --slow-read 500ms -- sh -c 'echo noise; sleep {period}; exit 7'"));
        let value: serde_json::Value = serde_json::from_str(&ended.stdout).unwrap();
        let energies: Vec<Energy> = serde_json::from_value(value["sensors"].clone()).unwrap();
        let found: Vec<_> = energies.iter().map(|own| (own.sensor.to_string(), own.discarded > 0)).collect();
        let names: Vec<_> = found.iter().map(|(name, _)| name.as_str()).collect();
        assert_eq!(
            (ended.code, names),
            (
                Some(7),
                vec![
                    "hdeem/BLADE",
                    "hdeem/CPU0",
                    "cray/node",
                    "redfish/sled7",
                    "hwmon/power_meter",
                    "rapl/package-0"
                ]
            )
        );
        assert!(found[..4].iter().all(|(_, has_discarded)| *has_discarded), "{found:?}");
        for Energy { sensor, joules, .. } in &energies {
            let expected =
                300.0 * value["duration_s"].as_f64().unwrap() / if sensor.name == "CPU0" { 3.0 } else { 1.0 };
            assert!((joules.unwrap() / expected - 1.0).abs() < 0.01, "{expected}: {energies:#?}");
        }
        assert_eq!((value["joules"].as_f64(), energies[5].sensor.scope), (energies[0].joules, Scope::Cpu));

        scratch.write("password", "wrong");
        let refused = scratch.run(&format!("power --power redfish {flags}"));
        assert!(refused.code == Some(3) && refused.stdout.contains("401"), "{refused:?}");
    }
}
