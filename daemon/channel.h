/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A wire on GLib's default main context. Main thread only. */
#pragma once

#include <glib.h>

#include "common/wire.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

struct channel;

struct channel_handlers {
    /* The message is borrowed. Returning false closes the channel with *err. */
    bool (*message)(struct channel *channel, json_t *message, void *data,
                    struct err *err);
    /* The peer left or broke the protocol. The channel is freed afterwards.
     * It is never called from inside channel_send(). */
    void (*closed)(struct channel *channel, const char *cause, void *data);
    /* Optional. Asked before anything is sent; while it returns false,
     * messages stay queued until channel_resume(). */
    bool (*may_send)(void *data);
};

/* Takes the wire. The handlers must outlive the channel. */
struct channel *channel_new(struct wire *wire,
                            const struct channel_handlers *handlers,
                            void *data);

/* Closes it without calling closed(). A handler may call this. */
void channel_free(struct channel *channel);

/* Takes the message. What is sent in one turn of the loop shares a frame. */
void channel_send(struct channel *channel, json_t *message);
void channel_resume(struct channel *channel);
/* See wire_beat(). */
void channel_beat(struct channel *channel);

/* However much the channels in the background send, they take turns with each
 * other and keep the rest waiting for a few milliseconds and one read at most.
 */
void channel_set_background(struct channel *channel, bool background);

const struct wire *channel_wire(const struct channel *channel);
