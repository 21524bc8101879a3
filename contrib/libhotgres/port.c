/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The only file that calls libfabric. It uses connected endpoints, which verbs
 * and TCP both have natively: memory can be reached only over a connection, a
 * connection is accepted only with the listener's secret, and the end of a
 * process shows as the end of its connections. Waiting uses no processor.
 */
#include "contrib/libhotgres/port.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>

enum {
    SECRET_SIZE = 16,
    CM_DATA_MAX = 256,
};

/* What a port waits on. The door is the listener's own event queue: strangers'
 * half-made connections go with it when it is closed. */
enum source {
    SOURCE_COMPLETIONS,
    SOURCE_EVENTS,
    SOURCE_DOOR,
    SOURCE_STOP,
    SOURCES,
};

/* The context of an operation, and of an endpoint. */
struct slot {
    int rank;
    char *buffer;
};

struct peer {
    struct fid_ep *endpoint;
    struct slot in[LANES], out[LANES];
};

struct knock {
    uint8_t secret[SECRET_SIZE];
    uint32_t rank;
};

struct port {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_cq *completions;
    struct fid_eq *events, *door;
    struct fid_pep *listener;
    struct fid_mr *handle; /* of `memory` */
    struct pollfd sources[SOURCES];
    char *memory; /* the data, the last message, and the peers' buffers */
    char *message;
    size_t message_size;
    atomic_uint_fast64_t keys;
    uint8_t secret[SECRET_SIZE];
    int ranks, connected;
    struct peer peers[];
};

#define CLOSE(object) ((object) ? (void)fi_close(&(object)->fid) : (void)0)

const char *port_strerror(int error)
{
    return fi_strerror(abs(error));
}

/* Any other address is better than loopback, and the host name's is best. */
static int merit(const struct sockaddr *address, const struct addrinfo *named,
                 bool loopback)
{
    const struct in_addr *v4 = &((const struct sockaddr_in *)address)->sin_addr;
    const struct in6_addr *v6 =
        &((const struct sockaddr_in6 *)address)->sin6_addr;
    const bool is_v4 = address->sa_family == AF_INET;

    if (!is_v4 && (address->sa_family != AF_INET6 || IN6_IS_ADDR_LINKLOCAL(v6)))
        return 0;
    if (is_v4 ? ntohl(v4->s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
              : IN6_IS_ADDR_LOOPBACK(v6))
        return loopback ? 5 + is_v4 : 0;
    for (; named; named = named->ai_next)
        if (named->ai_family == address->sa_family &&
            memcmp(named->ai_addr, address, named->ai_addrlen) == 0)
            return 3 + is_v4;
    return 1 + is_v4;
}

static struct fi_info *list_interfaces(const char *provider)
{
    struct fi_info *hints = fi_allocinfo(), *list = nullptr;

    if (!hints)
        return nullptr;
    hints->caps = FI_MSG | FI_RMA;
    hints->mode = FI_RX_CQ_DATA;
    hints->ep_attr->type = FI_EP_MSG;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAW;
    hints->domain_attr->threading = FI_THREAD_SAFE;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    if (!(hints->fabric_attr->prov_name = strdup(provider)) ||
        fi_getinfo(FI_VERSION(1, 11), nullptr, nullptr, 0, hints, &list) != 0)
        list = nullptr;
    fi_freeinfo(hints);
    return list;
}

struct fi_info *port_find(const char *provider, bool loopback)
{
    struct fi_info *list = list_interfaces(provider), *best = nullptr;
    struct addrinfo *named = nullptr;
    char host[NI_MAXHOST] = "";
    int best_merit = 0;

    if (!list)
        return nullptr;
    if (loopback || gethostname(host, sizeof(host) - 1) != 0 ||
        getaddrinfo(host, nullptr, nullptr, &named) != 0)
        named = nullptr;
    for (struct fi_info *info = list; info; info = info->next) {
        const int its =
            info->src_addr ? merit(info->src_addr, named, loopback) : 0;

        if (its > best_merit) {
            best = info;
            best_merit = its;
        }
    }
    best = best ? fi_dupinfo(best) : nullptr;
    if (named)
        freeaddrinfo(named);
    fi_freeinfo(list);
    return best;
}

static int open_events(struct port *port, struct fid_eq **queue,
                       enum source source)
{
    struct fi_eq_attr attr = {.wait_obj = FI_WAIT_FD};
    const int error = fi_eq_open(port->fabric, &attr, queue, nullptr);

    return error
               ?: fi_control(&(*queue)->fid, FI_GETWAIT,
                             &port->sources[source].fd);
}

static int open_queues(struct port *port)
{
    struct fi_cq_attr attr = {
        .size = 8 * LANES * port->ranks + 64,
        .format = FI_CQ_FORMAT_MSG,
        .wait_obj = FI_WAIT_FD,
    };

    for (int source = 0; source < SOURCES; source++)
        port->sources[source] = (struct pollfd){.fd = -1, .events = POLLIN};
    if ((port->sources[SOURCE_STOP].fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return errno;
    int error = fi_fabric(port->info->fabric_attr, &port->fabric, nullptr);
    error =
        error ?: fi_domain(port->fabric, port->info, &port->domain, nullptr);
    error =
        error ?: fi_cq_open(port->domain, &attr, &port->completions, nullptr);
    error = error
                ?: fi_control(&port->completions->fid, FI_GETWAIT,
                              &port->sources[SOURCE_COMPLETIONS].fd);
    return error ?: open_events(port, &port->events, SOURCE_EVENTS);
}

static int make_buffers(struct port *port, size_t data_size)
{
    const size_t size =
        data_size + (1 + 2 * LANES * port->ranks) * port->message_size;

    if (!(port->memory = calloc(1, size)))
        return ENOMEM;
    char *next = port->message = port->memory + data_size;
    for (int rank = 0; rank < port->ranks; rank++)
        for (int lane = 0; lane < LANES; lane++) {
            struct peer *peer = &port->peers[rank];

            peer->in[lane] = (struct slot){rank, next += port->message_size};
            peer->out[lane] = (struct slot){rank, next += port->message_size};
        }
    return fi_mr_reg(port->domain, port->memory, size,
                     FI_SEND | FI_RECV | FI_READ | FI_WRITE, 0, ++port->keys, 0,
                     &port->handle, nullptr);
}

struct port *port_new(struct fi_info *info, int ranks, size_t message_size,
                      size_t data_size, struct err *err)
{
    struct port *port = calloc(1, sizeof(*port) + ranks * sizeof(struct peer));
    int error = ENOMEM;

    if (port) {
        port->info = info;
        port->ranks = ranks;
        port->message_size = message_size;
        error = open_queues(port) ?: make_buffers(port, data_size);
    }
    if (!error)
        return port;
    err_set(err, "cannot use %s on %s: %s", info->fabric_attr->prov_name,
            info->domain_attr->name, port_strerror(error));
    port_free(port);
    return nullptr;
}

static void close_door(struct port *port)
{
    CLOSE(port->listener);
    CLOSE(port->door);
    port->listener = nullptr;
    port->door = nullptr;
    port->sources[SOURCE_DOOR].fd = -1;
}

void port_free(struct port *port)
{
    if (!port)
        return;
    for (int rank = 0; rank < port->ranks; rank++)
        if (port->peers[rank].endpoint) {
            fi_shutdown(port->peers[rank].endpoint, 0);
            CLOSE(port->peers[rank].endpoint);
        }
    close_door(port);
    CLOSE(port->handle);
    CLOSE(port->completions);
    CLOSE(port->domain);
    CLOSE(port->events);
    CLOSE(port->fabric);
    if (port->sources[SOURCE_STOP].fd >= 0)
        close(port->sources[SOURCE_STOP].fd);
    free(port->memory);
    free(port);
}

void *port_data(const struct port *port)
{
    return port->memory;
}

static json_t *pack_bytes(const void *bytes, size_t size)
{
    json_t *array = json_array();

    for (size_t i = 0; i < size; i++)
        json_array_append_new(array, json_integer(((const uint8_t *)bytes)[i]));
    return array;
}

static size_t unpack_bytes(const json_t *array, void *bytes, size_t size)
{
    size_t i = 0;

    for (; i < size && i < json_array_size(array); i++)
        ((uint8_t *)bytes)[i] = json_integer_value(json_array_get(array, i));
    return i;
}

json_t *port_listen(struct port *port, struct err *err)
{
    struct sockaddr_storage address;
    size_t size = sizeof(address);
    int error = getentropy(port->secret, SECRET_SIZE) == 0 ? 0 : errno;

    error = error ?: open_events(port, &port->door, SOURCE_DOOR);
    error = error
                ?: fi_passive_ep(port->fabric, port->info, &port->listener,
                                 nullptr);
    error = error ?: fi_pep_bind(port->listener, &port->door->fid, 0);
    error = error ?: fi_listen(port->listener);
    error = error ?: fi_getname(&port->listener->fid, &address, &size);
    if (error) {
        err_set(err, "cannot listen on %s: %s", port->info->domain_attr->name,
                port_strerror(error));
        return nullptr;
    }
    return json_pack("{so so}", "address", pack_bytes(&address, size), "secret",
                     pack_bytes(port->secret, SECRET_SIZE));
}

static int await_message(struct port *port, struct slot *slot)
{
    return fi_recv(port->peers[slot->rank].endpoint, slot->buffer,
                   port->message_size, fi_mr_desc(port->handle), 0, slot);
}

static int open_endpoint(struct port *port, int rank, struct fi_info *info)
{
    struct peer *peer = &port->peers[rank];
    int error = fi_endpoint(port->domain, info, &peer->endpoint, peer->out);

    error = error ?: fi_ep_bind(peer->endpoint, &port->events->fid, 0);
    error = error
                ?: fi_ep_bind(peer->endpoint, &port->completions->fid,
                              FI_TRANSMIT | FI_RECV);
    error = error ?: fi_enable(peer->endpoint);
    for (int lane = 0; lane < LANES; lane++)
        error = error ?: await_message(port, &peer->in[lane]);
    return error;
}

bool port_connect(struct port *port, int self, int rank,
                  const json_t *invitation, struct err *err)
{
    struct fi_info *info = fi_dupinfo(port->info);
    struct knock knock = {.rank = self};
    const size_t room = sizeof(struct sockaddr_storage);
    int error = ENOMEM;

    unpack_bytes(json_object_get(invitation, "secret"), knock.secret,
                 SECRET_SIZE);
    if (info && (info->dest_addr = calloc(1, room))) {
        info->dest_addrlen = unpack_bytes(
            json_object_get(invitation, "address"), info->dest_addr, room);
        error = open_endpoint(port, rank, info);
        error = error
                    ?: fi_connect(port->peers[rank].endpoint, info->dest_addr,
                                  &knock, sizeof(knock));
    }
    fi_freeinfo(info);
    return !error ||
           err_set(err, "cannot connect to rank %d from %s: %s", rank,
                   port->info->domain_attr->name, port_strerror(error));
}

static bool is_invited(const struct port *port, const struct knock *knock)
{
    uint8_t difference = 0;

    for (int i = 0; i < SECRET_SIZE; i++)
        difference |= knock->secret[i] ^ port->secret[i];
    return !difference && knock->rank < (uint32_t)port->ranks &&
           !port->peers[knock->rank].endpoint;
}

/* A rank that cannot be accepted finds out by itself, and fails the join. */
static void answer_door(struct port *port)
{
    alignas(struct fi_eq_cm_entry) char
        room[sizeof(struct fi_eq_cm_entry) + CM_DATA_MAX] = {};
    const struct fi_eq_cm_entry *entry = (const void *)room;
    struct knock knock;
    uint32_t kind = 0;
    const ssize_t size = fi_eq_read(port->door, &kind, room, sizeof(room), 0);

    if (size == -FI_EAVAIL)
        fi_eq_readerr(port->door, &(struct fi_eq_err_entry){}, 0);
    if (size < 0 || kind != FI_CONNREQ)
        return;
    memcpy(&knock, entry->data, sizeof(knock));
    if (!is_invited(port, &knock))
        fi_reject(port->listener, entry->info->handle, nullptr, 0);
    else if (open_endpoint(port, knock.rank, entry->info) == 0)
        fi_accept(port->peers[knock.rank].endpoint, nullptr, 0);
    fi_freeinfo(entry->info);
}

int port_expose(struct port *port, void *memory, size_t size, bool writable,
                struct fid_mr **handle, struct window *window)
{
    const int error = fi_mr_reg(port->domain, memory, size,
                                writable ? FI_REMOTE_WRITE : FI_REMOTE_READ, 0,
                                ++port->keys, 0, handle, nullptr);

    if (error) {
        *handle = nullptr;
        return abs(error);
    }
    window->key = fi_mr_key(*handle);
    window->origin = port->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR
                         ? (uintptr_t)memory
                         : 0;
    return 0;
}

void port_withdraw(struct fid_mr *handle)
{
    CLOSE(handle);
}

int port_send(struct port *port, int rank, enum port_lane lane,
              const void *message, size_t size)
{
    struct peer *peer = &port->peers[rank];

    memcpy(peer->out[lane].buffer, message, size);
    return fi_send(peer->endpoint, peer->out[lane].buffer, size,
                   fi_mr_desc(port->handle), 0, &peer->out[lane]);
}

int port_read(struct port *port, int rank, struct window from, size_t size)
{
    struct peer *peer = &port->peers[rank];

    return fi_read(peer->endpoint, port->memory, size, fi_mr_desc(port->handle),
                   0, from.origin, from.key, peer->out);
}

int port_write(struct port *port, int rank, struct window to, size_t size)
{
    struct peer *peer = &port->peers[rank];

    return fi_write(peer->endpoint, port->memory, size,
                    fi_mr_desc(port->handle), 0, to.origin, to.key, peer->out);
}

static bool lost(struct port_event *event, const struct slot *slot, int error)
{
    *event = (struct port_event){
        .kind = PORT_LOST, .rank = slot ? slot->rank : -1, .error = error};
    return true;
}

/* Skips those of sends and writes: a reply says that they are done. */
static bool take_completion(struct port *port, struct port_event *event)
{
    struct fi_cq_msg_entry entry;
    struct fi_cq_err_entry failure = {};
    ssize_t count = 0;

    do
        count = fi_cq_read(port->completions, &entry, 1);
    while (count == 1 && !(entry.flags & (FI_RECV | FI_READ)));
    if (count == -FI_EAGAIN)
        return false;
    if (count == -FI_EAVAIL &&
        fi_cq_readerr(port->completions, &failure, 0) == 1)
        return lost(event, failure.op_context, failure.err);
    if (count != 1)
        return lost(event, nullptr, count);
    struct slot *slot = entry.op_context;
    *event = (struct port_event){.kind = PORT_READ, .rank = slot->rank};
    if (entry.flags & FI_READ)
        return true;
    event->kind = PORT_MESSAGE;
    event->message = memcpy(port->message, slot->buffer, entry.len);
    /* This fails only on a connection whose end is reported anyway. */
    await_message(port, slot);
    return true;
}

static bool take_event(struct port *port, struct port_event *event)
{
    alignas(struct fi_eq_cm_entry) char
        room[sizeof(struct fi_eq_cm_entry) + CM_DATA_MAX];
    const struct fi_eq_cm_entry *entry = (const void *)room;
    struct fi_eq_err_entry failure = {};
    uint32_t kind = 0;
    const ssize_t size = fi_eq_read(port->events, &kind, room, sizeof(room), 0);

    if (size == -FI_EAGAIN)
        return false;
    if (size == -FI_EAVAIL && fi_eq_readerr(port->events, &failure, 0) > 0)
        return lost(event, failure.fid ? failure.fid->context : nullptr,
                    failure.err);
    if (size < 0)
        return lost(event, nullptr, size);
    const struct slot *slot = entry->fid->context;
    if (kind != FI_CONNECTED)
        return lost(event, slot, 0);
    if (++port->connected == port->ranks)
        close_door(port);
    *event = (struct port_event){.kind = PORT_CONNECTED, .rank = slot->rank};
    return true;
}

/* Says which sources to look at. False at the timeout. */
static bool wait_for_sources(struct port *port, int timeout)
{
    struct fid *queues[] = {&port->completions->fid, &port->events->fid,
                            port->door ? &port->door->fid : nullptr};
    int ready = 0;

    for (int source = 0; source < SOURCES; source++)
        port->sources[source].revents = 0;
    for (int source = 0; source < SOURCE_STOP; source++)
        if (queues[source] && fi_trywait(port->fabric, &queues[source], 1)) {
            port->sources[source].revents = POLLIN;
            return true;
        }
    do
        ready = poll(port->sources, SOURCES, timeout);
    while (ready < 0 && errno == EINTR);
    return ready > 0;
}

struct port_event port_next(struct port *port, int timeout)
{
    const struct pollfd *sources = port->sources;
    struct port_event event;

    while (wait_for_sources(port, timeout)) {
        if (sources[SOURCE_STOP].revents)
            return (struct port_event){.kind = PORT_STOPPED};
        if (sources[SOURCE_DOOR].revents)
            answer_door(port);
        if ((sources[SOURCE_COMPLETIONS].revents &&
             take_completion(port, &event)) ||
            (sources[SOURCE_EVENTS].revents && take_event(port, &event)))
            return event;
    }
    return (struct port_event){.kind = PORT_TIMEOUT};
}

void port_stop(struct port *port)
{
    eventfd_write(port->sources[SOURCE_STOP].fd, 1);
}
