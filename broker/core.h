/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The broker's decisions, with no I/O and no clock of their own: the same
 * events always give the same effects. Events only note what happened;
 * core_settle() acts on them. One thread may call, and not from an effect.
 *
 * Times are milliseconds since 1970, from a clock that does not jump. */
#pragma once

#include "broker/fabric/fabric.h"
#include "broker/store.h"

struct core;
struct peer;

enum core_role {
    CORE_ROLE_AGENT,
    CORE_ROLE_CONTROLLER,
    CORE_ROLE_ADMIN,
};

enum core_verb {
    CORE_LIST,
    CORE_ATTACH,
    CORE_DETACH,
};

/* The ids are NULL for a listing, and live as long as the core. */
struct core_call {
    enum core_verb verb;
    int fabric;
    const char *device, *host;
};

/* No call, message to an agent or answer to a change is handed over before
 * save() has succeeded for all that it rests on. */
struct core_effects {
    bool (*save)(void *data, const struct store_change *changes, size_t count,
                 GError **error);
    /* Each is answered once, by core_listed() or core_called(). */
    void (*call)(void *data, const struct core_call *call);
    /* Takes the message. */
    void (*send)(void *link, json_t *message);
    /* The link has been replaced and its peer freed: close it. */
    void (*drop)(void *link, const char *cause);
    bool (*permits)(void *link, enum core_role role);
    /* Runs fence_command, and is answered once, by core_fenced(). The name
     * lives as long as the configuration. */
    void (*fence)(void *data, const char *node);
};

/* The configuration and the effects must outlive the core. */
struct core *core_new(const struct conf *conf,
                      const struct core_effects *effects, void *data,
                      int64_t term, int64_t now);
void core_free(struct core *core);

/* A store_visit for the core, to be used before any event. */
void core_restore(void *core, enum store_table table, json_t *row);

/* Gives the time of the events that follow, and of core_settle(). */
void core_set_time(struct core *core, int64_t now);

/* The peer is the core's, and lives until it is disconnected or dropped. */
struct peer *core_connect(struct core *core, void *link);
void core_disconnect(struct core *core, struct peer *peer);

/* Says which user the peer has proved to be. */
void core_vouch(struct peer *peer, uid_t uid);

/* The message is borrowed. False means that the peer must be disconnected. */
bool core_receive(struct core *core, struct peer *peer, json_t *message,
                  struct err *err);

/* The error is NULL on success. */
void core_listed(struct core *core, int fabric,
                 const struct fabric_inventory *inventory, const GError *error);
void core_called(struct core *core, const struct core_call *call,
                 const char *port, const GError *error);

/* Notes, for `ping`, how many brokers stand by; -1 is not known. */
void core_set_standbys(struct core *core, int count);

/* New text in Prometheus's format. */
char *core_metrics(const struct core *core);

/* The failure is NULL on success. */
void core_fenced(struct core *core, const char *name, const char *failure);

/* Does all that can be done now, under one save as a rule. Returns when to call
 * it again if no event comes first. */
int64_t core_settle(struct core *core);
