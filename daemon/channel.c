/* SPDX-License-Identifier: GPL-2.0-or-later */
/* All channels share two epoll descriptors and their GSources, so a turn of the
 * loop costs the same with four peers as with four thousand. */
#include "daemon/channel.h"

#include <errno.h>
#include <glib-unix.h>
#include <sys/epoll.h>

enum {
    EVENTS_PER_TURN = 64,
    BACKGROUND_TURN_US = 2000,
};

struct channel {
    struct wire *wire; /* NULL once freed; references may remain */
    const struct channel_handlers *handlers;
    void *data;
    uint32_t events;
    bool queued, background;
};

static int pollers[2] = {-1, -1}; /* indexed by `background` */
static GQueue to_flush = G_QUEUE_INIT;
static guint flush_source;

static void watch(struct channel *channel, int operation, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = channel};

    if (epoll_ctl(pollers[channel->background], operation,
                  wire_fd(channel->wire), &event) != 0)
        g_error("epoll_ctl: %s", g_strerror(errno));
    channel->events = events;
}

void channel_free(struct channel *channel)
{
    if (!channel || !channel->wire)
        return;
    watch(channel, EPOLL_CTL_DEL, 0);
    g_clear_pointer(&channel->wire, wire_free);
    g_rc_box_release(channel);
}

static void fail(struct channel *channel, const struct err *err)
{
    if (!channel->wire)
        return;
    channel->handlers->closed(channel, err->text, channel->data);
    channel_free(channel);
}

static bool may_send(const struct channel *channel)
{
    return !channel->handlers->may_send ||
           channel->handlers->may_send(channel->data);
}

static void flush(struct channel *channel)
{
    uint32_t events = EPOLLIN;
    struct err err;

    if (may_send(channel) && channel->wire) {
        if (!wire_flush(channel->wire, &err))
            fail(channel, &err);
        else if (wire_unsent(channel->wire) > 0)
            events |= EPOLLOUT;
    }
    if (channel->wire && events != channel->events)
        watch(channel, EPOLL_CTL_MOD, events);
}

static gboolean flush_all(void *)
{
    struct channel *channel = nullptr;

    while ((channel = g_queue_pop_head(&to_flush))) {
        channel->queued = false;
        if (channel->wire)
            flush(channel);
        g_rc_box_release(channel);
    }
    flush_source = 0;
    return G_SOURCE_REMOVE;
}

void channel_resume(struct channel *channel)
{
    if (channel->queued)
        return;
    channel->queued = true;
    g_queue_push_tail(&to_flush, g_rc_box_acquire(channel));
    if (!flush_source)
        flush_source =
            g_idle_add_full(G_PRIORITY_DEFAULT, flush_all, nullptr, nullptr);
}

void channel_send(struct channel *channel, json_t *message)
{
    wire_send(channel->wire, message);
    channel_resume(channel);
}

void channel_beat(struct channel *channel)
{
    wire_beat(channel->wire);
    channel_resume(channel);
}

/* Tells the peer why it is dropped, if the socket takes it at once. */
static void refuse(struct channel *channel, const struct err *err)
{
    struct err ignored;

    if (channel->wire && may_send(channel) && channel->wire) {
        g_autofree char *text = g_utf8_make_valid(err->text, -1);

        wire_send(channel->wire,
                  json_pack("{s:s, s:s}", "op", "error", "message", text));
        wire_flush(channel->wire, &ignored);
    }
    fail(channel, err);
}

static void receive(struct channel *channel)
{
    struct err err;

    if (!wire_read(channel->wire, &err)) {
        fail(channel, &err);
        return;
    }
    while (channel->wire) {
        g_autoptr(json_t) message = wire_next(channel->wire);

        if (!message)
            break;
        if (!channel->handlers->message(channel, message, channel->data, &err))
            refuse(channel, &err);
    }
}

static int serve(int fd, int most)
{
    struct epoll_event events[EVENTS_PER_TURN];
    const int count = epoll_wait(fd, events, most, 0);

    /* One channel's handler may free another. */
    for (int i = 0; i < count; i++)
        g_rc_box_acquire(events[i].data.ptr);
    for (int i = 0; i < count; i++) {
        struct channel *channel = events[i].data.ptr;

        if (channel->wire && events[i].events != EPOLLOUT)
            receive(channel);
        if (channel->wire)
            channel_resume(channel);
        g_rc_box_release(channel);
    }
    return count;
}

static gboolean on_events(int fd, GIOCondition, void *)
{
    serve(fd, EVENTS_PER_TURN);
    return G_SOURCE_CONTINUE;
}

/* epoll puts a descriptor that stays ready at the end of its queue. */
static gboolean on_background(int fd, GIOCondition, void *)
{
    const int64_t end = g_get_monotonic_time() + BACKGROUND_TURN_US;

    while (serve(fd, 1) > 0 && g_get_monotonic_time() < end)
        continue;
    return G_SOURCE_CONTINUE;
}

static void join(struct channel *channel, uint32_t events)
{
    int *poller = &pollers[channel->background];

    if (*poller < 0) {
        *poller = epoll_create1(EPOLL_CLOEXEC);
        g_unix_fd_add(*poller, G_IO_IN,
                      channel->background ? on_background : on_events, nullptr);
    }
    watch(channel, EPOLL_CTL_ADD, events);
}

void channel_set_background(struct channel *channel, bool background)
{
    const uint32_t events = channel->events;

    watch(channel, EPOLL_CTL_DEL, 0);
    channel->background = background;
    join(channel, events);
}

struct channel *channel_new(struct wire *wire,
                            const struct channel_handlers *handlers, void *data)
{
    struct channel *channel = g_rc_box_new0(struct channel);

    channel->wire = wire;
    channel->handlers = handlers;
    channel->data = data;
    join(channel, EPOLLIN);
    channel_resume(channel);
    return channel;
}

const struct wire *channel_wire(const struct channel *channel)
{
    return channel->wire;
}
