//! The script that starts one worker.

use fleetramp_model::plan::Launch;

/// The script runs this hidden command.
pub const WORKER_COMMAND: &str = "embedded-worker";
/// A worker asks for its credentials with this line. Anything before it is a login's chatter.
pub const GREETING: &str = "fleetramp worker: send the credentials";

/// Only login shells have `module`, and a set-up file nearly always wants it.
const DEFINE_MODULE: &str = "command -v module >/dev/null || for f in /etc/profile.d/*lmod.sh /etc/profile.d/modules.sh; \
                             do [ -r \"$f\" ] && . \"$f\"; done";

#[derive(Debug, Clone)]
pub struct Recipe {
    pub launch: Launch,
    /// This is the path of `fleetramp` on the nodes.
    pub program: String,
    /// This is the text of the set-up file. It travels in the script, so the nodes need not see the file.
    pub setup: Option<String>,
}

impl Recipe {
    /// Returns the script as one compound command, so that the shell has read all of it before it runs any.
    /// `name` is shell text that gives the node's name.
    pub(super) fn script(&self, name: &str) -> String {
        let program = quoted(&self.program);
        let missing = quoted(&format!(
            "fleetramp is not at {} or on the PATH here; install it, or give --worker-binary",
            self.program
        ));
        let fallback = if self.launch.worker_binary.is_some() { "false" } else { "command -v fleetramp" };
        let start = format!(
            "if [ -x {program} ]; then exec {program} {WORKER_COMMAND} {name}; fi\n\
             if {fallback} >/dev/null; then exec fleetramp {WORKER_COMMAND} {name}; fi\n\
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

pub(super) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
