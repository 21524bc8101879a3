/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A broker acts only while it holds the store. Until then it does not listen.
 * Once it may have lost the store it starts its program again, which ends every
 * thread and connection at once and forgets all that could be stale. */
#include "broker/broker.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/service.h"

enum {
    WATCH_MS = 200,
    RENEW_MS = 500,
};

static void leave(int)
{
    _exit(EXIT_SUCCESS);
}

[[noreturn]] static void step_down(const struct broker *broker,
                                   const char *cause)
{
    g_warning("stepping down: %s", cause);
    fencer_kill_all(broker);
    service_restart();
}

static bool step_down_if_lost(const struct broker *broker, const GError *error)
{
    if (error->code == STORE_ERROR_LOST)
        step_down(broker, error->message);
    return false;
}

static void renew(const struct broker *broker, int64_t least)
{
    g_autoptr(GError) error = nullptr;

    if (!broker->store->driver->hold(broker->store, least, &error))
        step_down(broker, error->message);
}

static gboolean on_timer(void *data)
{
    const struct broker *broker = data;

    renew(broker, 0);
    if (broker->conf->broker.standby) {
        server_beat(broker->server);
        if (broker->store->driver->count_standbys)
            core_set_standbys(
                broker->core,
                broker->store->driver->count_standbys(broker->store));
    }
    return G_SOURCE_CONTINUE;
}

void tenure_confirm(const struct broker *broker)
{
    if (!store_is_held(broker->store))
        renew(broker, 0);
}

bool tenure_save(const struct broker *broker,
                 const struct store_change *changes, size_t count,
                 GError **error)
{
    if (broker->store->driver->save(broker->store, changes, count, error))
        return true;
    return step_down_if_lost(broker, *error);
}

bool tenure_load(const struct broker *broker, GError **error)
{
    if (broker->store->driver->load(broker->store, core_restore, broker->core,
                                    error))
        return true;
    return step_down_if_lost(broker, *error);
}

/* An agent knows a later term than the store's own if the store was replaced.
 * Only a broker that still holds the store can move past it. */
json_t *tenure_announce(const struct broker *broker, const json_t *hello)
{
    const json_int_t known = json_integer_value(json_object_get(hello, "term"));

    if (known > broker->store->term && known < STORE_TERM_MAX)
        renew(broker, known + 1);
    return json_pack("{s:s, s:I}", "op", "term", "term",
                     (json_int_t)broker->store->term);
}

static void close_store(struct broker *broker)
{
    if (broker->store)
        broker->store->driver->close(g_steal_pointer(&broker->store));
}

/* Returns NULL once it holds the store. *fatal says that waiting is no use. */
static GError *try_to_hold(struct broker *broker, bool *fatal)
{
    const struct conf_broker *conf = &broker->conf->broker;
    GError *error = nullptr;

    if (!broker->store)
        broker->store = store_open(conf, STORE_TO_HOLD, &error);
    if (broker->store && broker->store->driver->hold(broker->store, 0, &error))
        return nullptr;
    const bool lost = g_error_matches(error, STORE_ERROR, STORE_ERROR_LOST);
    *fatal = !conf->database_file || (!broker->store && !lost) ||
             g_error_matches(error, STORE_ERROR, STORE_ERROR_NEWER);
    if (lost)
        close_store(broker);
    return error;
}

bool tenure_begin(struct broker *broker, GError **error)
{
    g_autoptr(GError) last = nullptr;
    GError *obstacle = nullptr;
    bool fatal = false;

    signal(SIGTERM, leave);
    signal(SIGINT, leave);
    while ((obstacle = try_to_hold(broker, &fatal)) && !fatal) {
        if (!last || strcmp(last->message, obstacle->message) != 0)
            g_message("standing by: %s", obstacle->message);
        if (!last)
            service_ready(); /* or systemd would give up on a standby */
        g_clear_error(&last);
        last = obstacle;
        g_usleep(WATCH_MS * G_TIME_SPAN_MILLISECOND);
    }
    if (obstacle || !broker->store) {
        g_propagate_error(error, obstacle);
        return false;
    }
    g_message("acting in term %lld", (long long)broker->store->term);
    if (broker->conf->broker.database_file)
        broker->renewer = g_timeout_add(RENEW_MS, on_timer, broker);
    return true;
}

void tenure_end(struct broker *broker)
{
    g_clear_handle_id(&broker->renewer, g_source_remove);
    close_store(broker);
}
