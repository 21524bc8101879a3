/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A message comes out only if munge vouches for its sender and it was sealed
 * for this connection, this direction and this place in the stream. */
#include "common/wire.h"

#include <errno.h>
#include <inttypes.h>
#include <munge.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/net.h"

enum {
    NONCE_LENGTH = 32,
    GREETING_MAX = 256,
    FRAME_MAX = 1024 * 1024,
    READ_SIZE = 64 * 1024,
};

static const char *const side_names[] = {"client", "server"};

struct buffer {
    char *data;
    size_t start, end, size;
};

struct wire {
    int fd;
    enum wire_side side;
    munge_ctx_t sealer, opener;
    char channel[2 * NONCE_LENGTH + 1]; /* the client's nonce, the server's */
    bool greeted, spoiled;
    uid_t peer;
    json_int_t sent, received;
    struct buffer in, out;
    json_t *queue, *inbox;
    size_t inbox_next;
};

static size_t buffer_length(const struct buffer *b)
{
    return b->end - b->start;
}

static int buffer_append(const char *data, size_t length, void *buffer)
{
    struct buffer *b = buffer;

    if (b->end + length > b->size && b->start > 0) {
        memmove(b->data, b->data + b->start, buffer_length(b));
        b->end -= b->start;
        b->start = 0;
    }
    if (!b->data || b->end + length > b->size) {
        const size_t size = 2 * (b->end + length) + 1;
        char *grown = realloc(b->data, size);

        if (!grown)
            return -1;
        b->data = grown;
        b->size = size;
    }
    memcpy(b->data + b->end, data, length);
    b->end += length;
    return 0;
}

static bool buffer_add(struct buffer *b, const char *text)
{
    return buffer_append(text, strlen(text), b) == 0;
}

/* An idle connection holds no buffer: a broker has thousands of them. */
static void buffer_consume(struct buffer *b, size_t length)
{
    b->start += length;
    if (b->start == b->end) {
        free(b->data);
        *b = (struct buffer){0};
    }
}

static char *nonce_of(struct wire *wire, enum wire_side side)
{
    return wire->channel + (side == WIRE_CLIENT ? 0 : NONCE_LENGTH);
}

static enum wire_side peer_side(const struct wire *wire)
{
    return wire->side == WIRE_CLIENT ? WIRE_SERVER : WIRE_CLIENT;
}

static bool greet(struct wire *wire)
{
    uint64_t random[2];
    char nonce[NONCE_LENGTH + 1];
    char line[GREETING_MAX];

    if (getrandom(random, sizeof(random), 0) != sizeof(random))
        return false;
    snprintf(nonce, sizeof(nonce), "%016" PRIx64 "%016" PRIx64, random[0],
             random[1]);
    memcpy(nonce_of(wire, wire->side), nonce, NONCE_LENGTH);
    snprintf(line, sizeof(line), "{\"hotgres\":%d,\"nonce\":\"%s\"}\n",
             WIRE_VERSION, nonce);
    return buffer_add(&wire->out, line);
}

static munge_ctx_t munge_context(const char *socket_path)
{
    munge_ctx_t context = munge_ctx_create();

    if (context && socket_path)
        munge_ctx_set(context, MUNGE_OPT_SOCKET, socket_path);
    return context;
}

struct wire *wire_new(int fd, enum wire_side side, const char *munge_socket,
                      struct err *err)
{
    struct wire *wire = calloc(1, sizeof(*wire));

    if (wire) {
        wire->fd = fd;
        wire->side = side;
        wire->peer = (uid_t)-1;
        /* Decoding overwrites a context's options with the sender's. */
        wire->sealer = munge_context(munge_socket);
        wire->opener = munge_context(munge_socket);
        wire->queue = json_array();
        wire->inbox = json_array();
        if (wire->sealer && wire->opener && wire->queue && wire->inbox &&
            greet(wire))
            return wire;
    }
    err_set(err, "set up a connection: %s", strerror(errno));
    if (wire)
        wire_free(wire);
    else
        close(fd);
    return NULL;
}

void wire_free(struct wire *wire)
{
    if (!wire)
        return;
    close(wire->fd);
    munge_ctx_destroy(wire->sealer);
    munge_ctx_destroy(wire->opener);
    free(wire->in.data);
    free(wire->out.data);
    json_decref(wire->queue);
    json_decref(wire->inbox);
    free(wire);
}

int wire_fd(const struct wire *wire)
{
    return wire->fd;
}

uid_t wire_peer(const struct wire *wire)
{
    return wire->peer;
}

size_t wire_unsent(const struct wire *wire)
{
    return buffer_length(&wire->out);
}

const char *wire_op(const json_t *message)
{
    return json_string_value(json_object_get(message, "op"));
}

void wire_send(struct wire *wire, json_t *message)
{
    if (json_array_append_new(wire->queue, message) != 0)
        wire->spoiled = true;
}

static const char *munge_cause(munge_ctx_t context, munge_err_t status)
{
    const char *detail = munge_ctx_strerror(context);

    return detail ? detail : munge_strerror(status);
}

/* Writes a payload with the queued messages from *next on that fit in it. */
static bool fill_payload(struct wire *wire, size_t *next,
                         struct buffer *payload, struct err *err)
{
    const size_t first = *next;
    char head[192];

    snprintf(head, sizeof(head),
             "{\"channel\":\"%s\",\"from\":\"%s\",\"seq\":%lld,\"messages\":[",
             wire->channel, side_names[wire->side], (long long)wire->sent++);
    bool ok = buffer_add(payload, head);
    for (; ok && *next < json_array_size(wire->queue); ++*next) {
        const json_t *message = json_array_get(wire->queue, *next);
        const size_t before = payload->end;

        ok = (*next == first || buffer_add(payload, ",")) &&
             json_dump_callback(message, buffer_append, payload,
                                JSON_COMPACT) == 0;
        if (payload->end <= WIRE_MESSAGE_MAX + strlen(head))
            continue;
        if (*next == first)
            return err_set(err, "a %s message is larger than %d bytes",
                           wire_op(message), WIRE_MESSAGE_MAX);
        payload->end = before;
        break;
    }
    return (ok && buffer_add(payload, "]}")) || err_set(err, "out of memory");
}

static bool seal_frame(struct wire *wire, size_t *next, struct err *err)
{
    struct buffer payload = {0};
    char *credential = NULL;
    bool ok = fill_payload(wire, next, &payload, err);

    if (ok) {
        const munge_err_t status = munge_encode(&credential, wire->sealer,
                                                payload.data, (int)payload.end);
        if (status != EMUNGE_SUCCESS)
            ok = err_set(err, "munge: %s", munge_cause(wire->sealer, status));
    }
    /* A credential is base64 between colons, so it needs no escaping. */
    if (ok && !(buffer_add(&wire->out, "{\"credential\":\"") &&
                buffer_add(&wire->out, credential) &&
                buffer_add(&wire->out, "\"}\n")))
        ok = err_set(err, "out of memory");
    free(credential);
    free(payload.data);
    return ok;
}

bool wire_flush(struct wire *wire, struct err *err)
{
    if (wire->spoiled)
        return err_set(err, "a message could not be built");
    if (wire->greeted) {
        for (size_t next = 0; next < json_array_size(wire->queue);)
            if (!seal_frame(wire, &next, err))
                return false;
        json_array_clear(wire->queue);
    }
    while (wire_unsent(wire) > 0) {
        const ssize_t count = send(wire->fd, wire->out.data + wire->out.start,
                                   wire_unsent(wire), MSG_NOSIGNAL);
        if (count >= 0)
            buffer_consume(&wire->out, (size_t)count);
        else if (errno == EAGAIN)
            break;
        else if (errno != EINTR)
            return err_set(err, "send: %s", strerror(errno));
    }
    return wire_unsent(wire) <= WIRE_BACKLOG_MAX ||
           err_set(err, "the peer has left more than %d bytes unread",
                   WIRE_BACKLOG_MAX);
}

static bool accept_greeting(struct wire *wire, json_t *line, struct err *err)
{
    const char *nonce = NULL;
    int version = 0;

    if (json_unpack(line, "{s:i}", "hotgres", &version) != 0)
        return err_set(err, "the peer does not speak the hotgres protocol");
    if (version != WIRE_VERSION)
        return err_set(err, "the peer speaks protocol version %d, not %d",
                       version, WIRE_VERSION);
    if (json_unpack(line, "{s:s}", "nonce", &nonce) != 0 ||
        strlen(nonce) != NONCE_LENGTH ||
        strspn(nonce, "0123456789abcdef") != NONCE_LENGTH)
        return err_set(err, "the peer's greeting has no valid nonce");
    memcpy(nonce_of(wire, peer_side(wire)), nonce, NONCE_LENGTH);
    wire->greeted = true;
    return true;
}

static bool within_depth(json_t *value, int left)
{
    const char *key = NULL;
    json_t *child = NULL;
    size_t i = 0;

    if (left < 0)
        return false;
    json_object_foreach (value, key, child)
        if (!within_depth(child, left - 1))
            return false;
    json_array_foreach (value, i, child)
        if (!within_depth(child, left - 1))
            return false;
    return true;
}

static bool accept_payload(struct wire *wire, json_t *payload, uid_t uid,
                           struct err *err)
{
    const char *channel = NULL;
    const char *from = NULL;
    json_t *messages = NULL;
    json_t *message = NULL;
    json_int_t seq = 0;
    size_t i = 0;

    if (json_unpack(payload, "{s:s, s:s, s:I, s:o}", "channel", &channel,
                    "from", &from, "seq", &seq, "messages", &messages) != 0 ||
        !json_is_array(messages))
        return err_set(err, "malformed payload");
    if (strcmp(channel, wire->channel) != 0 ||
        strcmp(from, side_names[peer_side(wire)]) != 0 || seq != wire->received)
        return err_set(err, "replayed frame: sealed for another connection "
                            "or another place in this one");
    if (wire->received++ > 0 && uid != wire->peer)
        return err_set(err, "the peer changed from uid %u to %u", wire->peer,
                       uid);
    wire->peer = uid;
    json_array_foreach (messages, i, message) {
        if (!wire_op(message))
            return err_set(err, "a message has no op");
        if (!within_depth(message, WIRE_DEPTH_MAX))
            return err_set(err, "a message nests deeper than %d levels",
                           WIRE_DEPTH_MAX);
    }
    return json_array_extend(wire->inbox, messages) == 0 ||
           err_set(err, "out of memory");
}

static bool accept_frame(struct wire *wire, json_t *line, struct err *err)
{
    const char *credential = NULL;
    void *text = NULL;
    int length = 0;
    uid_t uid = 0;

    if (json_unpack(line, "{s:s}", "credential", &credential) != 0)
        return err_set(err, "a frame has no munge credential");
    const munge_err_t status =
        munge_decode(credential, wire->opener, &text, &length, &uid, NULL);
    json_t *payload = status == EMUNGE_SUCCESS
                          ? json_loadb(text, (size_t)length, 0, NULL)
                          : NULL;
    const bool ok =
        status == EMUNGE_SUCCESS
            ? accept_payload(wire, payload, uid, err)
            : err_set(err, "munge: %s", munge_cause(wire->opener, status));
    json_decref(payload);
    free(text);
    return ok;
}

/* The first `searched` bytes of the input are known to hold no line end. */
static bool accept_lines(struct wire *wire, size_t searched, struct err *err)
{
    while (buffer_length(&wire->in) > 0) {
        const char *text = wire->in.data + wire->in.start;
        const size_t have = buffer_length(&wire->in);
        const char *end = memchr(text + searched, '\n', have - searched);
        const size_t length = end ? (size_t)(end - text) : have;
        const size_t limit = wire->greeted ? FRAME_MAX : GREETING_MAX;

        if (length > limit)
            return err_set(err, "a line is longer than %zu bytes", limit);
        if (!end)
            break;
        json_t *line = json_loadb(text, length, 0, NULL);
        const bool ok = wire->greeted ? accept_frame(wire, line, err)
                                      : accept_greeting(wire, line, err);
        json_decref(line);
        if (!ok)
            return false;
        buffer_consume(&wire->in, length + 1);
        searched = 0;
    }
    return true;
}

bool wire_read(struct wire *wire, struct err *err)
{
    const size_t searched = buffer_length(&wire->in);
    char data[READ_SIZE];
    const ssize_t count = recv(wire->fd, data, sizeof(data), 0);

    if (count == 0)
        return err_set(err, "connection closed");
    if (count < 0)
        return errno == EAGAIN || errno == EINTR ||
               err_set(err, "receive: %s", strerror(errno));
    if (buffer_append(data, (size_t)count, &wire->in) != 0)
        return err_set(err, "out of memory");
    return accept_lines(wire, searched, err);
}

json_t *wire_next(struct wire *wire)
{
    json_t *message =
        json_incref(json_array_get(wire->inbox, wire->inbox_next));

    if (message && ++wire->inbox_next == json_array_size(wire->inbox)) {
        json_array_clear(wire->inbox);
        wire->inbox_next = 0;
    }
    return message;
}

json_t *wire_wait(struct wire *wire, int64_t deadline, struct err *err)
{
    json_t *message = NULL;

    while (!(message = wire_next(wire)))
        if (!wire_flush(wire, err) ||
            !net_wait(wire->fd, wire_unsent(wire) ? POLLIN | POLLOUT : POLLIN,
                      deadline, err) ||
            !wire_read(wire, err))
            break;
    return message;
}
