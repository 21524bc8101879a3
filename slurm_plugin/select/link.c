/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Keeps the mirror current and the broker informed. It touches the socket only
 * while it holds no lock, so nothing that a broker does can stall slurmctld. */
#include "slurm_plugin/select/link.h"

#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/net.h"
#include "common/seek.h"
#include "common/wire.h"
#include "slurm_plugin/select/asks.h"
#include "slurm_plugin/select/nodes.h"
#include "slurm_plugin/select/runs.h"
#include "slurm_plugin/select/saved.h"
#include "slurm_plugin/select/waiting.h"

enum {
    TICK_MS = 200, /* a slurmctld that steps down tells no plugin */
    CONNECT_MS = 2000,
    RETRY_FIRST_MS = 20,
    RETRY_LAST_MS = 1000,
    REAP_FIRST_MS = 2,
    AUDIT_MS = 5000,
    OFFER_AUDIT_MS = 500, /* no plugin hears that a pending job is cancelled */
    REASON_MAX = 1024,
    ORDERS_PER_TURN = 256, /* while Slurm's locks are held */
    MIRROR_WEIGHT_MAX = 128 * 1024 * 1024,
    ANSWER_MS = 10000, /* for the first message of a connection */
};

/* Shared with Slurm's threads. */
static pthread_mutex_t outbox_lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *outbox; /* NULL while there is no connection */
static int bell = -1;
static pthread_t thread;
static bool started;
static atomic_bool stopping, stale, unsettled;
static _Atomic int64_t wake_at;

struct link {
    struct seek seek;
    struct wire *wire;
    char *user, *munge_socket;
    bool trusted, complained;
    json_t *mirror; /* the parts that have come so far */
    size_t mirror_weight;
    json_t *orders; /* what must wait for Slurm's locks */
    bool gained;
    uint16_t private_data; /* as last read under Slurm's locks */
    int64_t connect_at, answer_by, reap_at, audit_at;
    int retry_ms, reap_ms;
};

static void ring(void)
{
    eventfd_write(bell, 1);
}

void link_send(json_t *message)
{
    pthread_mutex_lock(&outbox_lock);
    const bool first = json_array_size(outbox) == 0;
    json_array_append_new(outbox, message);
    pthread_mutex_unlock(&outbox_lock);
    if (first)
        ring();
}

static json_t *swap_outbox(json_t *next)
{
    pthread_mutex_lock(&outbox_lock);
    json_t *messages = outbox;
    outbox = next;
    pthread_mutex_unlock(&outbox_lock);
    return messages;
}

void link_wake_later(int seconds)
{
    int64_t none = 0;

    if (!atomic_compare_exchange_strong(&wake_at, &none,
                                        net_now() + seconds * 1000) &&
        seconds > 1)
        wake_at = net_now() + seconds * 1000;
}

void link_settle_soon(void)
{
    unsettled = true;
    ring();
}

void link_reconnect(void)
{
    stale = true;
    json_decref(swap_outbox(nullptr));
    ring();
}

static void disconnect(struct link *link, const char *cause)
{
    if (cause && !link->complained)
        slurm_error("hotgres: jobs that need pool GPUs wait for the broker: %s",
                    cause);
    link->complained = cause != nullptr;
    json_decref(swap_outbox(nullptr));
    wire_free(link->wire);
    link->wire = nullptr;
    json_array_clear(link->mirror);
    link->mirror_weight = 0;
    link->connect_at = net_now() + link->retry_ms;
    link->retry_ms = MIN(2 * link->retry_ms, RETRY_LAST_MS);
    pthread_mutex_lock(&state.lock);
    pool_set_live(state.pool, false);
    asks_clear();
    pthread_mutex_unlock(&state.lock);
}

static json_t *hello(const struct link *link)
{
    json_t *public = json_array();

    if (!(link->private_data & PRIVATE_DATA_JOBS))
        json_array_append_new(public, json_string("jobs"));
    if (!(link->private_data & PRIVATE_DATA_USAGE))
        json_array_append_new(public, json_string("usage"));
    return json_pack("{s:s, s:s, s:o, s:I}", "op", "hello", "role",
                     "controller", "public", public, "epoch",
                     MAX(state.heard, 0));
}

static bool connect_broker(struct link *link, struct err *err)
{
    pthread_mutex_lock(&state.lock);
    link->seek = seek_from(&state.conf->broker);
    xfree(link->user);
    xfree(link->munge_socket);
    link->user = xstrdup(state.conf->broker.user);
    link->munge_socket = xstrdup(state.conf->broker.munge_socket);
    stale = false;
    pthread_mutex_unlock(&state.lock);

    const int fd = seek_connect(&link->seek, net_now() + CONNECT_MS, err);
    if (fd < 0 ||
        !(link->wire = wire_new(fd, WIRE_CLIENT, link->munge_socket, err)))
        return false;
    link->trusted = false;
    link->answer_by = net_now() + ANSWER_MS;
    pthread_mutex_lock(&state.lock);
    json_decref(swap_outbox(json_array()));
    asks_clear();
    link_send(hello(link));
    runs_announce();
    link_send(json_pack("{s:s}", "op", "synced"));
    pthread_mutex_unlock(&state.lock);
    return true;
}

static void apply_mirror(struct link *link)
{
    json_t *part = nullptr;
    size_t i = 0;

    pthread_mutex_lock(&state.lock);
    json_array_foreach (link->mirror, i, part) {
        const json_int_t epoch =
            json_integer_value(json_object_get(part, "epoch"));

        if (stale)
            break;
        link->gained |= pool_update(state.pool, part) && state.starved;
        pool_set_live(state.pool, true);
        state.epoch = epoch;
        if (json_is_true(json_object_get(part, "first")))
            state.heard = epoch;
        if (json_is_true(json_object_get(part, "ack")))
            json_array_append_new(
                link->orders,
                json_pack("{s:s, s:I}", "op", "ack", "epoch", epoch));
    }
    pthread_mutex_unlock(&state.lock);
    json_array_clear(link->mirror);
    link->mirror_weight = 0;
    if (link->complained)
        slurm_info("hotgres: connected to the broker");
    link->complained = false;
    link->retry_ms = RETRY_FIRST_MS;
}

/* About how many bytes of memory jansson spends on it. */
static size_t weigh(json_t *value)
{
    size_t weight = json_is_object(value) || json_is_array(value) ? 256 : 64;
    const char *key = nullptr;
    json_t *child = nullptr;
    size_t i = 0;

    json_object_foreach (value, key, child)
        weight += 80 + strlen(key) + weigh(child);
    json_array_foreach (value, i, child)
        weight += weigh(child);
    return weight + json_string_length(value);
}

static bool receive(struct link *link, json_t *message, struct err *err)
{
    const char *op = wire_op(message);
    const char *text = json_string_value(json_object_get(message, "message"));

    if (!link->trusted && !conf_is_root_or(link->user, wire_peer(link->wire)))
        return err_set(err, "it runs as uid %u, not as %s",
                       wire_peer(link->wire), link->user);
    link->trusted = true;
    if (strcmp(op, "error") == 0)
        return err_set(err, "it refuses us: %s", text ? text : "");
    if (strcmp(op, "offer") == 0) {
        pthread_mutex_lock(&state.lock);
        link->gained |= !stale && asks_hear(message);
        pthread_mutex_unlock(&state.lock);
        return true;
    }
    const bool mirror = strcmp(op, "mirror") == 0;
    if (mirror && (link->mirror_weight += weigh(message)) > MIRROR_WEIGHT_MAX)
        return err_set(err, "its mirror has no end");
    json_array_append(mirror ? link->mirror : link->orders, message);
    if (mirror && !json_is_true(json_object_get(message, "more")))
        apply_mirror(link);
    return true;
}

static bool exchange(struct link *link, bool readable, struct err *err)
{
    json_t *message = nullptr;
    size_t i = 0;
    bool ok = !readable || wire_read(link->wire, err);

    while (ok && (message = wire_next(link->wire))) {
        ok = receive(link, message, err);
        json_decref(message);
    }
    if (ok && !link->trusted && link->answer_by <= net_now())
        return err_set(err, "it has not answered within %d s",
                       ANSWER_MS / 1000);
    json_t *messages = swap_outbox(json_array());
    json_array_foreach (messages, i, message)
        wire_send(link->wire, json_incref(message));
    json_decref(messages);
    return ok && (stale || wire_flush(link->wire, err)) &&
           seek_check(&link->seek, link->wire, err);
}

static void drain(const char *node, char *reason)
{
    const int index = nodes_index(conf_find_node(state.conf, node));

    if (index < 0 || IS_NODE_DRAIN(node_record_table_ptr[index]))
        return;
    char *text = xstrdup_printf("hotgres: %s", reason);
    drain_nodes(node_record_table_ptr[index]->name, text,
                slurm_conf.slurm_user_id);
    xfree(text);
}

/* An ack waits for Slurm's locks too: a start that rests on the older mirror
 * holds them until it has sent its run. */
static void obey(json_t *order)
{
    const char *op = wire_op(order);
    const char *run = json_string_value(json_object_get(order, "run"));
    const char *text = json_string_value(json_object_get(order, "reason"));
    char reason[REASON_MAX];

    snprintf(reason, sizeof(reason), "%s", text ? text : "no reason given");
    for (char *c = reason; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = ' ';
    if (strcmp(op, "ack") == 0)
        link_send(json_incref(order));
    else if (strcmp(op, "failed") == 0 && run)
        runs_fail(run, reason);
    else if (strcmp(op, "drain_node") == 0)
        drain(json_string_value(json_object_get(order, "node")), reason);
}

static void obey_some(json_t *orders)
{
    for (int i = 0; i < ORDERS_PER_TURN && json_array_size(orders) > 0; i++) {
        obey(json_array_get(orders, 0));
        json_array_remove(orders, 0);
    }
}

static bool is_acting(void)
{
    return !stopping && !slurmctld_config.shutdown_time;
}

static void work_under_locks(struct link *link, bool wake)
{
    const slurmctld_lock_t locks = {.conf = READ_LOCK,
                                    .job = WRITE_LOCK,
                                    .node = WRITE_LOCK,
                                    .part = READ_LOCK,
                                    .fed = READ_LOCK};
    const bool whole_queue = wake || link->gained;

    lock_slurmctld(locks);
    pthread_mutex_lock(&state.lock);
    if (is_acting()) {
        unsettled = false;
        select_settle();
        nodes_refresh();
        /* The broker hears of it in the next hello. */
        if (link->private_data != slurm_conf.private_data)
            link_reconnect();
        link->private_data = slurm_conf.private_data;
        obey_some(link->orders);
        /* Slurm does the same after an Epilog, which a site need not have. */
        wake = runs_reap(true) || whole_queue;
        state.starved &= !wake;
        asks_reap();
        waiting_report();
        if (wake)
            last_node_update = time(nullptr); /* or backfill sleeps on */
    }
    pthread_mutex_unlock(&state.lock);
    unlock_slurmctld(locks);
    link->gained = false;
    if (wake && is_acting())
        schedule(whole_queue);
}

/* Returns how long it can wait. Completing jobs are looked at ever less often,
 * since Slurm has no event for their end. */
static int do_chores(struct link *link)
{
    const int64_t now = net_now();
    const int64_t wake_time = wake_at;
    const bool wake = wake_time && wake_time <= now;

    pthread_mutex_lock(&state.lock);
    const bool reaping = runs_need_reaping();
    if (asks_hold_devices())
        link->audit_at = MIN(link->audit_at, now + OFFER_AUDIT_MS);
    pthread_mutex_unlock(&state.lock);
    if (!reaping || !link->reap_at) {
        link->reap_ms = REAP_FIRST_MS;
        link->reap_at = reaping ? now + REAP_FIRST_MS : 0;
    }
    const bool reap = reaping && link->reap_at <= now;
    if (wake)
        wake_at = 0;
    if (reap || wake || unsettled || link->gained || link->audit_at <= now ||
        json_array_size(link->orders) > 0) {
        work_under_locks(link, wake);
        link->audit_at = now + AUDIT_MS;
    }
    if (reap) {
        link->reap_ms = MIN(link->reap_ms + link->reap_ms / 4 + 1, TICK_MS / 4);
        link->reap_at = net_now() + link->reap_ms;
    }
    saved_store();
    /* Orders that are left wait a moment, for others to get the locks. */
    int64_t until =
        json_array_size(link->orders) > 0 ? net_now() + 2 : now + TICK_MS;
    until = reaping ? MIN(until, link->reap_at) : until;
    until = link->wire ? until : MIN(until, link->connect_at);
    return (int)MAX(until - net_now(), 0);
}

static void turn(struct link *link)
{
    const int timeout = do_chores(link);
    struct pollfd events[2] = {{.fd = bell, .events = POLLIN}, {.fd = -1}};
    eventfd_t rings = 0;
    struct err err;

    if (link->wire && json_array_size(link->orders) == 0) {
        events[1].fd = wire_fd(link->wire);
        events[1].events = wire_unsent(link->wire) ? POLLIN | POLLOUT : POLLIN;
    }
    poll(events, 2, timeout);
    eventfd_read(bell, &rings);
    if (!is_acting())
        return;
    if (link->wire && stale)
        disconnect(link, nullptr);
    if (!link->wire && link->connect_at <= net_now() &&
        !connect_broker(link, &err))
        disconnect(link, err.text);
    if (link->wire && !exchange(link, events[1].revents & ~POLLOUT, &err))
        disconnect(link, err.text);
}

static void *run_link(void *)
{
    struct link link = {.mirror = json_array(),
                        .orders = json_array(),
                        .private_data = UINT16_MAX,
                        .retry_ms = RETRY_FIRST_MS};

    while (is_acting())
        turn(&link);
    disconnect(&link, nullptr);
    json_decref(link.mirror);
    json_decref(link.orders);
    xfree(link.user);
    xfree(link.munge_socket);
    return nullptr;
}

void link_start(void)
{
    if (started)
        return;
    if (bell < 0)
        bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    started =
        bell >= 0 && pthread_create(&thread, nullptr, run_link, nullptr) == 0;
    if (!started)
        slurm_error(
            "hotgres: cannot start a thread, so no pool job will start");
}

void link_stop(void)
{
    if (!started)
        return;
    stopping = true;
    ring();
    pthread_join(thread, nullptr);
    started = false;
    stopping = false;
}

bool link_is_running(void)
{
    if (started && pthread_tryjoin_np(thread, nullptr) == 0)
        started = false;
    return started;
}
