/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Only root or the broker's account is obeyed, and no broker of an earlier term
 * than one already heard. Resolving and connecting happen
 * on a thread, so a dead network delays no step. */
#include "agent/uplink.h"

#include "agent/work.h"
#include "common/net.h"
#include "common/seek.h"
#include "daemon/channel.h"

enum {
    CONNECT_TIMEOUT_MS = 3000,
    ANSWER_S = 30, /* for the first message of a connection */
    RETRY_FIRST_MS = 20,
    RETRY_LAST_MS = 1000,
    WATCH_MS = 500,
};

struct uplink {
    const struct conf *conf;
    const struct uplink_handlers *handlers;
    void *data;
    struct work *dialling;
    struct channel *channel;
    bool trusted;
    struct seek seek;
    json_int_t term;
    guint timer, watch;
    int delay;
    char *complaint; /* the last one logged */
};

struct call {
    struct seek seek;
    int fd;
};

static gboolean dial(void *data);

/* The jitter keeps the agents of a large cluster from calling all at once. */
static void retry(struct uplink *uplink, const char *cause)
{
    if (g_strcmp0(cause, uplink->complaint) != 0) {
        g_warning("broker: %s", cause);
        g_free(uplink->complaint);
        uplink->complaint = g_strdup(cause);
    }
    g_clear_handle_id(&uplink->timer, g_source_remove);
    uplink->timer = g_timeout_add(
        g_random_int_range(uplink->delay / 2, uplink->delay), dial, uplink);
    uplink->delay = MIN(uplink->delay * 3 / 2, RETRY_LAST_MS);
}

static bool accept_term(struct uplink *uplink, const json_t *message,
                        struct err *err)
{
    const json_int_t term =
        json_integer_value(json_object_get(message, "term"));

    if (term < uplink->term)
        return err_set(err, "it has been deposed: its term is %lld, not %lld",
                       term, uplink->term);
    uplink->term = term;
    return true;
}

static bool on_message(struct channel *channel, json_t *message, void *data,
                       struct err *err)
{
    struct uplink *uplink = data;
    const uid_t peer = wire_peer(channel_wire(channel));
    const char *op = wire_op(message);

    if (!uplink->trusted && !conf_is_root_or(uplink->conf->broker.user, peer))
        return err_set(err, "uid %u is neither root nor %s", peer,
                       uplink->conf->broker.user);
    uplink->trusted = true;
    g_clear_handle_id(&uplink->timer, g_source_remove);
    if (strcmp(op, "error") == 0) {
        const char *text =
            json_string_value(json_object_get(message, "message"));

        return err_set(err, "refused: %s", text ? text : "");
    }
    if (strcmp(op, "term") == 0)
        return accept_term(uplink, message, err);
    if (strcmp(op, "synced") == 0) {
        g_message("connected to the broker");
        uplink->delay = RETRY_FIRST_MS;
        g_clear_pointer(&uplink->complaint, g_free);
    }
    return uplink->handlers->obey(uplink->data, message, err);
}

static void on_closed(struct channel *, const char *cause, void *data)
{
    struct uplink *uplink = data;

    uplink->channel = nullptr;
    retry(uplink, cause);
}

static void hang_up(struct uplink *uplink, const struct err *err)
{
    g_clear_handle_id(&uplink->timer, g_source_remove);
    g_clear_pointer(&uplink->channel, channel_free);
    retry(uplink, err->text);
}

static gboolean on_silence(void *data)
{
    struct uplink *uplink = data;
    struct err err;

    uplink->timer = 0;
    err_set(&err, "it has not answered within %d s", ANSWER_S);
    hang_up(uplink, &err);
    return G_SOURCE_REMOVE;
}

static gboolean watch(void *data)
{
    struct uplink *uplink = data;
    struct err err;

    if (uplink->channel &&
        !seek_check(&uplink->seek, channel_wire(uplink->channel), &err))
        hang_up(uplink, &err);
    return G_SOURCE_CONTINUE;
}

static bool run_call(void *block, struct err *err)
{
    struct call *call = block;

    call->fd = seek_connect(&call->seek, net_now() + CONNECT_TIMEOUT_MS, err);
    return call->fd >= 0;
}

static void on_call_over(void *owner, const void *block, const char *failure)
{
    static const struct channel_handlers handlers = {.message = on_message,
                                                     .closed = on_closed};
    struct uplink *uplink = owner;
    const struct call *call = block;
    struct err err;

    uplink->dialling = nullptr;
    struct wire *wire = failure
                            ? nullptr
                            : wire_new(call->fd, WIRE_CLIENT,
                                       uplink->conf->broker.munge_socket, &err);
    if (!wire) {
        retry(uplink, failure ? failure : err.text);
        return;
    }
    uplink->trusted = false;
    uplink->timer = g_timeout_add_seconds(ANSWER_S, on_silence, uplink);
    uplink->channel = channel_new(wire, &handlers, uplink);
    uplink->handlers->greet(uplink->data);
}

static gboolean dial(void *data)
{
    static const struct work_kind kind = {"the call", WORK_THREAD, run_call,
                                          on_call_over};
    struct uplink *uplink = data;
    struct call call = {.seek = uplink->seek};

    uplink->timer = 0;
    uplink->dialling = work_start(&kind, &call, sizeof(call), 0, uplink);
    return G_SOURCE_REMOVE;
}

bool uplink_send(void *data, json_t *message)
{
    const struct uplink *uplink = data;

    if (uplink->term && g_strcmp0(wire_op(message), "hello") == 0)
        json_object_set_new(message, "term", json_integer(uplink->term));
    if (uplink->channel)
        channel_send(uplink->channel, message);
    else
        json_decref(message);
    return uplink->channel != nullptr;
}

struct uplink *uplink_new(const struct conf *conf,
                          const struct uplink_handlers *handlers, void *data)
{
    const struct uplink uplink = {.conf = conf,
                                  .handlers = handlers,
                                  .data = data,
                                  .delay = RETRY_FIRST_MS};

    return g_memdup2(&uplink, sizeof(uplink));
}

void uplink_start(struct uplink *uplink)
{
    uplink->seek = seek_from(&uplink->conf->broker);
    if (uplink->conf->broker.standby)
        uplink->watch = g_timeout_add(WATCH_MS, watch, uplink);
    dial(uplink);
}

void uplink_free(struct uplink *uplink)
{
    g_clear_pointer(&uplink->dialling, work_abandon);
    g_clear_handle_id(&uplink->timer, g_source_remove);
    g_clear_handle_id(&uplink->watch, g_source_remove);
    channel_free(uplink->channel);
    g_free(uplink->complaint);
    g_free(uplink);
}
