//! The winner's values, in the form that puts them into force.

use fleetramp_formats::opensm::options::Options;
use fleetramp_model::knob::Knob;
use fleetramp_model::verbs::VerbsSetting;

use super::view::View;

fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

impl View<'_> {
    /// Each file's name and text. There are none without a winner.
    pub(crate) fn snippets(self) -> Vec<(&'static str, String)> {
        let Some(arm) =
            self.winner().and_then(|winner| winner.number()).filter(|&arm| arm < self.plan.arm_count())
        else {
            return Vec::new();
        };
        let settings = self.plan.settings(arm);
        let mark = if self.run.simulated { "# SIMULATED\n" } else { "" };
        let commands: String =
            settings.iter().filter_map(|(knob, value)| Some(self.command(knob, value)? + "\n")).collect();
        let mut files = Vec::from_iter(
            (!commands.is_empty())
                .then(|| ("winner.sh", format!("{mark}# Source this on each node.\n{commands}"))),
        );
        if let Some(policy) = settings.get(&Knob::opensm(Knob::OPENSM_POLICY)) {
            files.push(("winner.policy", policy.clone()));
        } else if let Some(options) = Options::of_arm(&settings).ok().filter(|_| self.plan.sm_host.is_some())
        {
            files.push((
                "winner.conf",
                format!("{mark}# Add this to opensm.conf, and reload OpenSM.\n{}", options.text()),
            ));
        }
        files
    }

    fn command(self, knob: &Knob, value: &str) -> Option<String> {
        let word = quoted(value);
        Some(match knob {
            Knob::Variable(name) => format!("export {name}={word}"),
            Knob::File(path) => format!("echo {word} > {}", quoted(path)),
            Knob::TcpAlgorithm => format!("sysctl -w net.ipv4.tcp_congestion_control={word}"),
            Knob::Verbs(VerbsSetting::QueuePairs) => format!("export NCCL_IB_QPS_PER_CONNECTION={word}"),
            Knob::Verbs(VerbsSetting::ServiceLevel) => format!("export NCCL_IB_SL={word} UCX_IB_SL={word}"),
            Knob::Verbs(VerbsSetting::TrafficClass) => {
                format!("export NCCL_IB_TC={word} UCX_IB_TRAFFIC_CLASS={word}")
            }
            Knob::Verbs(_) => format!(": give fleetramp --set {}", quoted(&format!("{knob}={value}"))),
            Knob::GpuClock => format!("nvidia-smi --lock-gpu-clocks={word},{word}"),
            Knob::Dcqcn(parameter) => format!(
                "for f in {}; do [ ! -e \"$f\" ] || echo {word} > \"$f\"; done",
                parameter.patterns().join(" ")
            ),
            Knob::Program(name) => {
                match self.run.plan.launch.as_ref().and_then(|launch| launch.tools.commands.get(name)) {
                    Some(pair) => {
                        pair.setting(value).iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")
                    }
                    None => format!(": run the setter of {name} with {word}"),
                }
            }
            Knob::Opensm(_) | Knob::Template(_) => return None,
        })
    }
}
