/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A rank's service merges patches into the pages that it is home to, and hands
 * out every Nth lock in the order of asking. Rank 0's also gathers the votes.
 * It answers whatever the program's own threads are doing.
 */
#include "contrib/libhotgres/service.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "contrib/libhotgres/hotgres.h"
#include "contrib/libhotgres/messages.h"

struct client {
    uint64_t ticket; /* not 0 while it waits for a lock */
    uint32_t lock;
    bool gone;
};

struct service {
    struct port *port;
    pthread_t thread;
    bool running;
    int ranks, voted, gone;
    struct patch *inboxes;
    struct fid_mr *handle; /* of `inboxes` */
    struct message *ballot;
    uint64_t tickets;
    bool locked[HOTGRES_LOCKS];
    struct client clients[];
};

/* If this fails the rank is gone, which those who wait for it see. */
static void reply(struct service *service, int rank, enum message_kind kind)
{
    port_send(service->port, rank, kind == MESSAGE_PING ? LANE_PING : LANE_CALL,
              &(struct message){.kind = kind}, MESSAGE_SIZE(0));
}

/* Stores no byte that the writer has not changed: another may be writing it. */
static void merge(const struct patch *patch)
{
    uint8_t *to = (uint8_t *)(uintptr_t)patch->address;

    if (patch->mask == UINT64_MAX)
        memcpy(to, patch->bytes, PATCH_BYTES);
    else
        for (uint64_t left = patch->mask; left; left &= left - 1)
            to[__builtin_ctzll(left)] = patch->bytes[__builtin_ctzll(left)];
}

static void offer_lock(struct service *service, uint32_t lock)
{
    struct client *first = nullptr;

    for (int rank = 0; rank < service->ranks; rank++) {
        struct client *client = &service->clients[rank];

        if (client->ticket && client->lock == lock &&
            (!first || client->ticket < first->ticket))
            first = client;
    }
    if (!first || service->locked[lock])
        return;
    service->locked[lock] = true;
    first->ticket = 0;
    reply(service, first - service->clients, MESSAGE_LOCK);
}

static void gather(struct service *service, int rank, const struct vote *vote)
{
    service->ballot->votes[rank] = *vote;
    if (++service->voted < service->ranks)
        return;
    service->voted = 0;
    for (int to = service->ranks - 1; to >= 0; to--)
        port_send(service->port, to, LANE_CALL, service->ballot,
                  MESSAGE_SIZE(service->ranks));
}

static void answer(struct service *service, int rank,
                   const struct message *request)
{
    const uint32_t lock = request->number % HOTGRES_LOCKS;

    switch (request->kind) {
    case MESSAGE_GATHER:
        gather(service, rank, request->votes);
        return;
    case MESSAGE_LOCK:
        service->clients[rank].ticket = ++service->tickets;
        service->clients[rank].lock = lock;
        offer_lock(service, lock);
        return;
    case MESSAGE_UNLOCK:
        service->locked[lock] = false;
        offer_lock(service, lock);
        break;
    case MESSAGE_MERGE:
        for (size_t i = 0; i < request->number && i < INBOX_PATCHES; i++)
            merge(&service->inboxes[rank * INBOX_PATCHES + i]);
        break;
    default:
        break;
    }
    reply(service, rank, request->kind);
}

static void *serve(void *data)
{
    struct service *service = data;

    while (service->gone < service->ranks) {
        const struct port_event event = port_next(service->port, -1);

        if (event.kind == PORT_STOPPED || event.rank < 0)
            break;
        if (event.kind == PORT_MESSAGE)
            answer(service, event.rank, event.message);
        if (event.kind == PORT_LOST && !service->clients[event.rank].gone) {
            service->clients[event.rank].gone = true;
            service->gone++;
        }
    }
    return nullptr;
}

/* The program's signals are for the program's threads. */
static bool start_thread(struct service *service, struct err *err)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(&service->thread, nullptr, serve, service);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    service->running = !error;
    return !error || err_set(err, "cannot start a thread: %s", strerror(error));
}

static json_t *open_service(struct service *service, struct fi_info *info,
                            int ranks, struct err *err)
{
    struct window inboxes;

    service->ranks = ranks;
    service->ballot->kind = MESSAGE_GATHER;
    if (!(service->port = port_new(info, ranks, MESSAGE_SIZE(ranks), 0, err)))
        return nullptr;
    const int error =
        port_expose(service->port, service->inboxes, ranks * INBOX_SIZE, true,
                    &service->handle, &inboxes);
    if (error) {
        err_set(err, "cannot register %zu bytes (see ulimit -l): %s",
                ranks * INBOX_SIZE, port_strerror(error));
        return nullptr;
    }
    json_t *invitation = port_listen(service->port, err);
    json_object_set_new(invitation, "key", json_integer(inboxes.key));
    json_object_set_new(invitation, "origin", json_integer(inboxes.origin));
    return invitation;
}

struct service *service_new(struct fi_info *info, int ranks,
                            json_t **invitation, struct err *err)
{
    struct service *service =
        calloc(1, sizeof(*service) + ranks * sizeof(struct client));

    *invitation = nullptr;
    if (!service || !(service->inboxes = calloc(ranks, INBOX_SIZE)) ||
        !(service->ballot = calloc(1, MESSAGE_SIZE(ranks))))
        err_set(err, "out of memory");
    else if ((*invitation = open_service(service, info, ranks, err)) &&
             start_thread(service, err))
        return service;
    json_decref(*invitation);
    *invitation = nullptr;
    service_free(service);
    return nullptr;
}

void service_stop(struct service *service, int seconds)
{
    struct timespec deadline;

    if (!service || !service->running)
        return;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += seconds;
    if (pthread_clockjoin_np(service->thread, nullptr, CLOCK_MONOTONIC,
                             &deadline) != 0) {
        port_stop(service->port);
        pthread_join(service->thread, nullptr);
    }
    service->running = false;
}

void service_free(struct service *service)
{
    if (!service)
        return;
    port_withdraw(service->handle);
    port_free(service->port);
    free(service->inboxes);
    free(service->ballot);
    free(service);
}

struct port *service_port(const struct service *service)
{
    return service->port;
}
