//! The command and the script that start one worker.

use fleetramp_model::name::NodeName;
use fleetramp_model::plan::{Launch, Launcher};

use crate::WORKER_COMMAND;

/// A password prompt would hang the launch, so ssh is told to fail instead.
const SSH: [&str; 6] = ["ssh", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15"];
/// Only login shells have `module`, and a set-up file nearly always wants it.
const DEFINE_MODULE: &str = "command -v module >/dev/null || for f in /etc/profile.d/*lmod.sh /etc/profile.d/modules.sh; \
                             do [ -r \"$f\" ] && . \"$f\"; done";

#[derive(Debug, Clone)]
pub struct Recipe {
    pub launch: Launch,
    /// The path of `fleetramp` on the nodes.
    pub program: String,
    /// The text of the set-up file. It travels in the script, so the nodes need not see the file.
    pub setup: Option<String>,
}

impl Recipe {
    pub(crate) fn command(&self, node: &NodeName) -> Vec<String> {
        let mut words = match self.launch.launcher {
            Launcher::Local => Vec::new(),
            Launcher::Ssh if self.launch.rsh.is_empty() => SSH.map(String::from).to_vec(),
            Launcher::Ssh => self.launch.rsh.clone(),
        };
        words.extend((!words.is_empty()).then(|| node.to_string()));
        words.extend([if words.is_empty() { "/bin/sh" } else { "sh" }, "-s"].map(String::from));
        words
    }

    /// One compound command, so that the shell has read all of it before it runs any.
    pub(crate) fn script(&self) -> String {
        let program = quoted(&self.program);
        let missing = quoted(&format!(
            "fleetramp is not at {} or on the PATH here; install it, or give --worker-binary",
            self.program
        ));
        let fallback = if self.launch.worker_binary.is_some() { "false" } else { "command -v fleetramp" };
        let start = format!(
            "if [ -x {program} ]; then exec {program} {WORKER_COMMAND}; fi\n\
             if {fallback} >/dev/null; then exec fleetramp {WORKER_COMMAND}; fi\n\
             echo {missing} >&2; exit 127"
        );
        let Some(setup) = &self.setup else { return format!("{{\n{start}\n}}\n") };
        // A function, so that the file may `return` as a sourced one can.
        let whole = format!(
            "set_up() {{ {DEFINE_MODULE}; eval {}; }}\nset_up </dev/null >&2\n{start}",
            quoted(setup)
        );
        format!(
            "{{\nscript={}\nif command -v bash >/dev/null; then\n\
             FLEETRAMP_SCRIPT=$script exec bash -c 's=$FLEETRAMP_SCRIPT; unset FLEETRAMP_SCRIPT; eval \"$s\"' worker-setup\n\
             fi\neval \"$script\"\n}}\n",
            quoted(&whole)
        )
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
