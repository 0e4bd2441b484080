//! Setting a round's knobs within the worker's own list, and putting them back.

mod clock;
mod error;
mod file;
mod journal;
mod journal_folder;
mod opensm;
mod queue;
mod target;
mod tcp;

use std::collections::BTreeMap;
use std::path::PathBuf;

use fleetramp_model::inventory::Inventory;
use fleetramp_model::knob::Knob;
use fleetramp_model::policy::Policy;
use fleetramp_model::round::KnobSetting;
use fleetramp_model::tools::Tools;
use fleetramp_model::verbs::VerbsSettings;
use tokio::sync::watch;

use self::clock::GpuClock;
pub use self::clock::run_call as run_clock_call;
pub(crate) use self::error::NotApplied;
use self::file::SettingFile;
use self::journal::Journal;
pub use self::journal::Restoration;
pub(crate) use self::journal_folder::usual_folder;
pub(crate) use self::queue::{Done, KnobQueue, Work};
use self::target::Target;

/// This is what ranks need to know of the knobs.
#[derive(Debug, Default)]
pub(crate) struct KnobState {
    /// These are added to the ranks' environment.
    pub variables: BTreeMap<String, String>,
    pub tcp_algorithm: Option<String>,
    pub verbs: VerbsSettings,
    /// This says why an old value is not back. Until it is, the node's figures would reflect the wrong
    /// settings.
    pub left_changed: Option<String>,
}

pub(crate) struct Knobs {
    policy: Option<Policy>,
    tools: Tools,
    /// This is the subnet manager of the round.
    opensm: Option<opensm::Daemon>,
    clocks: Vec<GpuClock>,
    journal: Journal,
    state: watch::Sender<KnobState>,
}

/// Puts back what this user's dead workers have left set on this node.
pub async fn restore_left_knobs() -> Restoration {
    Journal::new(usual_folder()).restore().await
}

/// Says whether any worker of this user has kept a journal here. A fresh container has none, whatever an earlier
/// one has left set on its node.
pub fn has_a_journal() -> bool {
    usual_folder().is_dir()
}

impl Knobs {
    /// Opens the journal, and first puts back whatever an earlier worker left set.
    pub(crate) async fn open(journal: PathBuf, policy: Option<Policy>, tools: Tools) -> Self {
        let mut knobs = Self {
            policy,
            tools,
            opensm: None,
            clocks: Vec::new(),
            journal: Journal::new(journal),
            state: watch::Sender::default(),
        };
        let _ = knobs.restore().await;
        knobs
    }

    pub(crate) fn learn_gpus(&mut self, inventory: &Inventory) {
        self.clocks = GpuClock::all_of(inventory);
    }

    pub(crate) fn state(&self) -> watch::Receiver<KnobState> {
        self.state.subscribe()
    }

    /// Nothing is touched unless every setting is allowed, and the journal is clear.
    async fn apply(&mut self, settings: Vec<KnobSetting>) -> Result<(), NotApplied> {
        let targets =
            settings.iter().map(|setting| self.targets(&setting.knob)).collect::<Result<Vec<_>, _>>();
        let targets = targets.map_err(NotApplied::Refused)?;
        self.restore().await.map_err(NotApplied::Refused)?;
        let (mut of_opensm, is_read_back) =
            (BTreeMap::new(), settings.iter().all(|setting| setting.read_back));
        for (KnobSetting { knob, value, read_back, .. }, targets) in settings.into_iter().zip(targets) {
            let not_set = |why: String| NotApplied::NotSet(format!("{knob} could not be set: {why}"));
            match &knob {
                Knob::Variable(name) => {
                    self.state.send_modify(|state| _ = state.variables.insert(name.clone(), value.clone()))
                }
                Knob::TcpAlgorithm => {
                    tcp::check(&value).map_err(not_set)?;
                    self.state.send_modify(|state| state.tcp_algorithm = Some(value.clone()));
                }
                Knob::Verbs(setting) => {
                    let mut settings = self.state.borrow().verbs.clone();
                    settings.set(*setting, &value).map_err(|error| not_set(error.to_string()))?;
                    self.state.send_modify(|state| state.verbs = settings);
                }
                Knob::GpuClock => {
                    GpuClock::check_all(&self.clocks).await.map_err(|error| not_set(error.to_string()))?
                }
                Knob::Opensm(_) => _ = of_opensm.insert(knob.clone(), value.clone()),
                Knob::File(_) | Knob::Program(_) | Knob::Dcqcn(_) | Knob::Template(_) => {}
            }
            for target in targets {
                self.journal
                    .set(target, &value, read_back)
                    .await
                    .map_err(|error| not_set(error.to_string()))?;
            }
        }
        if of_opensm.is_empty() {
            return Ok(());
        }
        opensm::apply(&self.tools, &of_opensm, is_read_back, &mut self.journal, &mut self.opensm).await
    }

    async fn restore(&mut self) -> Result<(), String> {
        if let Some(daemon) = self.opensm.take() {
            daemon.stop().await;
        }
        let failures = self.journal.restore().await.failures;
        let restored = if failures.is_empty() { Ok(()) } else { Err(failures.join(". ")) };
        let before = self
            .state
            .send_replace(KnobState { left_changed: restored.clone().err(), ..KnobState::default() });
        restored.inspect_err(|failure| {
            if before.left_changed.as_ref() != Some(failure) {
                tracing::error!("{failure}");
            }
        })
    }

    /// Returns one target for each value that the knob changes. The error says why the knob may not be set at
    /// all.
    fn targets(&self, knob: &Knob) -> Result<Vec<Target>, String> {
        if let Some(policy) = &self.policy {
            policy.check_knob(knob).map_err(|refusal| refusal.to_string())?;
        }
        Ok(match knob {
            Knob::File(path) => vec![Target::File(SettingFile::new(path.into()))],
            Knob::Dcqcn(parameter) => {
                SettingFile::of_dcqcn(*parameter)?.into_iter().map(Target::File).collect()
            }
            Knob::Program(name) => vec![Target::Program(
                self.tools.commands.get(name).ok_or(format!("{knob} has no commands"))?.clone(),
            )],
            Knob::GpuClock => self.clocks.iter().cloned().map(Target::GpuClock).collect(),
            Knob::Variable(_) | Knob::TcpAlgorithm | Knob::Verbs(_) | Knob::Opensm(_) | Knob::Template(_) => {
                Vec::new()
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use super::*;

    fn setting(knob: &str, value: &str) -> KnobSetting {
        KnobSetting {
            node: "n".parse().unwrap(),
            knob: knob.parse().unwrap(),
            value: value.into(),
            read_back: true,
        }
    }

    /// Makes a state folder with the file `knob` in it, and a policy that allows only that file.
    fn confined() -> (tempfile::TempDir, Policy, String) {
        let state = tempfile::tempdir().unwrap();
        fs::write(state.path().join("knob"), "old\n").unwrap();
        let knob = format!("file:{}/knob", state.path().display());
        let policy = Policy {
            knobs: vec![knob.parse().unwrap()],
            max_trial: Duration::ZERO,
            max_temperature_c: None,
            scripts: Vec::new(),
            dcqcn: false,
            opensm: false,
        };
        (state, policy, knob)
    }

    #[tokio::test]
    async fn whatever_a_coordinator_sends_the_worker_keeps_to_its_list() {
        let (state, policy, knob) = confined();
        let mut knobs = Knobs::open(state.path().join("journal"), Some(policy), Tools::default()).await;
        for (other, list) in [
            ("env:LD_PRELOAD", "`variables`"),
            (&format!("{knob}/../other"), "`files`"),
            ("program:sh", "`setter`"),
            ("opensm:threshold", "`opensm_conf`"),
            ("dcqcn:gd", "`dcqcn`"),
        ] {
            let refusal =
                knobs.apply(vec![setting(&knob, "new"), setting(other, "x")]).await.unwrap_err().to_string();
            assert!(refusal.contains(list), "{refusal}");
            assert_eq!(fs::read_to_string(state.path().join("knob")).unwrap(), "old\n");
        }
    }

    #[tokio::test]
    async fn the_next_worker_puts_back_what_a_dead_one_left_set() {
        let (state, policy, knob) = confined();
        let value = || fs::read_to_string(state.path().join("knob")).unwrap();
        Knobs::open(state.path().join("journal"), Some(policy), Tools::default())
            .await
            .apply(vec![setting(&knob, "new")])
            .await
            .unwrap();
        assert_eq!(value(), "new");
        Knobs::open(state.path().join("journal"), None, Tools::default()).await;
        assert_eq!(value(), "old\n");
    }

    #[tokio::test]
    async fn a_living_workers_setting_is_neither_put_back_nor_set_again_by_another() {
        let (state, policy, knob) = confined();
        let mut first = Knobs::open(state.path().join("journal"), Some(policy), Tools::default()).await;
        first.apply(vec![setting(&knob, "first")]).await.unwrap();
        let mut second = Knobs::open(state.path().join("journal"), None, Tools::default()).await;
        assert!(
            second
                .apply(vec![setting(&knob, "second")])
                .await
                .unwrap_err()
                .to_string()
                .contains("another worker")
        );
        assert_eq!(second.journal.restore().await.in_use, 1);
        assert_eq!(fs::read_to_string(state.path().join("knob")).unwrap(), "first");
    }

    #[tokio::test]
    async fn a_failed_restore_gives_the_command_and_blocks_further_changes() {
        let (state, policy, knob) = confined();
        let mut knobs = Knobs::open(state.path().join("journal"), Some(policy), Tools::default()).await;
        knobs.apply(vec![setting(&knob, "new")]).await.unwrap();
        fs::remove_file(state.path().join("knob")).unwrap();
        assert!(knobs.restore().await.unwrap_err().contains("run: echo old > /"));
        assert!(knobs.apply(Vec::new()).await.is_err());
    }

    #[tokio::test]
    async fn entries_in_a_journal_that_others_can_write_to_are_reported_and_not_acted_on() {
        let (state, policy, knob) = confined();
        let journal = state.path().join("journal");
        Knobs::open(journal.clone(), Some(policy), Tools::default())
            .await
            .apply(vec![setting(&knob, "new")])
            .await
            .unwrap();
        fs::set_permissions(&journal, std::os::unix::fs::PermissionsExt::from_mode(0o770)).unwrap();
        assert!(Journal::new(journal).restore().await.failures[0].contains("others can write"));
        assert_eq!(fs::read_to_string(state.path().join("knob")).unwrap(), "new");
    }
}
