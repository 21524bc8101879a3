/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Any bytes from a peer, in pieces, to each side of a wire, which sends back
 * what it accepts. In place of munge, a credential is its payload, and the
 * lines that start as a payload does are sealed so. */
#include <munge.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"

ssize_t __wrap_getrandom(void *buffer, size_t size, unsigned flags);
munge_err_t __wrap_munge_encode(char **credential, munge_ctx_t context,
                                const void *payload, int length);
munge_err_t __wrap_munge_decode(const char *credential, munge_ctx_t context,
                                void **payload, int *length, uid_t *uid,
                                gid_t *gid);

ssize_t __wrap_getrandom(void *buffer, size_t size, unsigned)
{
    memset(buffer, 0, size);
    return (ssize_t)size;
}

munge_err_t __wrap_munge_encode(char **credential, munge_ctx_t,
                                const void *payload, int length)
{
    g_autoptr(json_t) value = json_loadb(payload, length, 0, nullptr);

    g_assert(value);
    *credential = strdup("MUNGE::");
    return EMUNGE_SUCCESS;
}

munge_err_t __wrap_munge_decode(const char *credential, munge_ctx_t,
                                void **payload, int *length, uid_t *uid,
                                gid_t *)
{
    *length = (int)strlen(credential);
    *payload = *length ? strdup(credential) : nullptr;
    *uid = strstr(credential, "alice") != nullptr;
    return strstr(credential, "forged") ? EMUNGE_CRED_INVALID : EMUNGE_SUCCESS;
}

static GString *seal(const char *data, size_t size)
{
    static const char start[] = "{\"channel\"";
    GString *stream = g_string_new(nullptr);

    for (size_t at = 0, length = 0; at < size; at += length) {
        const char *end = memchr(data + at, '\n', size - at);

        length = end ? (size_t)(end - data) + 1 - at : size - at;
        g_autoptr(json_t) frame =
            length > sizeof(start) && !memcmp(data + at, start, strlen(start))
                ? json_pack("{s:s%}", "credential", data + at, length)
                : nullptr;
        g_autofree char *text = json_dumps(frame, 0);

        if (text)
            g_string_append_printf(stream, "%s\n", text);
        else
            g_string_append_len(stream, data + at, (ssize_t)length);
    }
    return stream;
}

static bool echo(struct wire *wire)
{
    json_t *message = nullptr;
    struct err err;

    if (!wire_read(wire, &err))
        return false;
    while ((message = wire_next(wire))) {
        g_assert(wire_op(message) && wire_peer(wire) != (uid_t)-1);
        wire_send(wire, message);
    }
    return wire_flush(wire, &err);
}

static void feed(enum wire_side side, const GString *stream, size_t piece)
{
    struct err err;
    int fds[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) != 0)
        abort();
    struct wire *wire = wire_new(fds[0], side, nullptr, &err);
    for (size_t at = 0; at < stream->len; at += piece)
        if (write(fds[1], stream->str + at, MIN(piece, stream->len - at)) < 0 ||
            !echo(wire))
            break;
    wire_free(wire);
    close(fds[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) stream = seal((const char *)data, size);
    const size_t piece = size / (1 + size % 7) + 1;

    feed(WIRE_SERVER, stream, piece);
    feed(WIRE_CLIENT, stream, piece);
    return 0;
}
