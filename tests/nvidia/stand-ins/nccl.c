// NCCL, over a file that the ranks map. It keeps the rules of a non-blocking communicator, and every
// collective runs at a busbw of 1 GB/s for each RDMA port, or for none, and at 8 GB/s over NVLink between nodes.
// Setting up takes STANDIN_NCCL_SETUP_MS.
#include <dlfcn.h>
#include <fcntl.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "world.h"

enum { MOST_RANKS = 16 };

typedef struct {
    _Atomic int has_joined, posted, finished, has_finalized;
    char host[64], uuid[41];
    int rack, clique, nvlink_gb_per_s;
    // Where its message for each peer starts.
    size_t offsets[MOST_RANKS];
    _Alignas(8) char data[MEMORY_BYTES];
} Mailbox;

struct ncclComm {
    Mailbox *boxes;
    int rank, ranks, gpu, operations, polls_left;
    int64_t set_up_at_ns;
    bool is_set_up, is_finalizing;
};

typedef enum { ALL_REDUCE, GREATEST, REDUCE_SCATTER, ALL_GATHER, BROADCAST, EXCHANGE } Kind;

typedef struct {
    ncclComm_t comm;
    Kind kind;
    const void *from;
    void *to;
    size_t bytes;
    int root, number;
    bool are_floats;
    struct { const void *from; void *to; size_t sent, received; } peers[MOST_RANKS];
} Operation;

static Step exchange_data;
static Operation group;
static cudaStream_t group_stream;
static bool is_grouping;

static const char *variable(const char *name) { return getenv(name) ? getenv(name) : ""; }

ncclResult_t ncclGetVersion(int *version) {
    *version = setting("STANDIN_NCCL", NCCL_VERSION_CODE);
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) { return result == ncclInvalidUsage ? "invalid usage" : "an error"; }
static const char *last_error = "";
const char *ncclGetLastError(ncclComm_t comm) { return (void)comm, last_error; }

// Its last byte is not zero, so that an id that is cut short is seen.
ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    memset(id, 0, sizeof *id);
    snprintf(id->internal, sizeof *id - 1, "%s.%d.%lld", variable("STANDIN_STATE"), getpid(), (long long)now_ns());
    id->internal[sizeof *id - 1] = (char)0xee;
    int file = open(id->internal, O_RDWR | O_CREAT | O_EXCL, 0666);
    return file < 0 || ftruncate(file, MOST_RANKS * sizeof(Mailbox)) || close(file) ? ncclSystemError : ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *made, int ranks, ncclUniqueId id, int rank, ncclConfig_t *config) {
    ncclConfig_t expected = NCCL_CONFIG_INITIALIZER, given = expected;
    memcpy(&given, config, config->size < sizeof given ? config->size : sizeof given);
    bool is_as_initialised = given.magic == expected.magic && given.version <= expected.version &&
                             given.minCTAs == expected.minCTAs && !given.netName && !given.commName &&
                             given.splitShare == expected.splitShare && given.maxP2pPeers == expected.maxP2pPeers;
    int file = id.internal[sizeof id - 1] == (char)0xee ? open(id.internal, O_RDWR) : -1;
    if (!is_as_initialised || file < 0 || rank < 0 || rank >= ranks || ranks > MOST_RANKS) return ncclInvalidArgument;
    if (given.blocking != 0) misuse("a blocking communicator cannot be watched");
    if (standin_gpu() < 0) return ncclUnhandledCudaError;
    ncclComm_t comm = *made = calloc(1, sizeof **made);
    comm->boxes = mmap(NULL, MOST_RANKS * sizeof(Mailbox), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    comm->rank = rank, comm->ranks = ranks, comm->gpu = standin_gpu();
    comm->set_up_at_ns = now_ns() + setting("STANDIN_NCCL_SETUP_MS", 0) * 1000000ll;
    snprintf(comm->boxes[rank].host, sizeof comm->boxes->host, "%s", variable("NCCL_HOSTID"));
    uuid_of(comm->gpu, comm->boxes[rank].uuid);
    comm->boxes[rank].rack = setting("STANDIN_RACK", 0), comm->boxes[rank].clique = setting("STANDIN_CLIQUE", 1);
    comm->boxes[rank].nvlink_gb_per_s = has_fault("slow-rack-nvlink", 0) ? 4 : 8;
    comm->boxes[rank].has_joined = !has_fault("nccl-setup-hang", comm->gpu);
    return ncclInProgress;
}

static bool is_between_hosts(ncclComm_t comm) { return strcmp(comm->boxes[0].host, comm->boxes[comm->ranks - 1].host); }

// Returns the rate of the slowest rank's NVLink, or 0 if the traffic between hosts does not take NVLink.
static int nvlink_gb_per_s(ncclComm_t comm) {
    if (!is_between_hosts(comm) || !strcmp(variable("NCCL_MNNVL_ENABLE"), "0")) return 0;
    if (!strcmp(variable("NCCL_CUMEM_ENABLE"), "0") || has_fault("no-mnnvl", 0)) return 0;
    int least = comm->boxes[0].nvlink_gb_per_s;
    for (Mailbox *box = comm->boxes; box < comm->boxes + comm->ranks; box++) {
        if (!box->rack || box->rack != comm->boxes->rack || box->clique != comm->boxes->clique) misuse("NVLink does not join these ranks");
        if (box->nvlink_gb_per_s < least) least = box->nvlink_gb_per_s;
    }
    return least;
}

static int rdma_ports(ncclComm_t comm) {
    int ports = 0;
    for (const char *at = variable("NCCL_IB_HCA"); *at; at++) ports += *at == ':';
    return has_fault("sockets", 0) || !is_between_hosts(comm) ? 0 : ports;
}

static ncclResult_t set_up(ncclComm_t comm) {
    Mailbox *own = &comm->boxes[comm->rank], *next = &comm->boxes[(comm->rank + 1) % comm->ranks];
    if (own != next && !strcmp(own->host, next->host) && !strcmp(own->uuid, next->uuid)) return ncclInvalidUsage;
    if (is_between_hosts(comm) && strcmp(variable("NCCL_ALGO"), "Ring") && !setting("STANDIN_ANY_ALGORITHM", 0))
        misuse("a scored step needs the ring");
    bool has_a_rail = *variable("NCCL_IB_HCA") == '=' || *variable("NCCL_SOCKET_IFNAME") == '=';
    if (is_between_hosts(comm) && strcmp(variable("NCCL_MNNVL_ENABLE"), has_a_rail ? "0" : "1"))
        misuse("NVLink between nodes has to be off on a rail, and on otherwise");
    if (nvlink_gb_per_s(comm) && has_fault("no-imex", 0)) {
        last_error = "MNNVL cannot be used here; see the IMEX daemon";
        return ncclSystemError;
    }
    if (!dlopen("libnvidia-ml.so.1", RTLD_NOW)) return ncclSystemError;
    FILE *log = strcmp(variable("NCCL_DEBUG"), "INFO") ? NULL : fopen(variable("NCCL_DEBUG_FILE"), "w");
    if (log && own != next) {
        const char *inside = has_fault("shared-memory", 0) ? "SHM/direct/direct" : "P2P/CUMEM";
        const char *rdma = has_fault("no-gpudirect", 0) ? "NET/IB/0" : "NET/IB/0/GDRDMA";
        const char *route = !strcmp(own->host, next->host) ? inside
                            : nvlink_gb_per_s(comm)        ? "P2P/MNNVL"
                            : rdma_ports(comm)             ? rdma
                                                           : "NET/Socket/0";
        fprintf(log, "host:1:1 [0] NCCL INFO Channel 00/0 : %d[0] -> 0[0] via %s\n", comm->rank, route);
    }
    if (log) fclose(log);
    comm->is_set_up = true;
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state) {
    bool waits = (comm->polls_left > 0 && comm->polls_left--) || now_ns() < comm->set_up_at_ns;
    for (int peer = 0; peer < comm->ranks; peer++)
        waits |= !comm->boxes[peer].has_joined || (comm->is_finalizing && !comm->boxes[peer].has_finalized);
    *state = waits ? ncclInProgress : comm->is_set_up ? ncclSuccess : set_up(comm);
    // Only now is a group on its stream, so an event that was recorded sooner times nothing.
    if (!waits && group.comm && !is_grouping) {
        standin_enqueue(group_stream, exchange_data, &group, sizeof group);
        group.comm = NULL;
    }
    return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
    comm->is_finalizing = comm->boxes[comm->rank].has_finalized = true;
    return ncclInProgress;
}

// The real one ends by selecting the calling thread's device again, which is the first if it had none.
static void check_thread(ncclComm_t comm) {
    if (standin_gpu() != comm->gpu) misuse("ending a communicator on this thread makes a context on the first GPU");
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    check_thread(comm);
    return comm->is_finalizing ? ncclSuccess : ncclInvalidUsage;
}

// It leaves a mark for the tests, and on a hung GPU it blocks, as the real one can.
ncclResult_t ncclCommAbort(ncclComm_t comm) {
    char path[256];
    check_thread(comm);
    snprintf(path, sizeof path, "%s.aborted", variable("STANDIN_STATE"));
    close(open(path, O_WRONLY | O_CREAT, 0666));
    while (has_fault("nccl-hang", comm->gpu)) pause();
    return ncclSuccess;
}

static void post(Operation *own, Mailbox *box) {
    size_t end = 0, times = own->kind == REDUCE_SCATTER ? own->comm->ranks : 1;
    if (own->kind != EXCHANGE) memcpy(box->data, own->from, own->bytes * times);
    for (int peer = 0; own->kind == EXCHANGE && peer < own->comm->ranks; end += own->peers[peer++].sent) {
        box->offsets[peer] = end;
        if (own->peers[peer].sent) memcpy(box->data + end, own->peers[peer].from, own->peers[peer].sent);
    }
    if (has_fault("nccl-wrong", own->comm->gpu) && own->kind != GREATEST) box->data[15] ^= 1;
    box->posted = own->number;
}

// Returns the bytes that busbw counts.
static double collect(Operation *own) {
    int rank = own->comm->rank, ranks = own->comm->ranks;
    size_t bytes = own->bytes, all = 0;
    if (own->kind == ALL_REDUCE || own->kind == REDUCE_SCATTER) memset(own->to, 0, bytes);
    for (int peer = 0; peer < ranks; peer++) {
        Mailbox *box = &own->comm->boxes[peer];
        uint32_t *words = (uint32_t *)(box->data + (own->kind == REDUCE_SCATTER ? rank * bytes : 0));
        switch (own->kind) {
        case ALL_REDUCE: case REDUCE_SCATTER:
            for (size_t at = 0; at < bytes / 4; at++) {
                if (own->are_floats) ((float *)own->to)[at] += ((float *)words)[at];
                else ((uint32_t *)own->to)[at] += words[at];
            }
            break;
        case GREATEST:
            memcpy(&all, words, 8);
            if (peer == 0 || all > *(uint64_t *)own->to) *(uint64_t *)own->to = all;
            break;
        case ALL_GATHER: memcpy((char *)own->to + peer * bytes, words, bytes); break;
        case BROADCAST: if (peer == own->root) memcpy(own->to, words, bytes); break;
        case EXCHANGE:
            if (own->peers[peer].received) memcpy(own->peers[peer].to, box->data + box->offsets[rank], own->peers[peer].received);
            all += peer == rank ? 0 : own->peers[peer].received;
        }
    }
    switch (own->kind) {
    case ALL_REDUCE: return 2.0 * bytes * (ranks - 1) / ranks;
    case REDUCE_SCATTER: case ALL_GATHER: return bytes * (ranks - 1);
    case BROADCAST: return bytes;
    case EXCHANGE: return all;
    default: return 0;
    }
}

static bool exchange_data(void *argument) {
    Operation *own = argument;
    ncclComm_t comm = own->comm;
    Mailbox *box = &comm->boxes[comm->rank];
    if (has_fault("nccl-hang", comm->gpu) && own->number > 5) return false;
    if (box->posted < own->number) {
        for (int peer = 0; peer < comm->ranks; peer++) {
            if (comm->boxes[peer].finished < own->number - 1) return false;
        }
        post(own, box);
    }
    for (int peer = 0; peer < comm->ranks; peer++) {
        if (comm->boxes[peer].posted < own->number) return false;
    }
    int gb_per_s = nvlink_gb_per_s(comm) ? nvlink_gb_per_s(comm) : rdma_ports(comm) ? rdma_ports(comm) : 1;
    standin_spend(collect(own) / 1e6 / gb_per_s);
    standin_collectives_done += own->kind != GREATEST;
    box->finished = own->number;
    return true;
}

static bool is_ready(ncclComm_t comm) { return comm->is_set_up && !comm->polls_left && !comm->is_finalizing; }

static ncclResult_t queue(Operation own, size_t sent, size_t received, cudaStream_t stream) {
    if (!is_ready(own.comm) || is_grouping || group.comm) return ncclInvalidUsage;
    if (!standin_is_on_device(own.from, sent) || !standin_is_on_device(own.to, received)) return ncclInvalidArgument;
    own.number = ++own.comm->operations;
    standin_enqueue(stream, exchange_data, &own, sizeof own);
    return ncclSuccess;
}

#define OPERATION(its_kind, its_bytes) \
    (Operation){.comm = comm, .kind = its_kind, .from = from, .to = to, .bytes = its_bytes, .are_floats = type == ncclFloat32}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t reduction,
                           ncclComm_t comm, cudaStream_t stream) {
    if (type == ncclUint64 && reduction == ncclMax && count == 1) return queue(OPERATION(GREATEST, 8), 8, 8, stream);
    if ((type != ncclUint32 && type != ncclFloat32) || reduction != ncclSum) return ncclInvalidArgument;
    return queue(OPERATION(ALL_REDUCE, 4 * count), 4 * count, 4 * count, stream);
}

ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t reduction,
                               ncclComm_t comm, cudaStream_t stream) {
    if ((type != ncclUint32 && type != ncclFloat32) || reduction != ncclSum) return ncclInvalidArgument;
    return queue(OPERATION(REDUCE_SCATTER, 4 * count), 4 * count * comm->ranks, 4 * count, stream);
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
    if (type != ncclUint32) return ncclInvalidArgument;
    return queue(OPERATION(ALL_GATHER, 4 * count), 4 * count, 4 * count * comm->ranks, stream);
}

ncclResult_t ncclBroadcast(const void *from, void *to, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t stream) {
    if (type != ncclUint32 || root < 0 || root >= comm->ranks) return ncclInvalidArgument;
    Operation own = OPERATION(BROADCAST, 4 * count);
    own.root = root;
    return queue(own, 4 * count, 4 * count, stream);
}

ncclResult_t ncclGroupStart(void) {
    if (is_grouping || group.comm) return ncclInvalidUsage;
    group = (Operation){.kind = EXCHANGE}, is_grouping = true;
    return ncclSuccess;
}

// Outside a group, a ring of sends would block for ever.
static bool join_group(const void *data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
    group.comm = comm, group_stream = stream;
    return is_grouping && is_ready(comm) && type == ncclUint32 && peer >= 0 && peer < comm->ranks &&
           standin_is_on_device(data, 4 * count);
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
    if (!join_group(from, count, type, peer, comm, stream)) return ncclInvalidArgument;
    group.peers[peer].from = from, group.peers[peer].sent = 4 * count;
    return ncclSuccess;
}

ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
    if (!join_group(to, count, type, peer, comm, stream)) return ncclInvalidArgument;
    group.peers[peer].to = to, group.peers[peer].received = 4 * count;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
    if (!is_grouping || !group.comm) return ncclInvalidUsage;
    is_grouping = false, group.number = ++group.comm->operations, group.comm->polls_left = 1;
    return ncclInProgress;
}
