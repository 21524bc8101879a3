/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * No wait outlasts a rank. The end of a process closes its connections, and a
 * host that falls silent is found by pings, which a rank sends only while it
 * waits. Unanswered rounds are counted instead of time, so that a job which is
 * suspended as a whole goes on afterwards.
 */
#include "contrib/libhotgres/link.h"

#include <errno.h>
#include <stdlib.h>

enum {
    SILENT_ROUNDS = 4,
};

static_assert(INBOX_SIZE <= LINK_DATA_SIZE, "patches are sent from the data");

struct server {
    struct window inbox;
    int silent; /* rounds since a ping that is still unanswered */
};

struct link {
    struct port *port;
    struct meeting meeting;
    struct port_event event; /* the last one awaited */
    struct err failure;
    struct server servers[];
};

static bool lose(struct link *link, int rank, int error)
{
    if (rank < 0)
        return err_set(&link->failure, "the transport has failed: %s",
                       port_strerror(error));
    return err_set(&link->failure, "rank %d is gone: %s", rank,
                   error && error != ECANCELED ? port_strerror(error)
                                               : "it has hung up");
}

static bool ping_all(struct link *link)
{
    for (int rank = 0; rank < link->meeting.size; rank++) {
        const int silent = link->servers[rank].silent++;
        const int error =
            silent ? 0
                   : port_send(link->port, rank, LANE_PING,
                               &(struct message){.kind = MESSAGE_PING},
                               MESSAGE_SIZE(0));

        if (error)
            return lose(link, rank, error);
        if (silent == SILENT_ROUNDS)
            return err_set(&link->failure,
                           "rank %d is gone: it has not answered for %d s",
                           rank, link->meeting.timeout);
    }
    return true;
}

/* Waits for the end of what was started towards a rank with that result. */
static bool await(struct link *link, int rank, int error)
{
    const int round = link->meeting.timeout * 1000 / SILENT_ROUNDS;
    struct port_event *event = &link->event;

    if (error)
        return lose(link, rank, error);
    for (;;) {
        *event = port_next(link->port, round);
        const struct message *message = event->message;

        if (event->kind == PORT_LOST)
            return lose(link, event->rank, event->error);
        if (message && message->kind == MESSAGE_PING)
            link->servers[event->rank].silent = 0;
        else if (event->kind != PORT_TIMEOUT)
            return true;
        else if (!ping_all(link))
            return false;
    }
}

static bool is_whole(const struct link *link, struct err *err)
{
    return !*link->failure.text || err_set(err, "%s", link->failure.text);
}

static bool call(struct link *link, int rank, const struct message *request,
                 struct err *err)
{
    if (is_whole(link, err))
        await(link, rank,
              port_send(link->port, rank, LANE_CALL, request,
                        MESSAGE_SIZE(request->kind == MESSAGE_GATHER)));
    return is_whole(link, err);
}

bool link_read(struct link *link, int rank, struct window from, size_t size,
               struct err *err)
{
    if (is_whole(link, err))
        await(link, rank, port_read(link->port, rank, from, size));
    return is_whole(link, err);
}

bool link_merge(struct link *link, int rank, size_t patches, struct err *err)
{
    if (!is_whole(link, err))
        return false;
    const int error = port_write(link->port, rank, link->servers[rank].inbox,
                                 patches * sizeof(struct patch));
    if (error)
        lose(link, rank, error);
    return call(link, rank, &(struct message){MESSAGE_MERGE, patches}, err);
}

bool link_lock(struct link *link, int lock, struct err *err)
{
    return call(link, lock % link->meeting.size,
                &(struct message){MESSAGE_LOCK, lock}, err);
}

bool link_unlock(struct link *link, int lock, struct err *err)
{
    return call(link, lock % link->meeting.size,
                &(struct message){MESSAGE_UNLOCK, lock}, err);
}

const struct vote *link_gather(struct link *link, struct vote vote,
                               struct err *err)
{
    static const char *const names[COLLECTIVES] = {"barrier", "alloc", "free",
                                                   "leave"};
    union {
        struct message message;
        char room[MESSAGE_SIZE(1)];
    } request = {.message.kind = MESSAGE_GATHER};

    request.message.votes[0] = vote;
    const struct message *reply =
        call(link, 0, &request.message, err) ? link->event.message : nullptr;
    if (!reply)
        return nullptr;
    const struct vote *votes = reply->votes;
    for (int rank = 1; rank < link->meeting.size; rank++)
        if (votes[rank].collective != votes[0].collective) {
            err_set(err,
                    "rank 0 is in hotgres_%s() but rank %d in hotgres_%s()",
                    names[votes[0].collective % COLLECTIVES], rank,
                    names[votes[rank].collective % COLLECTIVES]);
            return nullptr;
        }
    return votes;
}

static bool connect_to(struct link *link, int rank, const json_t *invitation,
                       struct err *err)
{
    const struct meeting *meeting = &link->meeting;
    struct port_event event;

    link->servers[rank].inbox = (struct window){
        json_integer_value(json_object_get(invitation, "key")),
        json_integer_value(json_object_get(invitation, "origin")) +
            meeting->rank * INBOX_SIZE};
    if (!port_connect(link->port, meeting->rank, rank, invitation, err))
        return false;
    /* Receives may be cancelled before the event that has the cause. */
    do
        event = port_next(link->port, meeting->timeout * 1000);
    while (event.kind == PORT_LOST && event.error == ECANCELED);
    return event.kind == PORT_CONNECTED ||
           err_set(err, "cannot connect to rank %d: %s",
                   event.kind == PORT_LOST ? event.rank : rank,
                   port_strerror(event.kind == PORT_LOST
                                     ? event.error ?: ECONNRESET
                                     : ETIMEDOUT));
}

struct link *link_new(struct fi_info *info, const struct meeting *meeting,
                      const json_t *invitations, struct err *err)
{
    const int ranks = meeting->size;
    struct link *link =
        calloc(1, sizeof(*link) + ranks * sizeof(struct server));

    if (!link) {
        err_set(err, "out of memory");
        return nullptr;
    }
    link->meeting = *meeting;
    link->port =
        port_new(info, ranks, MESSAGE_SIZE(ranks), LINK_DATA_SIZE, err);
    bool ok = link->port;
    /* Each starts at itself, so that no listener gets all at once. */
    for (int i = 0; ok && i < ranks; i++) {
        const int rank = (meeting->rank + i) % ranks;

        ok = connect_to(link, rank, json_array_get(invitations, rank), err);
    }
    if (ok)
        return link;
    link_free(link);
    return nullptr;
}

void link_free(struct link *link)
{
    if (link)
        port_free(link->port);
    free(link);
}

void *link_data(const struct link *link)
{
    return port_data(link->port);
}
