//! The Helm chart and the marking of nodes, against a real API server, controller manager and scheduler.
//!
//! There is no kubelet. The tests run the containers' commands themselves, with folders in place of volumes.

use std::process::Command;

use fleetramp_model::result::RunResult;
use serde_json::Value;

use super::Lab;
use crate::deploy::DEPLOY;
use crate::harness::Running;
use crate::processes::wait_for;

const KUBE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/kube.sh");

/// The control plane is on the loopback of a host of its own. It has the nodes h1 to h4.
struct Cluster(Lab);

impl Cluster {
    fn with_chart(values: &str) -> Self {
        let mut lab = Lab::of(1, &[]);
        let state = format!("STATE={}", lab.scratch.path("kube").display());
        let up = Command::new("env")
            .args(&lab.scratch.prefix[1..])
            .args(["env", &state, KUBE, "up", "4"])
            .status();
        assert!(up.unwrap().success());
        let account = format!("FLEETRAMP_KUBERNETES_ACCOUNT={}", lab.scratch.path("account").display());
        let in_a_pod = ["KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT=24010", &account];
        lab.scratch.prefix.extend(
            [&["env", &state], &in_a_pod[..], &[KUBE, "exec"]].concat().into_iter().map(String::from),
        );
        let cluster = Self(lab);
        cluster.say(&format!("helm install fleetramp {DEPLOY}/kubernetes/fleetramp {values}"));
        cluster.say("mkdir account; cp kube/apiserver.crt account/ca.crt; kubectl create token fleetramp >account/token");
        cluster
    }

    #[track_caller]
    fn say(&self, command: &str) -> String {
        let ended = self.0.scratch.shell(&format!("set -e; {command}"));
        assert_eq!(ended.code, Some(0), "{command}: {ended:?}");
        ended.stdout.trim().to_owned()
    }

    /// Waits until this many of the component's pods have a node.
    fn scheduled(&self, component: &str, count: usize) -> Vec<Value> {
        let command = format!(
            "kubectl get pods -o json -l app.kubernetes.io/component={component} --field-selector spec.nodeName!="
        );
        wait_for(component, || {
            let pods: Value = serde_json::from_str(&self.say(&command)).unwrap();
            pods["items"].as_array().filter(|pods| pods.len() == count).cloned()
        })
    }

    /// Returns the container's command for a shell, with the pod's volumes under a folder that has its name.
    fn command_of(&self, pod: &Value, container: &Value) -> String {
        let (name, node) =
            (pod["metadata"]["name"].as_str().unwrap(), pod["spec"]["nodeName"].as_str().unwrap());
        let root = self.0.scratch.path(name).display().to_string();
        let words = ["command", "args"].into_iter().flat_map(|key| container[key].as_array()).flatten();
        let here = |word: &Value| {
            let word = word.as_str().unwrap().replace("$(NODE_NAME)", node).replace("$(POD_NAME)", name);
            let word =
                word.replace("/etc/", &format!("{root}/etc/")).replace("/var/", &format!("{root}/var/"));
            word.replace("=fleetramp:7420", "=127.0.0.1:7420")
        };
        let words: Vec<_> = words.map(here).collect();
        format!("PATH=${{0%/*}}:$PATH exec {}", shlex::try_join(words.iter().map(String::as_str)).unwrap())
    }

    /// Runs the pod's first container, after the one that issues its certificate.
    fn start(&self, pod: &Value) -> Running<'_> {
        self.say(&format!(
            "mkdir -p {0}/etc/fleetramp/authority {0}/etc/fleetramp/tls; for file in ca.pem ca-key.pem; do
             kubectl get secret fleetramp-authority --template \"{{{{index .data \\\"$file\\\" | base64decode}}}}\" >{0}/etc/fleetramp/authority/$file; done",
            pod["metadata"]["name"].as_str().unwrap()
        ));
        self.say(&self.command_of(pod, &pod["spec"]["initContainers"][0]));
        let shell = ["sh".into(), "-c".into(), self.command_of(pod, &pod["spec"]["containers"][0])];
        self.0.scratch.start_after(&[&self.0.scratch.prefix[..], &shell].concat(), "")
    }

    /// Describes each node by its taints, its cordon and our condition.
    fn marks(&self) -> Vec<String> {
        let fields = r#"{range .items[*]}{.spec.taints[*].key};{.spec.unschedulable};{.status.conditions[?(@.type=="FleetrampUnhealthy")].status}{"\n"}{end}"#;
        let listed = self.say(&format!("kubectl get nodes -o jsonpath='{fields}'"));
        // The cordon's own taint comes and goes with a controller that is not running.
        listed.replace("node.kubernetes.io/unschedulable", "").lines().map(String::from).collect()
    }

    /// Runs one turn of the check beside this worker, and returns what it logged.
    fn check(&self, pod: &Value, expect: &str) -> String {
        let mut container = pod["spec"]["containers"][1].clone();
        container["command"].as_array_mut().unwrap().drain(..4);
        self.0.scratch.shell(&format!("{} --expect {expect}", self.command_of(pod, &container))).stderr
    }
}

#[test]
#[ignore = "needs root and Kubernetes"]
fn the_chart_installs_with_its_defaults_and_its_job_ramps_along_the_nodes_labels() {
    let cluster = Cluster::with_chart("");
    let (coordinator, workers) = (cluster.scheduled("coordinator", 1), cluster.scheduled("worker", 4));
    assert!(cluster.check(&workers[0], "count=8").is_empty() && cluster.marks() == [";;"; 4]);
    assert_eq!(
        cluster.0.scratch.shell("kubectl auth can-i patch nodes --token $(cat account/token)").stdout,
        "no\n"
    );

    cluster.say("kubectl label nodes h1 h3 fleetramp/leaf=a; kubectl label nodes h2 h4 fleetramp/leaf=b");
    let flags = r#"["--profile=prolog","--only=compute","--duration=50ms","--cpu-least-effect=100"]"#;
    cluster.say("kubectl cordon h1 h2 h3 h4");
    let upgrade = format!("helm upgrade fleetramp {DEPLOY}/kubernetes/fleetramp --reuse-values");
    cluster.say(&format!("{upgrade} --set ramp.name=first --set-json 'ramp.args={flags}'"));
    let job = &cluster.scheduled("ramp", 1)[0];
    let mut coordinator = cluster.start(&coordinator[0]);
    coordinator.wait_for_line("listening on");
    let _workers: Vec<_> = workers
        .iter()
        .map(|pod| cluster.start(pod))
        .map(|mut worker| (worker.wait_for_line("connected to the coordinator"), worker))
        .collect();
    let ended = cluster.start(job).wait();
    assert_eq!(ended.code, Some(0), "{ended:?}");
    let reports = format!("{0}/var/lib/fleetramp-reports/{0}", job["metadata"]["name"].as_str().unwrap());
    let result: RunResult =
        serde_json::from_str(&cluster.0.scratch.read(&format!("{reports}/result.json"))).unwrap();
    assert!(
        result.coverage.tested == 4 && cluster.0.scratch.path(&format!("{reports}/report.html")).exists()
    );
    assert!(result.nodes.iter().all(|node| node.leaf.as_deref()
        == Some(if ["h1", "h3"].contains(&node.name.as_str()) { "a" } else { "b" })));

    cluster.say(&format!(
        "{upgrade} --set routine.schedule='0 3 1 1 *',routine.nodes=2 --set-json 'routine.args={flags}'"
    ));
    cluster.say("kubectl create job nightly --from cronjob/fleetramp-routine");
    let ended = cluster.start(&cluster.scheduled("routine", 1)[0]).wait();
    assert!(ended.code == Some(0) && ended.stdout.contains("2 of 2 nodes"), "{ended:?}");
    cluster.say("kubectl delete job nightly");

    cluster.say(&format!("{upgrade} --set image.tag=next"));
    assert_eq!(cluster.say("kubectl get jobs -o name"), "job.batch/fleetramp-ramp-first");
    cluster.say(&format!("{upgrade} --set storageClass=fast,tls.generate=false,ramp.name=second"));
    assert_eq!(cluster.say("kubectl get pvc -o name").lines().count(), 2);
}

#[test]
#[ignore = "needs root and Kubernetes"]
fn a_failing_node_is_marked_and_a_repaired_one_cleared_within_the_cap_and_others_marks_stay() {
    let cluster = Cluster::with_chart("--set action=drain");
    let mut workers = cluster.scheduled("worker", 4);
    workers.sort_by_key(|pod| pod["spec"]["nodeName"].to_string());
    cluster.say("kubectl cordon h2; kubectl taint node h2 repair=fan:NoSchedule");
    let logs: Vec<_> = workers[..3].iter().map(|pod| cluster.check(pod, "count=8")).collect();
    let marked = ["fleetramp/unhealthy;;True", "repair fleetramp/unhealthy;true;True", ";;", ";;"];
    assert_eq!(cluster.marks(), marked, "{logs:#?}");
    assert!(logs[2].contains("no more than 2 nodes may be"), "{logs:#?}");
    assert!(
        cluster.say("kubectl describe node h1").contains("fleetramp: not_as_expected: h1: not as expected")
    );

    // The scheduler keeps an ordinary pod off the marked node.
    cluster.say(r#"kubectl run job --image x --overrides '{"spec": {"nodeSelector": {"kubernetes.io/hostname": "h1"}}}'"#);
    let scheduling =
        || cluster.say("kubectl get pod job -o jsonpath='{.spec.nodeName}{.status.conditions[0].message}'");
    wait_for("the scheduler's refusal", || scheduling().contains("taint").then_some(()));

    // One node is repaired, and an administrator takes the other's taint off.
    cluster.say("kubectl taint node h2 fleetramp/unhealthy-");
    for pod in &workers[..2] {
        cluster.check(pod, "count=0");
    }
    assert_eq!(cluster.marks(), [";;False", "repair;true;False", ";;", ";;"]);
    wait_for("the pod to get its node", || (scheduling() == "h1").then_some(()));
}
