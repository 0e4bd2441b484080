//! An attempt's real processes, from spawn to reap.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::pin::pin;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use fleetramp_engine::worker::Remains;
use fleetramp_model::gpu::GpuLibraries;
use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::pipe::{RankGpu, RankMpi, RankSpec, ToRank};
use fleetramp_model::protocol::{Assignment, Slot};
use fleetramp_model::units::{show_duration, show_watts};
use fleetramp_model::workload::Extent;

use tokio::net::UnixStream;
use tokio::process::Command;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::sleep;

use super::events::{Event, Events, Order};
use super::pipe::Pipes;
use super::processes::{Processes, describe, fault_of};
use super::verbs;
use crate::commands;
use crate::mpi::{self, Caller};
use crate::node::Node;
use crate::power::Load;
use crate::telemetry::Guard;

/// A trial gets this much on top of the ceiling, for setting up and waiting for other nodes.
const SETTING_UP: Duration = Duration::from_secs(120);

pub(super) struct Task {
    node: Arc<Node>,
    assignment: Assignment,
    events: Events,
    /// This keeps everything that the ranks have been told, so that one that connects late misses nothing.
    told: watch::Sender<Vec<ToRank>>,
    processes: Processes,
    job: Option<(mpi::Job, Pipes)>,
    load: Option<Load>,
}

impl Task {
    pub(super) fn new(node: Arc<Node>, assignment: Assignment, events: Events) -> Self {
        Self {
            load: node.site.power.as_ref().map(|power| power.load(&assignment.attempt)),
            node,
            assignment,
            events,
            told: watch::Sender::default(),
            processes: Processes::default(),
            job: None,
        }
    }

    pub(super) async fn run(mut self, orders: mpsc::Receiver<Order>, mut reaping: oneshot::Receiver<bool>) {
        let node = self.node.clone();
        let mut guard =
            node.monitor.as_ref().and_then(|monitor| Guard::new(monitor, &node.inventory, &self.assignment));
        let admitted = match &mut guard {
            None => Some(Ok(())),
            Some(guard) => tokio::select! {
                _ = &mut reaping => None,
                admitted = guard.admit() => Some(admitted),
            },
        };
        let clean = match admitted {
            Some(Ok(())) => self.supervise(guard.as_mut(), orders, reaping).await,
            Some(Err((rank, fault))) => {
                self.events.send(Event::Ended { rank, fault }).await;
                reaping.await.unwrap_or(false)
            }
            None => false,
        };
        if let Some(guard) = &guard {
            guard.on_end();
        }
        if let Some(load) = &self.load {
            load.on_end();
        }
        let (survivors, log) = self.processes.reap(clean).await;
        drop(self.job);
        let telemetry = match guard {
            Some(guard) => guard.report().await,
            None => Vec::new(),
        };
        let power = self.load.and_then(Load::report);
        self.events.send(Event::Reaped(Box::new(Remains { survivors, log, telemetry, power }))).await;
    }

    /// Follows the ranks until it is time to reap them, and returns whether they ended well.
    async fn supervise(
        &mut self,
        mut guard: Option<&mut Guard>,
        mut orders: mpsc::Receiver<Order>,
        mut reaping: oneshot::Receiver<bool>,
    ) -> bool {
        let mut launched = self.launch();
        // The ceiling also ends background load, and a warm-up that is never followed by a start.
        let mut ceiling = self.node.inventory.policy.as_ref().map(|policy| policy.max_trial);
        let mut most_w = self.node.site.confinement.as_ref().and_then(|own| own.max_power_w);
        let mut overdue = pin!(sleep(ceiling.unwrap_or_default() + SETTING_UP));
        loop {
            if let Err(error) = std::mem::replace(&mut launched, Ok(())) {
                self.events.send(Event::LaunchEnded(error.to_string())).await;
            }
            tokio::select! {
                clean = &mut reaping => break clean.unwrap_or(false),
                Some(order) = orders.recv() => match order {
                    Order::Tell(message) => {
                        if let ToRank::Start(at) = message {
                            if let Some(guard) = &guard {
                                guard.on_start(at);
                            }
                            if let Some(load) = &mut self.load {
                                load.on_start(at, self.assignment.timing.window);
                            }
                        }
                        self.told.send_modify(|told| told.push(message));
                    }
                    Order::StartDaemon(words) => launched = self.start_daemon(&words),
                },
                () = &mut overdue, if ceiling.is_some() => {
                    let limit = show_duration(ceiling.take().unwrap_or_default());
                    self.end_all(format!("it reached the worker's `max_trial` of {limit}")).await;
                }
                watts = next_excess(&self.load, most_w) => {
                    let limit = show_watts(most_w.take().unwrap_or_default());
                    let drawn = watts.map_or("has no reading of its power to hold against".into(), |watts| format!("drew {}, over", show_watts(watts)));
                    self.end_all(format!("the node {drawn} the worker's `max_power` of {limit}")).await;
                }
                caller = next_caller(&self.job) => self.serve(caller),
                (rank, fault) = next_alarm(&mut guard) => {
                    self.events.send(Event::Ended { rank, fault }).await;
                    guard = None;
                }
            }
        }
    }

    async fn end_all(&self, why: String) {
        for rank in (self.assignment.first_rank..).take(self.assignment.slots.len()) {
            self.events.send(Event::Ended { rank, fault: Fault::new(FaultKind::Error, why.clone()) }).await;
        }
    }

    fn launch(&mut self) -> io::Result<()> {
        if let Some(failure) = &self.node.site.knobs.borrow().left_changed {
            return Err(io::Error::other(failure.clone()));
        }
        if let Some(policy) = &self.node.inventory.policy {
            let timing = &self.assignment.timing;
            policy
                .check_length(timing.warm_up + timing.window + self.assignment.delay)
                .map_err(io::Error::other)?;
        }
        let mut specs = self.specs()?;
        let job = self.prepare_mpi(&mut specs)?;
        let pipes = Pipes { specs: specs.into(), told: self.told.subscribe(), events: self.events.clone() };
        let Some(job) = job else {
            for spec in pipes.specs.iter() {
                self.spawn_rank(spec, pipes.clone())?;
            }
            return Ok(());
        };
        let launcher = job.launcher(&self.assignment)?;
        self.job = Some((job, pipes));
        launcher.map_or(Ok(()), |(name, command)| self.spawn_launcher(name, command))
    }

    /// Tells the ranks of an MPI trial which library to load. It returns the job if a launcher is to start them.
    fn prepare_mpi(&self, specs: &mut [RankSpec]) -> io::Result<Option<mpi::Job>> {
        if !self.assignment.workload.backend().is_some_and(|backend| backend.is_launched_by_mpirun) {
            return Ok(None);
        }
        let installation =
            self.node.mpi.as_ref().ok_or_else(|| io::Error::other("this node cannot run MPI"))?;
        let rail = specs.first().and_then(|spec| spec.rail.as_ref());
        let interface = rail.filter(|rail| rail.address.is_some()).map(|rail| rail.name.clone());
        let new_job = || mpi::Job::new(installation.clone(), self.node.clone(), &self.assignment, interface);
        let job = installation.needs_a_launcher().then(new_job).transpose()?;
        let of_each_rank = RankMpi {
            library: installation.file.clone(),
            first_rank: self.assignment.first_rank,
            ranks_on_node: specs.len() as u32,
            has_no_launcher: job.is_none(),
            scratch: job.as_ref().map(|job| job.folder().to_owned()),
        };
        for spec in specs {
            spec.mpi = Some(of_each_rank.clone());
        }
        Ok(job)
    }

    fn specs(&self) -> io::Result<Vec<RankSpec>> {
        let (inventory, assignment) = (&self.node.inventory, &self.assignment);
        let lacks = |what: String| io::Error::other(format!("this node has no {what} any more"));
        let tcp_algorithm = if assignment.workload.backend().is_some_and(|backend| backend.owns_tcp_sockets) {
            self.node.site.knobs.borrow().tcp_algorithm.clone()
        } else {
            None
        };
        // Only root may choose any TCP algorithm, so such a rank starts as root and changes its user itself.
        let user = if tcp_algorithm.is_some() {
            self.node.site.rank_user().map(|user| (user.uid, user.gid))
        } else {
            None
        };
        let script = assignment.workload.script().and_then(|script| self.node.site.scripts.get(&script.name));
        let node_uuids: Vec<_> =
            inventory.devices.iter().filter_map(|device| Some(device.gpu.as_ref()?.uuid.clone())).collect();
        let specs = (assignment.first_rank..).zip(&assignment.slots).map(|(rank, slot)| {
            let device = |index: u32| {
                inventory.devices.get(index as usize).ok_or_else(|| lacks(format!("device {index}")))
            };
            let rail =
                |name: &String| inventory.rail_or_bundle(name).ok_or_else(|| lacks(format!("port {name}")));
            let device = slot.device.map(device).transpose()?;
            let gpu = device.and_then(|device| device.gpu.as_ref()).zip(inventory.gpu_libraries.as_ref());
            Ok(RankSpec {
                workload: assignment.workload.clone(),
                role: assignment.role,
                timing: assignment.timing,
                seed: assignment.seed,
                delay: assignment.delay,
                rank,
                rank_count: assignment.rank_count,
                cores: match device {
                    Some(device) => device.cores.clone(),
                    None if assignment.workload.properties().extent == Extent::Node => {
                        inventory.devices.iter().flat_map(|device| device.cores.clone()).collect()
                    }
                    None => Vec::new(),
                },
                gpu: gpu.map(|(gpu, libraries)| RankGpu {
                    uuid: gpu.uuid.clone(),
                    libraries: libraries.clone(),
                    host_id: inventory.name.to_string(),
                    ranks_on_node: assignment.slots.len(),
                    partner_uuid: self.partner_uuid(slot),
                    node_uuids: node_uuids.clone(),
                }),
                rail: slot.rail.as_ref().map(rail).transpose()?,
                user,
                tcp_algorithm: tcp_algorithm.clone(),
                script: script.cloned(),
                verbs: assignment
                    .workload
                    .uses_verbs()
                    .then(|| verbs::of_rank(inventory, slot, &self.node.site.knobs.borrow())),
                series_slices: assignment.oversight.series_slices,
                mpi: None,
            })
        });
        specs.collect()
    }

    fn partner_uuid(&self, own: &Slot) -> Option<String> {
        if self.assignment.workload.properties().extent != Extent::Pair {
            return None;
        }
        let partner = self.assignment.slots.iter().find(|slot| slot.device != own.device)?.device?;
        Some(self.node.inventory.devices.get(partner as usize)?.gpu.as_ref()?.uuid.clone())
    }

    fn spawn_rank(&mut self, spec: &RankSpec, pipes: Pipes) -> io::Result<()> {
        let (rank, is_of_mpi) = (spec.rank, spec.mpi.is_some());
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let socket = UnixStream::from_std(ours)?;
        let mut command = if spec.user.is_some() {
            self.node.own_command_as_root(commands::RANK)
        } else {
            self.node.own_command(commands::RANK)
        };
        if let Some(folders) = spec.gpu.as_ref().and_then(|gpu| with_the_drivers_folder(&gpu.libraries)) {
            command.env("LD_LIBRARY_PATH", folders);
        }
        command.arg(rank.to_string()).stdin(Stdio::from(OwnedFd::from(theirs)));
        let exit = self.processes.spawn(command, Some(rank))?;
        tokio::spawn(async move {
            // Its last words come before the news of its end.
            let served = pipes.serve(socket, |_| ()).await.filter(|_| is_of_mpi);
            let exit = exit.await;
            let fault = served.map_or_else(|| fault_of(exit), |served| served.fault_on_mpi());
            pipes.events.send(Event::Ended { rank, fault }).await;
        });
        Ok(())
    }

    fn start_daemon(&mut self, words: &[String]) -> io::Result<()> {
        let Some((job, _)) = &self.job else { return Ok(()) };
        let command = job.daemon(words)?;
        self.spawn_launcher("the MPI daemon", command)
    }

    fn spawn_launcher(&mut self, name: &'static str, command: Command) -> io::Result<()> {
        let (exit, events) = (self.processes.spawn(command, None)?, self.events.clone());
        tokio::spawn(async move {
            events.send(Event::LaunchEnded(format!("{name} {}", describe(&exit.await)))).await
        });
        Ok(())
    }

    fn serve(&mut self, caller: Caller) {
        let Some((_, pipes)) = &self.job else { return };
        let pipes = pipes.clone();
        match caller {
            Caller::Agent(socket) => tokio::spawn(async move {
                if let Some((node, words)) = mpi::hear_agent(socket).await {
                    pipes.events.send(Event::AgentCalled { node, words }).await;
                }
            }),
            Caller::Rank(socket) => {
                let adopted = self.processes.adopt(&socket);
                tokio::spawn(async move {
                    let served = pipes.serve(socket, |rank| adopted.name(rank)).await;
                    drop(adopted);
                    if let Some(served) = served {
                        pipes
                            .events
                            .send(Event::Ended { rank: served.rank, fault: served.fault_on_mpi() })
                            .await;
                    }
                })
            }
        };
    }
}

/// Returns a library path with the driver's folder, since NCCL and CUDA load parts of the driver by bare
/// name. It returns `None` if the linker finds them anyway.
fn with_the_drivers_folder(libraries: &GpuLibraries) -> Option<OsString> {
    let folder = Path::new(&libraries.nvml.path)
        .parent()
        .filter(|folder| !["/lib", "/lib64", "/usr/lib64"].iter().any(|usual| folder.starts_with(usual)))?;
    let given = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    std::env::join_paths(
        std::env::split_paths(&given).filter(|folder| folder.is_absolute()).chain([folder.into()]),
    )
    .ok()
}

async fn next_excess(load: &Option<Load>, most_w: Option<f64>) -> Option<f64> {
    match load.as_ref().zip(most_w) {
        Some((load, most_w)) => load.over(most_w).await,
        None => std::future::pending().await,
    }
}

async fn next_alarm(guard: &mut Option<&mut Guard>) -> (u32, Fault) {
    match guard {
        Some(guard) => guard.alarm().await,
        None => std::future::pending().await,
    }
}

async fn next_caller(job: &Option<(mpi::Job, Pipes)>) -> Caller {
    match job {
        Some((job, _)) => job.accept().await,
        None => std::future::pending().await,
    }
}
