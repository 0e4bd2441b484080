#!/bin/bash
# Real verbs: Soft-RoCE in emulated Linux guests that see this machine's files. Needs root.
#
#   rdma.sh up [N]            N guests (default 2) on one switch
#   rdma.sh exec HOST CMD...  run CMD on a guest by ssh, or with the HOST "head" beside the guests
#   rdma.sh rate HOST RATE    reshape one link in both directions, such as rate h2 5mbit, or none
#   rdma.sh mtu HOST BYTES    have the host's switch port drop larger frames
#   rdma.sh down
#
# Guest hI is 10.78.0.I on eth0, which carries rxe0, and 10.79.0.I on the management network. There is no
# route out. A guest's writes stay in its own memory, and it caches what it reads: build first.
# Packages: busybox-static cpio kmod xz-utils iproute2 openssh-server ibverbs-providers. QEMU and the guests' kernel
# are downloaded from Debian on first use, and are unpacked into the cache without being installed.
set -euo pipefail

NAME=${NAME:-rdma}
STATE=${STATE:-/tmp/lab-$NAME}
KERNEL=${KERNEL:-${XDG_CACHE_HOME:-$HOME/.cache}/fleetramp-tests/rdma} # made on first use
RATE=${RATE:-10mbit} # keep it well under what emulation can carry
BURST=${BURST:-32kb}
QUEUE=${QUEUE:-4mb} # RoCE has no congestion control here, and recovers badly from drops
MTU=${MTU:-4200}    # room for RoCE's largest packet, 4096
MEMORY=${MEMORY:-1G}
CPUS=${CPUS:-1}
CPU=${CPU:-Nehalem} # emulating wider vectors is slower than doing without
LIMIT=${LIMIT:-1800} # seconds, after which a forgotten guest is stopped

download() { # folder
    local apt=(-qq -o APT::Sandbox::User=root) image parts qemu
    image=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image-/ { print $2 }')
    # Newer kernels come in several packages.
    mapfile -t parts < <(apt-cache depends "$image" | awk '/Depends: linux-(base|binary|modules)-[0-9]/ { print $2 }')
    # Installing QEMU could remove a newer qemu-utils, so it is only unpacked, with what it lacks here.
    mapfile -t qemu < <(apt-get -s install --no-install-recommends qemu-system-x86 | awk '$1 == "Inst" { print $2 }')
    env -C "$1" apt-get "${apt[@]}" download "$image" "${parts[@]}" "${qemu[@]}"
}

# The kernel is unpacked, never installed. Its initramfs only mounts this machine's root.
prepare() {
    [[ -f $KERNEL/initrd ]] && return
    local work=$KERNEL/work deb version module n=10
    mkdir -p "$work"/initrd/{bin,modules,lower,rw,new}
    download "$work"
    for deb in "$work"/*.deb; do dpkg -x "$deb" "$KERNEL"; done
    [[ -d $KERNEL/lib/modules ]] || ln -s usr/lib "$KERNEL/lib"
    version=$(basename "$KERNEL"/lib/modules/*)
    cp "$(find "$KERNEL"/*/ -name 'vmlinuz*' -type f -print -quit)" "$KERNEL/vmlinuz"
    depmod -b "$KERNEL" "$version"
    while read -r module; do
        n=$((n + 1))
        xz -dcf "$module" >"$work/initrd/modules/$n.ko"
    done < <(modprobe -d "$KERNEL" -S "$version" -a --show-depends virtio_pci virtio_net \
        9pnet_virtio 9p overlay crc32_generic rdma_rxe rdma_ucm sch_netem 2>/dev/null |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }')
    cp /bin/busybox "$work/initrd/bin"
    install /dev/stdin "$work/initrd/init" <<'INIT'
#!/bin/busybox sh
for module in /modules/*; do busybox insmod "$module"; done
set -e
plan9=trans=virtio,version=9p2000.L,msize=512000
busybox mount -t 9p -o "ro,cache=loose,$plan9" root /lower
busybox mount -t tmpfs rw /rw
busybox mkdir /rw/upper /rw/work
busybox mount -t overlay -o lowerdir=/lower,upperdir=/rw/upper,workdir=/rw/work root /new
exec busybox switch_root /new /bin/bash "$STATE/self" boot "$HOST"
INIT
    (cd "$work/initrd" && find . | cpio -o -H newc --quiet) >"$work/initrd.cpio"
    mv "$work/initrd.cpio" "$KERNEL/initrd"
    rm -rf "$work"
}

# This is a guest's first process, which sets it up and then serves ssh.
boot() {
    export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root
    export -n STATE KERNEL MTU HOST # from the kernel command line; jobs must not inherit them
    mount -t proc proc /proc
    mount -t sysfs sys /sys
    mount -t devtmpfs dev /dev
    mkdir -p /dev/{pts,shm} /lib/modules
    mount -t devpts pts /dev/pts
    mount -t tmpfs shm /dev/shm
    mount -t tmpfs run /run
    ln -s /proc/self/fd /dev/fd
    ln -s fd/0 /dev/stdin
    ln -s fd/1 /dev/stdout
    ln -s fd/2 /dev/stderr
    mount --bind "$KERNEL/lib/modules" /lib/modules
    cp --remove-destination "$STATE"/{hosts,nsswitch.conf} /etc
    hostname "$1"
    ulimit -l unlimited -n 65536
    ip -batch - <<IP
link set lo up
link set eth0 addrgenmode none
link set eth0 mtu $MTU up
addr add 10.78.0.${1#h}/24 dev eth0
link set eth1 up
addr add 10.79.0.${1#h}/24 dev eth1
IP
    rdma link add rxe0 type rxe netdev eth0
    mkdir /run/sshd
    /usr/sbin/sshd -f /dev/null -h "$STATE/key" -o "AuthorizedKeysFile=$STATE/key.pub" -o StrictModes=no \
        -o PasswordAuthentication=no
    echo "$1 is ready"
    while :; do sleep 3600; done
}

alive() { kill -0 "$(<"$STATE/$1.pid")" 2>/dev/null; }

wait_for() { # host
    until grep -q "$1 is ready" "$STATE/$1.log"; do
        alive "$1" || { echo "$1 has stopped:" >&2; sed '/Kernel panic/q' "$STATE/$1.log" | tail >&2; return 1; }
        sleep 0.2
    done
}

# All commands for one guest share a connection, since a key exchange takes seconds under emulation.
on() {
    # shellcheck disable=SC2016
    [[ $1 != head ]] || exec ip netns exec "$NAME" unshare --uts sh -ec '
        hostname head
        mount --bind "$1/hosts" /etc/hosts
        mount --bind "$1/nsswitch.conf" /etc/nsswitch.conf
        shift
        exec "$@"' - "$STATE" "${@:2}"
    exec ip netns exec "$NAME" ssh -F /dev/null -i "$STATE/key" -o IdentitiesOnly=yes -o BatchMode=yes \
        -o LogLevel=error -o KexAlgorithms=curve25519-sha256 -o StrictHostKeyChecking=no \
        -o UserKnownHostsFile=/dev/null -o ControlMaster=auto -o ControlPersist=yes \
        -o "ControlPath=$STATE/$1.ssh" "10.79.0.${1#h}" "${@:2}"
}

rate() {
    local tbf=(root tbf rate "$2" burst "$BURST" limit "$QUEUE")
    [[ $2 != none ]] || tbf=(root pfifo limit 4096)
    tc -n "$NAME" qdisc replace dev "$1" "${tbf[@]}"
    tc -n "$NAME" qdisc replace dev "$1-out" "${tbf[@]}"
}

mtu() { ip -n "$NAME" link set "$1" mtu "$2"; }

# Shaping is done outside the guests: tap -- bridge -- shaped veth -- switch.
plug() {
    ip -n "$NAME" -batch - <<IP
tuntap add $1-tap mode tap
link add $1-nic up type bridge
link add $1 type veth peer name $1-out
link set $1-tap mtu $MTU master $1-nic up
link set $1-out mtu $MTU master $1-nic up
link set $1 mtu $MTU master sw up
tuntap add $1-admin mode tap
link set $1-admin master admin up
IP
    rate "$1" "$RATE"
}

start() {
    : >"$STATE/$1.log"
    local lib=$KERNEL/usr/lib/x86_64-linux-gnu
    PATH=$PATH:$KERNEL/usr/bin LD_LIBRARY_PATH=$lib:$KERNEL/lib/x86_64-linux-gnu QEMU_MODULE_DIR=$lib/qemu \
        ip netns exec "$NAME" timeout "$LIMIT" qemu-system-x86_64 -nodefaults -display none -no-reboot \
        -L "$KERNEL/usr/share/qemu" -L "$KERNEL/usr/share/seabios" \
        -accel tcg -machine q35 -cpu "$CPU" -smp "$CPUS" -m "$MEMORY" -serial stdio \
        -kernel "$KERNEL/vmlinuz" -initrd "$KERNEL/initrd" \
        -append "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check tsc=reliable cryptomgr.notests STATE=$STATE KERNEL=$KERNEL MTU=$MTU HOST=$1" \
        -virtfs local,path=/,mount_tag=root,security_model=none,multidevs=remap,readonly=on \
        -netdev "tap,id=net,ifname=$1-tap,script=no,downscript=no" \
        -device "virtio-net-pci,netdev=net,romfile=,rx_queue_size=1024,mac=$(printf '52:54:00:4e:00:%02x' "${1#h}")" \
        -netdev "tap,id=admin,ifname=$1-admin,script=no,downscript=no" \
        -device "virtio-net-pci,netdev=admin,romfile=,mac=$(printf '52:54:00:4f:00:%02x' "${1#h}")" \
        </dev/null >"$STATE/$1.log" 2>&1 &
    echo $! >"$STATE/$1.pid"
    disown
}

up() {
    local n=${1:-2} i
    prepare
    mkdir "$STATE"
    ip netns add "$NAME" || { rmdir "$STATE"; exit 1; }
    trap down EXIT
    ssh-keygen -q -t ed25519 -N '' -f "$STATE/key"
    cp "$0" "$STATE/self"
    printf '%s: files\n' passwd group shadow hosts services protocols >"$STATE/nsswitch.conf"
    printf '127.0.0.1 localhost\n10.79.0.254 head\n' >"$STATE/hosts"
    for ((i = 1; i <= n; i++)); do echo "10.79.0.$i h$i"; done >>"$STATE/hosts"
    ip netns exec "$NAME" sysctl -qe net.ipv6.conf.default.disable_ipv6=1
    ip -n "$NAME" -batch - <<IP
link set lo up
link add sw mtu $MTU up type bridge
link add admin up type bridge
addr add 10.79.0.254/24 dev admin
IP
    for ((i = 1; i <= n; i++)); do
        plug "h$i"
        start "h$i"
    done
    for ((i = 1; i <= n; i++)); do
        wait_for "h$i"
        (on "h$i" true) </dev/null >/dev/null 2>>"$STATE/log"
    done
    trap - EXIT
}

down() {
    [[ -d $STATE ]] || return 0
    ip netns pids "$NAME" | xargs -r kill -KILL 2>/dev/null || true
    ip netns del "$NAME"
    rm -rf "$STATE"
}

case ${1:-} in
up | rate | mtu | down | prepare | boot) "$@" ;;
exec) on "${@:2}" ;;
*) sed -n '2,13s/^# \?//p' "$0" >&2; exit 2 ;;
esac
