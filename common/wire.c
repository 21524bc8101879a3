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
#include <sys/param.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/net.h"

enum {
    NONCE_LENGTH = 32,
    GREETING_MAX = 256,
    FRAME_MAX = 1024 * 1024,
    READ_SIZE = 64 * 1024,
    /* Of messages that share a frame, and so one turn of their receiver. */
    BATCH_MAX = 32 * 1024,
    /* For a client that has not said hello, which anybody can be. */
    SMALL_FRAME_MAX = 12 * 1024,
    SMALL_READ_SIZE = 4 * 1024,
};

#define FRAME_HEAD "{\"credential\":\""
#define FRAME_TAIL "\"}"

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
    bool greeted;
    bool introduced; /* the client began with hello, as only daemons may */
    enum {
        QUEUE_SOUND,
        QUEUE_UNBUILT,
        QUEUE_OVERSIZED
    } health;
    char oversized[16]; /* that message's op */
    uid_t peer;
    int64_t heard;
    json_int_t sent, received;
    struct buffer in, out;
    struct buffer queue; /* a message a line: text is far smaller than values */
    json_t *inbox;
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
        *b = (struct buffer){};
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

static bool is_confined(const struct wire *wire, enum wire_side sender)
{
    return sender == WIRE_CLIENT && !wire->introduced;
}

static bool is_hello(const json_t *message)
{
    return wire_op(message) && strcmp(wire_op(message), "hello") == 0;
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
    wire->heard = net_now();
    snprintf(line, sizeof(line), "{\"hotgres\":%d,\"nonce\":\"%s\"}\n",
             WIRE_VERSION, nonce);
    return buffer_add(&wire->out, line);
}

static munge_ctx_t munge_context(const char *socket_path)
{
    munge_ctx_t context = munge_ctx_create();

    if (context)
        munge_ctx_set(context, MUNGE_OPT_ZIP_TYPE, MUNGE_ZIP_NONE);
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
        wire->inbox = json_array();
        if (wire->sealer && wire->opener && wire->inbox && greet(wire))
            return wire;
    }
    err_set(err, "set up a connection: %s", strerror(errno));
    if (wire)
        wire_free(wire);
    else
        close(fd);
    return nullptr;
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
    free(wire->queue.data);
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

time_t wire_peer_clock(const struct wire *wire)
{
    time_t sealed = 0;

    munge_ctx_get(wire->opener, MUNGE_OPT_ENCODE_TIME, &sealed);
    return sealed;
}

size_t wire_unsent(const struct wire *wire)
{
    return buffer_length(&wire->out);
}

const char *wire_op(const json_t *message)
{
    return json_string_value(json_object_get(message, "op"));
}

static size_t message_limit(const struct wire *wire)
{
    return is_confined(wire, wire->side) ? WIRE_REQUEST_MAX : WIRE_MESSAGE_MAX;
}

void wire_send(struct wire *wire, json_t *message)
{
    const size_t before = buffer_length(&wire->queue);
    const size_t limit = message_limit(wire);

    if (json_dump_callback(message, buffer_append, &wire->queue,
                           JSON_COMPACT) != 0 ||
        !buffer_add(&wire->queue, "\n")) {
        wire->health = QUEUE_UNBUILT;
    } else if (buffer_length(&wire->queue) - before > limit + 1) {
        wire->health = QUEUE_OVERSIZED;
        snprintf(wire->oversized, sizeof(wire->oversized), "%s",
                 wire_op(message) ? wire_op(message) : "");
    } else if (wire->side == WIRE_CLIENT && wire->sent == 0 && before == 0) {
        wire->introduced = is_hello(message);
    }
    json_decref(message);
}

static const char *munge_cause(munge_ctx_t context, munge_err_t status)
{
    const char *detail = munge_ctx_strerror(context);

    return detail ? detail : munge_strerror(status);
}

/* Moves as many queued messages as fit into a payload. */
static bool fill_payload(struct wire *wire, struct buffer *payload)
{
    char *first = wire->queue.data + wire->queue.start;
    /* The server has yet to see the hello that is in a first frame. */
    const size_t limit = wire->side == WIRE_CLIENT && wire->sent == 0
                             ? WIRE_REQUEST_MAX
                             : MIN(message_limit(wire), BATCH_MAX);
    const size_t queued = buffer_length(&wire->queue);
    const char *end = memrchr(first, '\n', MIN(queued, limit + 1));
    if (!end)
        end = memchr(first, '\n', queued);
    const size_t length = (size_t)(end - first);
    char head[192];

    for (char *c = first; (c = memchr(c, '\n', (size_t)(end - c)));)
        *c = ',';
    snprintf(head, sizeof(head),
             "{\"channel\":\"%s\",\"from\":\"%s\",\"seq\":%lld,\"messages\":[",
             wire->channel, side_names[wire->side], (long long)wire->sent++);
    const bool ok = buffer_add(payload, head) &&
                    buffer_append(first, length, payload) == 0 &&
                    buffer_add(payload, "]}");
    buffer_consume(&wire->queue, length + 1);
    return ok;
}

static bool seal_frame(struct wire *wire, struct err *err)
{
    struct buffer payload = {};
    char *credential = nullptr;
    bool ok = fill_payload(wire, &payload) || err_set(err, "out of memory");

    if (ok) {
        const munge_err_t status = munge_encode(&credential, wire->sealer,
                                                payload.data, (int)payload.end);
        if (status != EMUNGE_SUCCESS)
            ok = err_set(err, "munge: %s", munge_cause(wire->sealer, status));
    }
    /* A credential is base64 between colons, so it needs no escaping. */
    if (ok && !(buffer_add(&wire->out, FRAME_HEAD) &&
                buffer_add(&wire->out, credential) &&
                buffer_add(&wire->out, FRAME_TAIL "\n")))
        ok = err_set(err, "out of memory");
    free(credential);
    free(payload.data);
    return ok;
}

void wire_beat(struct wire *wire)
{
    if (!buffer_add(&wire->out, "\n"))
        wire->health = QUEUE_UNBUILT;
}

int64_t wire_heard(const struct wire *wire)
{
    return wire->heard;
}

bool wire_flush(struct wire *wire, struct err *err)
{
    if (wire->health == QUEUE_UNBUILT)
        return err_set(err, "a message could not be built");
    if (wire->health == QUEUE_OVERSIZED)
        return err_set(err, "a %s message is larger than %zu bytes",
                       wire->oversized, message_limit(wire));
    while (wire->greeted && buffer_length(&wire->queue) > 0)
        if (!seal_frame(wire, err))
            return false;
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
    const char *nonce = nullptr;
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
    const char *key = nullptr;
    json_t *child = nullptr;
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
    const char *channel = nullptr;
    const char *from = nullptr;
    json_t *messages = nullptr;
    json_t *message = nullptr;
    json_int_t seq = 0;
    size_t i = 0;

    if (json_unpack(payload, "{s:s, s:s, s:I, s:o}", "channel", &channel,
                    "from", &from, "seq", &seq, "messages", &messages) != 0 ||
        json_array_size(messages) == 0)
        return err_set(err, "malformed payload");
    if (strcmp(channel, wire->channel) != 0 ||
        strcmp(from, side_names[peer_side(wire)]) != 0 || seq != wire->received)
        return err_set(err, "replayed frame: sealed for another connection "
                            "or another place in this one");
    if (wire->received++ > 0 && uid != wire->peer)
        return err_set(err, "the peer changed from uid %u to %u", wire->peer,
                       uid);
    if (wire->side == WIRE_SERVER && seq == 0)
        wire->introduced = is_hello(json_array_get(messages, 0));
    json_array_foreach (messages, i, message) {
        if (!wire_op(message))
            return err_set(err, "a message has no op");
        if (!within_depth(message, WIRE_DEPTH_MAX))
            return err_set(err, "a message nests deeper than %d levels",
                           WIRE_DEPTH_MAX);
    }
    wire->peer = uid;
    return json_array_extend(wire->inbox, messages) == 0 ||
           err_set(err, "out of memory");
}

static bool accept_frame(struct wire *wire, json_t *line, struct err *err)
{
    const char *credential = nullptr;
    void *text = nullptr;
    int length = 0;
    uid_t uid = 0;

    if (json_unpack(line, "{s:s}", "credential", &credential) != 0)
        return err_set(err, "a frame has no munge credential");
    const munge_err_t status =
        munge_decode(credential, wire->opener, &text, &length, &uid, nullptr);
    json_t *payload = nullptr;
    bool ok = false;

    if (status != EMUNGE_SUCCESS) {
        err_set(err, "munge: %s", munge_cause(wire->opener, status));
    } else if ((size_t)length > strlen(credential)) {
        /* It would get round the limits on lines and on reads. */
        err_set(err, "a credential is compressed");
    } else {
        payload = json_loadb(text, (size_t)length, 0, nullptr);
        ok = accept_payload(wire, payload, uid, err);
    }
    json_decref(payload);
    free(text);
    return ok;
}

/* A frame as seal_frame() writes it skips the parser, which would spend as long
 * on its base64 as on the messages. munge checks every byte of it. */
static json_t *parse_line(const char *text, size_t length)
{
    const size_t head = strlen(FRAME_HEAD);
    const size_t tail = strlen(FRAME_TAIL);

    if (length < head + tail || memcmp(text, FRAME_HEAD, head) != 0 ||
        memchr(text + head, '"', length - head) != text + length - tail ||
        text[length - 1] != '}' || memchr(text, '\\', length) ||
        memchr(text, '\0', length))
        return json_loadb(text, length, 0, nullptr);
    return json_pack("{s:o}", "credential",
                     json_stringn_nocheck(text + head, length - head - tail));
}

static size_t line_limit(const struct wire *wire)
{
    if (!wire->greeted)
        return GREETING_MAX;
    return is_confined(wire, peer_side(wire)) ? SMALL_FRAME_MAX : FRAME_MAX;
}

/* The first `searched` bytes of the input are known to hold no line end. */
static bool accept_lines(struct wire *wire, size_t searched, struct err *err)
{
    while (buffer_length(&wire->in) > 0) {
        const char *text = wire->in.data + wire->in.start;
        const size_t have = buffer_length(&wire->in);
        const char *end = memchr(text + searched, '\n', have - searched);
        const size_t length = end ? (size_t)(end - text) : have;
        const size_t limit = line_limit(wire);

        if (length > limit)
            return err_set(err, "a line is longer than %zu bytes", limit);
        if (!end)
            break;
        json_t *line = parse_line(text, length);
        const bool beat = length == 0 && wire->side == WIRE_CLIENT;
        const bool ok = wire->greeted ? beat || accept_frame(wire, line, err)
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
    const ssize_t count = recv(
        wire->fd, data,
        is_confined(wire, peer_side(wire)) ? SMALL_READ_SIZE : READ_SIZE, 0);

    if (count == 0)
        return err_set(err, "connection closed");
    if (count < 0)
        return errno == EAGAIN || errno == EINTR ||
               err_set(err, "receive: %s", strerror(errno));
    if (buffer_append(data, (size_t)count, &wire->in) != 0)
        return err_set(err, "out of memory");
    wire->heard = net_now();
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
    json_t *message = nullptr;

    while (!(message = wire_next(wire)))
        if (!wire_flush(wire, err) ||
            !net_wait(wire->fd, wire_unsent(wire) ? POLLIN | POLLOUT : POLLIN,
                      deadline, err) ||
            !wire_read(wire, err))
            break;
    return message;
}
