/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The daemon around the core: its sockets, threads, store and clock. All but
 * the fabric calls themselves runs on the main thread. */
#pragma once

#include "broker/core.h"

struct broker {
    struct conf *conf;
    struct store *store;
    struct core *core;
    struct workers *workers;
    struct server *server;
    struct exporter *exporter;
    GSource *turn;
    GQueue attempts; /* of fence_command, while it runs */
    guint renewer;
    int64_t clock_offset; /* from the monotonic clock to the core's, in ms */
};

/* Returns the core for an event, and sees that it is settled afterwards. */
struct core *broker_event(struct broker *broker);

/* Opens the store, and with PostgreSQL waits until this broker holds it. */
bool tenure_begin(struct broker *broker, GError **error);
void tenure_end(struct broker *broker);
/* These return only if the broker still holds the store. */
bool tenure_load(const struct broker *broker, GError **error);
void tenure_confirm(const struct broker *broker);
bool tenure_save(const struct broker *broker,
                 const struct store_change *changes, size_t count,
                 GError **error);
/* The `term` message that answers an agent's hello. */
json_t *tenure_announce(const struct broker *broker, const json_t *hello);

/* The `fence` effect, whose data is the broker. */
void fencer_start(void *data, const char *node);
/* For a broker that runs its loop no more. */
void fencer_kill_all(const struct broker *broker);

struct workers *workers_new(struct broker *broker, GError **error);
/* Cancels the calls in progress, and waits for them. */
void workers_free(struct workers *workers);
void workers_call(struct workers *workers, const struct core_call *call);

struct server *server_new(struct broker *broker, GError **error);
void server_free(struct server *server);
/* Shows slurmctld and the agents that this broker is alive. */
void server_beat(const struct server *server);

/* NULL if metrics are off, or cannot be served, which it logs. */
struct exporter *exporter_new(struct broker *broker);
void exporter_free(struct exporter *exporter);

/* The effects of the same names; a link is one of the server's connections. */
void server_send(void *link, json_t *message);
void server_drop(void *link, const char *cause);
bool server_permits(void *link, enum core_role role);

/* Whether the user is root, or among the admins by name or by group. */
bool access_is_admin(const struct conf *conf, uid_t uid);
