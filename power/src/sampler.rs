//! Opening the sources, choosing among their sensors, and reading those for ever.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use fleetramp_model::power::{Scope, Sensor, Source};
use fleetramp_model::text::one_line;
use fleetramp_model::time::Moment;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::meter::{Meter, Offer, Value};
use crate::pattern::Pattern;
use crate::request::Request;
use crate::sources;

/// A BMC can take this long to list its sensors.
const OPEN_WITHIN: Duration = Duration::from_secs(25);

/// A counter moves in steps, so its first figure takes several reads. Nobody should wait long for those.
pub(crate) const FIRST_READS: u32 = 5;
const FIRST_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Found {
    /// The sensors are in the order of their sources.
    pub sensors: Vec<Sensor>,
    /// These sources gave no sensor, each for the reason given.
    pub absent: Vec<(Source, String)>,
}

#[derive(Debug, Clone, thiserror::Error, Serialize, Deserialize)]
#[error("--sensor {pattern:?} matches no sensor; {there}")]
pub struct NoMatch {
    pattern: String,
    there: String,
    pub found: Found,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Reading {
    /// This is the sensor's index in [`Found::sensors`].
    pub sensor: usize,
    /// This is the middle of the read.
    pub at: Moment,
    /// This is the time to the next reading, with room to spare.
    pub reach: Duration,
    /// This is `None` after a read that failed or was too slow.
    pub value: Option<Value>,
}

impl Found {
    /// Says why no sensor is of the whole node, if none is.
    pub fn problem(&self) -> Option<String> {
        let why = self
            .absent
            .iter()
            .filter(|(source, _)| !matches!(source, Source::Rapl | Source::Nvml))
            .map(|(source, why)| format!("{source}: {why}"));
        let why = why.reduce(|a, b| format!("{a}; {b}")).map(|why| format!(" ({why})")).unwrap_or_default();
        self.sensors
            .iter()
            .all(|sensor| sensor.scope != Scope::Node)
            .then(|| one_line(&format!("no sensor of the whole node is read{why}")))
    }
}

/// This has each chosen sensor's index in its source, and its index among all sensors.
type Chosen = Vec<(usize, usize)>;

/// The readings go on until their receiver is dropped.
pub fn start(request: Request) -> Result<(Found, mpsc::Receiver<Reading>), NoMatch> {
    let (request, (readings, received)) = (Arc::new(request), mpsc::sync_channel(1024));
    let wanted = sources::ALL
        .iter()
        .filter(|(source, ..)| request.settings.sources.as_ref().is_none_or(|own| own.contains(source)));
    let threads = wanted.map(|&(source, open, pace)| {
        let (request, readings, (offers, offered), (choose, chosen)) =
            (request.clone(), readings.clone(), mpsc::channel(), mpsc::channel());
        thread::spawn(move || match open(&request) {
            Ok((meter, own)) => {
                let _ = offers.send(Ok(own));
                let chosen = chosen.recv().unwrap_or_default();
                sample(meter, &chosen, request.settings.pace(pace), &readings);
            }
            Err(why) => _ = offers.send(Err(why)),
        });
        (source, offered, choose)
    });
    let (threads, give_up) = (threads.collect::<Vec<_>>(), Instant::now() + OPEN_WITHIN);

    let patterns: Vec<_> = request.settings.sensors.iter().map(|text| Pattern::new(text)).collect();
    let (mut found, mut all) = (Found::default(), Vec::new());
    for (source, offered, choose) in threads {
        let answer = offered.recv_timeout(give_up.saturating_duration_since(Instant::now()));
        let offers: Vec<Offer> = match answer.unwrap_or(Err("it did not answer in time".into())) {
            Ok(offers) => offers,
            Err(why) => {
                found.absent.push((source, why));
                continue;
            }
        };
        let mut chosen = Chosen::new();
        for (place, Offer { name, scope, is_counter, is_usual }) in offers.into_iter().enumerate() {
            let sensor = Sensor { source, name, scope, is_counter };
            let is_asked_for = patterns.iter().any(|pattern| pattern.matches(&sensor));
            if is_asked_for || (patterns.is_empty() && is_usual) {
                chosen.push((place, found.sensors.len()));
                found.sensors.push(sensor.clone());
            }
            all.push(sensor);
        }
        let _ = choose.send(chosen);
    }
    match request
        .settings
        .sensors
        .iter()
        .zip(&patterns)
        .find(|(_, pattern)| !all.iter().any(|sensor| pattern.matches(sensor)))
    {
        None => Ok((found, received)),
        Some((pattern, _)) => {
            let why = || {
                found
                    .absent
                    .iter()
                    .map(|(source, why)| format!("{source}: {why}"))
                    .collect::<Vec<_>>()
                    .join("; ")
            };
            let names = all.iter().map(ToString::to_string).reduce(|a, b| format!("{a}, {b}"));
            let there = names
                .map_or_else(|| format!("there is none ({})", why()), |names| format!("there are {names}"));
            Err(NoMatch { pattern: pattern.clone(), there, found })
        }
    }
}

fn sample(
    mut meter: Box<dyn Meter>,
    chosen: &Chosen,
    [interval, slow]: [Duration; 2],
    readings: &mpsc::SyncSender<Reading>,
) {
    let places: Vec<_> = chosen.iter().map(|&(place, _)| place).collect();
    if places.is_empty() {
        return;
    }
    for turn in 0u64.. {
        let began = now();
        let values = meter.read(&places);
        let took = now().since(began);
        for (index, &(_, sensor)) in chosen.iter().enumerate() {
            // A slow read cannot be placed in time.
            let value = if took <= slow { values.get(index).copied().flatten() } else { None };
            if readings
                .send(Reading { sensor, at: began + took / 2, reach: 2 * interval.max(took), value })
                .is_err()
            {
                return;
            }
        }
        let is_a_counter = values.iter().flatten().any(|value| matches!(value, Value::Counter { .. }));
        let is_starting = is_a_counter && turn < FIRST_READS.into();
        let next_read = began + if is_starting { interval.min(FIRST_INTERVAL) } else { interval };
        thread::sleep(next_read.since(now()));
    }
}

/// Reads the monotonic clock. The worker places these readings in its trials, which it times by the same one.
fn now() -> Moment {
    let time = clock_gettime(ClockId::Monotonic);
    Moment(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}
