//! Runs inside jobs of every shape, and MPI ranks that `srun` starts.

use fleetramp_model::finding::Code;
use fleetramp_model::result::RunResult;

use super::Cluster;
use crate::deploy::DEPLOY;
use crate::harness::{TOLERANT, culprits, finding};
use crate::lab::LINK_BYTES_PER_S;
use crate::lab::other_mpis::setup_of;
use crate::processes::wait_for;

/// The worker's set-up says what it was given, and ends it.
const SAY_THE_GPUS: &str = "echo \"[${CUDA_VISIBLE_DEVICES-unset}]\" >&2; exit";

/// Slurm's pmi2 plugin cuts a request at 1,024 bytes, which MPICH's addresses on UCX can pass. Those on libfabric
/// are short.
const THROUGH_SRUN: &str = "FLEETRAMP_MPI_LAUNCHER='srun --mpi=pmi2' MPIR_CVAR_CH4_NETMOD=ofi";

impl Cluster {
    /// Runs a ramp in a batch job, and returns its result. `before` goes before `sbatch`.
    fn ramp_in_a_job(&self, before: &str, request: &str, flags: &str) -> RunResult {
        self.0.write_script(
            "job.sh",
            &format!("rm -rf out/run; exec {} ramp --out out/run {flags}", self.0.program),
        );
        // `sbatch --wait` would look only every 32 s.
        self.say(&format!("mkdir -p out; {before} sbatch -o out/log {request} job.sh"));
        self.wait_until_empty();
        println!("{}", self.0.read("out/log"));
        serde_json::from_str(&self.0.read("out/run/result.json")).unwrap()
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_heterogeneous_job_is_tested_whole_and_an_arrays_last_task_alone() {
    let cluster = Cluster::of(3);
    cluster.0.write("say.sh", SAY_THE_GPUS);
    let result = cluster.ramp_in_a_job("", "-w h2 --gres gpu:1 : -N2 --gres gpu:2", "--worker-setup say.sh");
    let given: Vec<_> =
        result.coverage.skipped.iter().map(|node| node.reason.split(['[', ']']).nth(1)).collect();
    assert_eq!(given, ["0", "0,1", "0,1"].map(Some), "{:#?}", result.coverage);

    let id = cluster.say("sbatch --parsable --array 0-2 --exclusive --wrap 'sleep 600'");
    wait_for("the tasks", || (cluster.say("squeue -h -t R -o %t") == "R\nR\nR").then_some(()));
    let node = cluster.say(&format!("squeue -h -o %N -j {id}_2"));
    let planned = cluster.0.run(&format!("locate --passive --job {id} --dry-run")).stdout;
    let is_named = |name: &&str| planned.contains(*name);
    assert_eq!(["h2", "h3", "h4"].into_iter().filter(is_named).collect::<Vec<_>>(), [node], "{planned}");
}

#[test]
#[ignore = "needs root and Slurm"]
fn the_routine_script_takes_turns_over_the_idle_nodes() {
    let cluster = Cluster::of(3);
    cluster.say("scontrol update nodename=h2 state=drain reason=repair");
    let flags = format!("--profile prolog --only compute --duration 20ms {TOLERANT}");
    for expected in ["h3", "h[3-4]"] {
        cluster.say(&format!("PATH=${{0%/*}}:$PATH {DEPLOY}/slurm/routine runs 1 5 {flags}"));
        cluster.wait_until_empty();
        let tested = cluster.0.run("history --from runs --longest-untested 9");
        assert_eq!(tested.stdout.trim(), expected, "{}", cluster.say("cat runs/*.log"));
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn where_the_nodes_are_private_an_ordinary_users_job_still_gets_its_own_gpus_and_no_others() {
    let mut cluster = Cluster::with(2, "PrivateData=nodes,jobs");
    let as_nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    cluster.say("cp $0 fleetramp; chmod 755 .; mkdir -m 777 out");
    cluster.0.program = cluster.0.path("fleetramp").display().to_string();
    cluster.0.write("say.sh", SAY_THE_GPUS);
    // Only root can enter Slurm's own root, so the job's user is changed in there.
    let inside = format!("inside-slurm {as_nobody}");
    assert!(cluster.0.shell(&format!("{inside} sinfo")).stderr.contains("denied"));
    for (request, given) in
        [("-N2 --gres gpu:2", "[0,1]"), ("-N2 -n4 --gpus-per-task 1", "[0,1]"), ("-N2", "[]")]
    {
        let result = cluster.ramp_in_a_job(&inside, request, "--worker-setup say.sh");
        let skipped = &result.coverage.skipped;
        assert!(skipped.len() == 2 && skipped.iter().all(|node| node.reason.contains(given)), "{skipped:#?}");
    }
    cluster.say(&format!("{inside} srun $0 check --level passive --state out"));
}

#[test]
#[ignore = "needs root and Slurm"]
fn ranks_that_srun_starts_as_worlds_of_their_own_give_an_error_and_no_figure() {
    let cluster = Cluster::of(2);
    let flags = format!(
        "--backend mpi --profile prolog --only collective --size 1M {} {TOLERANT}",
        setup_of("mpich")
    );
    let result = cluster.ramp_in_a_job("FLEETRAMP_MPI_LAUNCHER='srun --mpi=none'", "-N2 --exclusive", &flags);
    assert!(
        finding(&result, Code::TrialError).message.contains("MPI made it rank 0 of 1"),
        "{:#?}",
        result.findings
    );
    assert!(result.culprits.is_empty() && result.scalability_score.is_none());
}

mod quiet {
    use super::*;

    #[test]
    #[ignore = "needs root and Slurm"]
    fn through_srun_all_reduce_runs_at_the_links_rate_and_a_halved_link_is_named() {
        let cluster = Cluster::of(4);
        cluster.say(&format!("{} rate h3 100mbit", crate::lab::FABRIC));
        let flags = format!(
            "--backend mpi --only collective --size 4M --duration 500ms {} {TOLERANT}",
            setup_of("mpich")
        );
        let run = || cluster.ramp_in_a_job(THROUGH_SRUN, "-N4 --exclusive", &flags);
        // A stall of the machine leaves a suspect unresolved, and the ramp is then run once more.
        let result = Some(run()).filter(|result| result.unresolved.is_empty()).unwrap_or_else(run);
        assert_eq!(culprits(&result), ["h3"], "{:#?}", result.findings);
        let last = result.steps.iter().rfind(|step| step.busbw_bytes_per_s.is_some()).unwrap();
        let share = last.busbw_bytes_per_s.unwrap() / LINK_BYTES_PER_S;
        println!("The {} healthy hosts gave {share:.3} of the link's rate.", last.node_count);
        assert!(last.node_count == 3 && (share - 1.0).abs() < 0.08, "{last:#?} {:#?}", result.findings);
        cluster.0.assert_no_process_is_left();
    }
}
