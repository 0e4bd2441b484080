#!/bin/bash
# A real Slurm cluster on its own fabric.sh hosts: slurmctld on h1, and slurmd on NODES (2) hosts from h2,
# each with two made-up GPUs. Needs root.
#
#   slurm.sh up [PROLOG]  PROLOG becomes $STATE/prolog, which may be rewritten between jobs
#   slurm.sh exec CMD...  run a Slurm client on h1, e.g. exec srun -N2 hostname
#   slurm.sh down
#
# SLURM_EXTRA is appended to slurm.conf, e.g. SLURM_EXTRA=PrologFlags=Alloc. SLURM_SUITE is the Debian suite
# that Slurm comes from, by default sid.
set -euo pipefail

PATH=$("$(dirname "$0")/slurm-suite.sh" "${SLURM_SUITE:-sid}"):$PATH:/usr/sbin
export NAME=${NAME:-slurm}
export STATE=${STATE:-/tmp/lab-$NAME}
export SLURM_CONF=$STATE/slurm.conf
NODES=${NODES:-2}
FABRIC=$(dirname "$(readlink -f "$0")")/fabric.sh

start() { # name host command...
    "$FABRIC" exec "${@:2}" </dev/null >"$STATE/$1.log" 2>&1 &
    echo $! >"$STATE/$1.daemon.pid"
    disown
}

wait_until() {
    for _ in {1..300}; do "$@" && return; sleep 0.1; done
    tail "$STATE"/*.log >&2
    return 1
}

nodes_idle() { [[ $("$FABRIC" exec h1 sinfo -h -o '%D %t' 2>/dev/null) == "$NODES idle" ]]; }

up() {
    "$FABRIC" up $((NODES + 1))
    trap down EXIT
    local node plugin
    mkdir "$STATE/ctld"
    install -m 755 "${1:-/bin/true}" "$STATE/prolog"
    cat >"$SLURM_CONF" <<CONF
ClusterName=lab
SlurmctldHost=h1
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=/dev/shm/munge.socket
StateSaveLocation=$STATE/ctld
SlurmdSpoolDir=$STATE/%n.spool
SlurmctldPidFile=$STATE/slurmctld.pid
SlurmdPidFile=$STATE/slurmd-%n.pid
# PMIx needs a separate directory for each node.
TmpFS=$STATE/%n.tmp
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,bf_interval=1,sched_min_interval=0
Prolog=$STATE/prolog
GresTypes=gpu
NodeName=h[2-$((NODES + 1))] CPUs=2 Gres=gpu:2
PartitionName=lab Nodes=ALL Default=YES State=UP
${SLURM_EXTRA:-}
CONF
    # Slurm wants one device file per GPU; any character device will do.
    mknod "$STATE/gpu0" c 1 3
    mknod "$STATE/gpu1" c 1 5
    echo "Name=gpu File=$STATE/gpu[0-1]" >"$STATE/gres.conf"
    # No cgroups are used. Slurm 22.05 cannot be told so, and its autodetection fails without /sys/fs/cgroup.
    if [[ ${SLURM_SUITE:-} == bookworm ]]; then plugin=cgroup/v1; else plugin=disabled; fi
    echo "CgroupPlugin=$plugin" >"$STATE/cgroup.conf"

    mungekey --create --keyfile "$STATE/munge.key"
    # Each host has its own, since munged takes a message that it has already decoded for a replay.
    for node in $(seq -f 'h%g' $((NODES + 1))); do
        start "munged-$node" "$node" munged --foreground --socket /dev/shm/munge.socket --key-file "$STATE/munge.key" \
            --pid-file "$STATE/munged-$node.pid" --seed-file "$STATE/munged-$node.seed" --origin 127.0.0.1
        wait_until "$FABRIC" exec "$node" test -S /dev/shm/munge.socket
    done
    start slurmctld h1 slurmctld -D
    wait_until grep -qs "Running as primary" "$STATE/slurmctld.log"
    for node in $(seq -f 'h%g' 2 $((NODES + 1))); do
        mkdir "$STATE/$node.spool"
        start "slurmd-$node" "$node" slurmd -D -N "$node"
    done
    wait_until nodes_idle
    trap - EXIT
}

down() {
    cat "$STATE"/*.daemon.pid 2>/dev/null | xargs -r kill 2>/dev/null || true
    "$FABRIC" down
}

case ${1:-} in
up | down) "$@" ;;
exec) exec "$FABRIC" exec h1 "${@:2}" ;;
*) sed -n '2,10s/^# \?//p' "$0" >&2; exit 2 ;;
esac
