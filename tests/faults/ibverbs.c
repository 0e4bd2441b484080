/* A stand-in for libibverbs, with InfiniBand devices ib0 to ib7 that join the queue pairs of one process. A write
 * completes at once. It is compiled against the real header, and aborts at what the manual forbids.
 *
 *   IBV_BYTES_PER_S  a write takes as long as it would at this rate
 *   IBV_NO_COPY      large writes move no data, so that only posting and polling cost time
 *   IBV_FAULTS       such as "slow:1,wrong:2", for devices by their numbers; grep for has_fault
 *   IBV_LOG          a file that gets a line for each registration of a GPU's memory */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#undef ibv_query_port
#undef ibv_reg_mr

enum { DEVICES = 8, MOST = 1 << 16 };

typedef struct {
    struct ibv_mr mr;
    bool is_on_gpu;
} Region;

typedef struct {
    struct ibv_cq cq;
    struct ibv_wc *entries;
    /* For a write's completion, this has how many places it frees in its send queue. */
    unsigned *freed;
    unsigned head, tail;
    bool is_armed;
} Completions;

typedef struct {
    struct ibv_qp qp;
    struct ibv_qp_cap cap;
    struct ibv_qp_attr to;
    unsigned in_send_queue, unsignalled, receives;
    uint64_t receive_id;
    /* These immediate values wait for a receive request, as a real sender would. */
    uint32_t *waiting;
    unsigned first_waiting, end_waiting;
} Pair;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ibv_device devices[DEVICES];
static Region *regions[MOST];
static Pair *pairs[MOST];
static unsigned region_count, pair_count;
static const char *faults;
static double bytes_per_s;
static bool copies;

#define LOCKED __attribute__((cleanup(unlock))) int held = pthread_mutex_lock(&lock)
static void unlock(int *unused) { (void)unused, pthread_mutex_unlock(&lock); }

#define MUST(condition) ((condition) ? (void)0 : (fprintf(stderr, "misuse of verbs: %s\n", #condition), abort()))

__attribute__((constructor)) static void start(void) {
    faults = getenv("IBV_FAULTS");
    bytes_per_s = getenv("IBV_BYTES_PER_S") ? atof(getenv("IBV_BYTES_PER_S")) : 0;
    copies = !getenv("IBV_NO_COPY");
    for (int number = 0; number < DEVICES; number++) {
        sprintf(devices[number].name, "ib%d", number);
        devices[number].transport_type = IBV_TRANSPORT_IB;
    }
}

static int number_of(struct ibv_context *context) { return context->device - devices; }

static bool has_fault(const char *kind, struct ibv_context *context) {
    char word[40];
    return faults && sprintf(word, "%s:%d", kind, number_of(context)) && strstr(faults, word);
}

static void complete(struct ibv_cq *cq, struct ibv_wc entry, unsigned freed) {
    Completions *own = (Completions *)cq;
    MUST(own->tail - own->head < (unsigned)cq->cqe);
    own->entries[own->tail % cq->cqe] = entry;
    own->freed[own->tail++ % cq->cqe] = freed;
    if (own->is_armed) eventfd_write(cq->channel->fd, 1);
    own->is_armed = false;
}

static void deliver(Pair *pair) {
    for (; pair->receives && pair->first_waiting != pair->end_waiting; pair->receives--) {
        uint32_t value = pair->waiting[pair->first_waiting++ % MOST];
        struct ibv_wc entry = {.wr_id = pair->receive_id, .opcode = IBV_WC_RECV_RDMA_WITH_IMM, .imm_data = value};
        complete(pair->qp.recv_cq, entry, 0);
    }
}

static Region *covering(uint32_t key, uint64_t address, size_t bytes, struct ibv_pd *pd) {
    Region *region = regions[key % MOST];
    uint64_t start = region ? (uint64_t)region->mr.addr : 0;
    return region && region->mr.pd == pd && address >= start && address + bytes <= start + region->mr.length ? region : NULL;
}

static enum ibv_wc_status carry(Pair *from, struct ibv_send_wr *request, double *seconds) {
    Pair *to = pairs[from->to.dest_qp_num];
    if (!to || to->qp.state != IBV_QPS_RTS) return IBV_WC_RETRY_EXC_ERR;
    struct ibv_context *near = from->qp.context, *far = to->qp.context;
    MUST(to->to.dest_qp_num == from->qp.qp_num && to->to.rq_psn == from->to.sq_psn);
    MUST(from->to.ah_attr.dlid == number_of(far) + 1 && from->to.path_mtu == to->to.path_mtu);
    bool crosses = near->device != far->device;
    if (has_fault("dead", near) || (crosses && (has_fault("apart", near) || has_fault("apart", far))))
        return IBV_WC_RETRY_EXC_ERR;
    if (request->num_sge) {
        struct ibv_sge *data = request->sg_list;
        bool is_inline = request->send_flags & IBV_SEND_INLINE;
        MUST(is_inline ? data->length <= from->cap.max_inline_data : !!covering(data->lkey, data->addr, data->length, from->qp.pd));
        Region *target = covering(request->wr.rdma.rkey, request->wr.rdma.remote_addr, data->length, to->qp.pd);
        if (!target) return IBV_WC_REM_ACCESS_ERR;
        char *place = (char *)request->wr.rdma.remote_addr;
        if (copies || is_inline) memcpy(place, (void *)data->addr, data->length);
        if (!is_inline && (has_fault("wrong", near) || (target->is_on_gpu && has_fault("gpu-flip", near)))) *place ^= 4;
        bool is_slow = has_fault("slow", near) || (target->is_on_gpu && has_fault("gpu-path", near)) ||
                       (crosses && (has_fault("cable", near) || has_fault("cable", far)));
        if (bytes_per_s) *seconds += data->length / bytes_per_s * (is_slow ? 8 : 1);
    }
    if (request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
        MUST(to->end_waiting - to->first_waiting < MOST);
        to->waiting[to->end_waiting++ % MOST] = request->imm_data;
        deliver(to);
    }
    return IBV_WC_SUCCESS;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **bad) {
    Pair *pair = (Pair *)qp;
    double seconds = 0;
    (void)bad;
    pthread_mutex_lock(&lock);
    for (; request; request = request->next) {
        MUST(qp->state >= IBV_QPS_RTS && ++pair->in_send_queue <= pair->cap.max_send_wr);
        enum ibv_wc_status status = qp->state == IBV_QPS_ERR ? IBV_WC_WR_FLUSH_ERR : carry(pair, request, &seconds);
        if (status) qp->state = IBV_QPS_ERR;
        pair->unsignalled++;
        if (status || request->send_flags & IBV_SEND_SIGNALED) {
            struct ibv_wc entry = {.wr_id = request->wr_id, .status = status, .qp_num = qp->qp_num};
            complete(qp->send_cq, entry, pair->unsignalled);
            pair->unsignalled = 0;
        }
    }
    pthread_mutex_unlock(&lock);
    if (seconds > 1e-4) usleep(seconds * 1e6);
    return 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **bad) {
    LOCKED;
    Pair *pair = (Pair *)qp;
    (void)bad;
    for (; request; request = request->next) {
        MUST(qp->state != IBV_QPS_RESET && ++pair->receives <= pair->cap.max_recv_wr);
        pair->receive_id = request->wr_id;
    }
    deliver(pair);
    return 0;
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *entries) {
    LOCKED;
    Completions *own = (Completions *)cq;
    int count = 0;
    for (; count < most && own->head != own->tail; own->head++, count++) {
        entries[count] = own->entries[own->head % cq->cqe];
        if (own->freed[own->head % cq->cqe]) pairs[entries[count].qp_num]->in_send_queue -= own->freed[own->head % cq->cqe];
    }
    return count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only) {
    LOCKED;
    ((Completions *)cq)->is_armed = !solicited_only;
    return 0;
}

struct ibv_device **ibv_get_device_list(int *count) {
    struct ibv_device **list = calloc(DEVICES + 1, sizeof *list);
    for (*count = 0; *count < DEVICES; ++*count) list[*count] = &devices[*count];
    return list;
}

void ibv_free_device_list(struct ibv_device **list) { free(list); }

struct ibv_context *ibv_open_device(struct ibv_device *device) {
    struct ibv_context *context = calloc(1, sizeof *context);
    context->device = device;
    context->ops = (struct ibv_context_ops){
        .poll_cq = poll_cq, .req_notify_cq = req_notify_cq, .post_send = post_send, .post_recv = post_recv};
    return context;
}

int ibv_close_device(struct ibv_context *context) { return free(context), 0; }

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attributes) {
    *(struct ibv_port_attr *)attributes = (struct ibv_port_attr){
        .state = IBV_PORT_ACTIVE, .active_mtu = IBV_MTU_4096, .gid_tbl_len = 2, .pkey_tbl_len = 2,
        .lid = number_of(context) + 1, .link_layer = IBV_LINK_LAYER_INFINIBAND};
    return port == 1 ? 0 : EINVAL;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid) {
    *gid = (union ibv_gid){.raw = {0xfe, 0x80, [15] = index ? 0 : number_of(context) + port}};
    return 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *key) {
    (void)context, (void)port;
    *key = htobe16(index ? 0x8002 : 0x7fff);
    return 0;
}

/* A domain's handle counts what has been made in it. */
struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
    struct ibv_pd *pd = calloc(1, sizeof *pd);
    pd->context = context;
    return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd) {
    MUST(pd->handle == 0);
    return free(pd), 0;
}

static struct ibv_mr *add_region(struct ibv_pd *pd, void *start, size_t bytes, const char *gpu_method) {
    LOCKED;
    Region *region = regions[++region_count] = calloc(1, sizeof *region);
    MUST(bytes > 0 && region_count + 1 < MOST);
    *region = (Region){{pd->context, pd, start, bytes, 0, region_count, region_count + MOST}, gpu_method};
    pd->handle++;
    FILE *log = gpu_method && getenv("IBV_LOG") ? fopen(getenv("IBV_LOG"), "a") : NULL;
    if (log) fprintf(log, "%s %s\n", pd->context->device->name, gpu_method), fclose(log);
    return &region->mr;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *start, size_t bytes, int access) {
    MUST(access & IBV_ACCESS_LOCAL_WRITE);
    void *cuda = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    bool (*is_on_device)(const void *, size_t) = cuda ? dlsym(cuda, "standin_is_on_device") : NULL;
    bool is_on_gpu = is_on_device && is_on_device(start, bytes);
    if (is_on_gpu && has_fault("no-peermem", pd->context)) return errno = EFAULT, NULL;
    return add_region(pd, start, bytes, is_on_gpu ? "peermem" : NULL);
}

/* The stand-in of CUDA exports a file that holds the address. */
struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t bytes, uint64_t iova, int file, int access) {
    uint64_t address;
    MUST(read(file, &address, sizeof address) == sizeof address && address + offset == iova && access & IBV_ACCESS_LOCAL_WRITE);
    return add_region(pd, (void *)iova, bytes, "dma-buf");
}

int ibv_dereg_mr(struct ibv_mr *mr) {
    LOCKED;
    regions[mr->lkey] = NULL;
    mr->pd->handle--;
    return free(mr), 0;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context) {
    struct ibv_comp_channel *channel = malloc(sizeof *channel);
    *channel = (struct ibv_comp_channel){context, eventfd(0, EFD_SEMAPHORE), 0};
    return channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel) {
    MUST(channel->refcnt == 0);
    return close(channel->fd), free(channel), 0;
}

/* A completion queue's handle counts its queue pairs, and its channel's count of references its events too. */
struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *own, struct ibv_comp_channel *channel, int vector) {
    Completions *queue = calloc(1, sizeof *queue);
    MUST(size > 0 && size < 32768 && vector == 0);
    queue->cq = (struct ibv_cq){.context = context, .channel = channel, .cq_context = own, .cqe = size};
    queue->entries = calloc(size, sizeof *queue->entries);
    queue->freed = calloc(size, sizeof *queue->freed);
    channel->refcnt++;
    return &queue->cq;
}

int ibv_destroy_cq(struct ibv_cq *cq) {
    MUST(cq->handle == 0);
    cq->channel->refcnt--;
    return free(((Completions *)cq)->entries), free(((Completions *)cq)->freed), free(cq), 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **own) {
    eventfd_t one;
    *cq = NULL, *own = NULL, channel->refcnt++;
    return eventfd_read(channel->fd, &one);
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count) { cq->channel->refcnt -= count; }

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *shape) {
    LOCKED;
    Pair *pair = pairs[++pair_count] = calloc(1, sizeof *pair);
    MUST(shape->qp_type == IBV_QPT_RC && shape->send_cq == shape->recv_cq && pair_count + 1 < MOST);
    pair->qp = (struct ibv_qp){
        .context = pd->context, .pd = pd, .send_cq = shape->send_cq, .recv_cq = shape->recv_cq, .qp_num = pair_count};
    pair->cap = shape->cap;
    pair->waiting = malloc(MOST * sizeof *pair->waiting);
    pd->handle++, shape->send_cq->handle++;
    return &pair->qp;
}

/* The fields that each step needs are those of the manual of ibv_modify_qp. */
int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int fields) {
    static const int needed[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT};
    LOCKED;
    MUST(attributes->qp_state == qp->state + 1 && fields == (needed[attributes->qp_state] | IBV_QP_STATE));
    MUST(attributes->qp_state != IBV_QPS_INIT || attributes->pkey_index == 1);
    qp->state = attributes->qp_state;
    ((Pair *)qp)->to = *attributes;
    return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp) {
    LOCKED;
    pairs[qp->qp_num] = NULL;
    qp->pd->handle--, qp->send_cq->handle--;
    return free(((Pair *)qp)->waiting), free(qp), 0;
}

const char *ibv_wc_status_str(enum ibv_wc_status status) {
    return status == IBV_WC_RETRY_EXC_ERR ? "transport retry counter exceeded" : "another error";
}
