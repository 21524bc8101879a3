/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One end of a connection that carries JSON messages under munge, as
 * docs/protocol.md describes. It belongs to no event loop; one thread at a time
 * may use it. After any failure the only valid call is wire_free(). */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/err.h"

enum {
    WIRE_VERSION = 1,
    WIRE_MESSAGE_MAX = 700 * 1024, /* munge carries under 1 MiB */
    WIRE_REQUEST_MAX = 8 * 1024,   /* from a client that has not said hello */
    WIRE_DEPTH_MAX = 16,
    WIRE_BACKLOG_MAX = 64 * 1024 * 1024, /* unsent bytes for a slow peer */
};

enum wire_side {
    WIRE_CLIENT,
    WIRE_SERVER
};

struct wire;

/* Takes the non-blocking socket, even when it fails and returns NULL.
 * munge_socket may be NULL for munge's default. */
struct wire *wire_new(int fd, enum wire_side side, const char *munge_socket,
                      struct err *err);
void wire_free(struct wire *wire);
int wire_fd(const struct wire *wire);

/* The user that sealed the messages, once one has arrived. It cannot change
 * during a connection. The caller decides whether to trust that user. */
uid_t wire_peer(const struct wire *wire);
/* When the peer sealed the last frame, by its own clock. */
time_t wire_peer_clock(const struct wire *wire);

/* Queues a message and takes its reference. NULL, as a failed json_pack()
 * gives, makes the next flush fail. */
void wire_send(struct wire *wire, json_t *message);

/* Queues a server's sign of life, an empty line, which costs munge nothing. */
void wire_beat(struct wire *wire);

/* When anything was last read, or else the wire was made, by net_now(). */
int64_t wire_heard(const struct wire *wire);

/* Seals what is queued, in as few frames as fit, and writes as much as the
 * socket takes. Call it again after wire_read(), and when the socket is
 * writable while wire_unsent() is not 0. */
bool wire_flush(struct wire *wire, struct err *err);
size_t wire_unsent(const struct wire *wire);

/* Reads once from the socket. Fails at its end, too: take all messages
 * before reading again. */
bool wire_read(struct wire *wire, struct err *err);

/* The next message, which is the caller's, or NULL. It is an object, and
 * wire_op() of it is a string. */
json_t *wire_next(struct wire *wire);
const char *wire_op(const json_t *message);

/* Flushes and reads until there is a message; NULL at the deadline, a value of
 * net_now(), or on failure. */
json_t *wire_wait(struct wire *wire, int64_t deadline, struct err *err);
