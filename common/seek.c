/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A paused broker's kernel still accepts connections, and a lost host answers
 * nothing. So all addresses are called at once, and only a greeting counts. */
#include "common/seek.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/net.h"

enum {
    ADDRESSES_PER_HOST = 4,
    CALLS_MAX = 2 * ADDRESSES_PER_HOST,
    REDIAL_MS = 200,
    SILENCE_MS = 2500,
};

struct search {
    struct addrinfo *found[2];
    const struct addrinfo *addresses[CALLS_MAX];
    struct pollfd calls[CALLS_MAX];
    int hosts[CALLS_MAX]; /* of each call */
    int count;
    int greeter;       /* a host */
    const char *cause; /* of the last failure */
};

struct seek seek_from(const struct conf_broker *broker)
{
    struct seek seek = {.port = broker->port};

    snprintf(seek.hosts[0], sizeof(seek.hosts[0]), "%s", broker->host);
    snprintf(seek.hosts[1], sizeof(seek.hosts[1]), "%s",
             broker->standby ? broker->standby : "");
    return seek;
}

static void resolve(struct search *search, const struct seek *seek, int host)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    const int limit = search->count + ADDRESSES_PER_HOST;
    char service[16];

    snprintf(service, sizeof(service), "%d", seek->port);
    const int status =
        getaddrinfo(seek->hosts[host], service, &hints, &search->found[host]);
    if (status != 0)
        search->cause = gai_strerror(status);
    for (const struct addrinfo *a = search->found[host];
         a && search->count < limit; a = a->ai_next) {
        search->addresses[search->count] = a;
        search->hosts[search->count] = host;
        search->calls[search->count++] =
            (struct pollfd){.fd = -1, .events = POLLIN};
    }
}

static void hang_up(struct pollfd *call)
{
    if (call->fd >= 0)
        close(call->fd);
    call->fd = -1;
}

static void dial(struct search *search)
{
    for (int i = 0; i < search->count; i++) {
        const struct addrinfo *a = search->addresses[i];
        struct pollfd *call = &search->calls[i];

        if (call->fd >= 0)
            continue;
        call->fd =
            socket(a->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (call->fd < 0 ||
            (connect(call->fd, a->ai_addr, a->ai_addrlen) != 0 &&
             errno != EINPROGRESS)) {
            search->cause = strerror(errno);
            hang_up(call);
        }
    }
}

/* Takes out the first socket that has been greeted, and leaves that unread. */
static int await_greeting(struct search *search, int64_t until)
{
    for (int64_t left = 0; (left = until - net_now()) > 0;) {
        if (poll(search->calls, search->count, (int)left) <= 0)
            continue;
        for (int i = 0; i < search->count; i++) {
            struct pollfd *call = &search->calls[i];
            const int fd = call->fd;
            char first = 0;

            if (!call->revents)
                continue;
            const ssize_t count = recv(fd, &first, 1, MSG_PEEK);
            if (count > 0) {
                call->fd = -1;
                search->greeter = search->hosts[i];
                return fd;
            }
            search->cause = count ? strerror(errno) : "connection closed";
            hang_up(call);
        }
    }
    return -1;
}

int seek_find(const struct seek *seek, int64_t deadline, int *host,
              struct err *err)
{
    struct search search = {.cause = "timed out"};
    int fd = -1;

    *host = 0;
    if (!*seek->hosts[1])
        return net_connect(seek->hosts[0], seek->port, deadline, err);
    for (int i = 0; i < 2; i++)
        resolve(&search, seek, i);
    do {
        dial(&search);
        fd = await_greeting(&search, net_now() + REDIAL_MS);
    } while (fd < 0 && search.count > 0 && net_now() < deadline);
    for (int i = 0; i < search.count; i++)
        hang_up(&search.calls[i]);
    for (int i = 0; i < 2; i++)
        if (search.found[i])
            freeaddrinfo(search.found[i]);
    *host = search.greeter;
    if (fd < 0)
        err_set(err, "no broker acts on %s or %s, port %d: %s", seek->hosts[0],
                seek->hosts[1], seek->port, search.cause);
    else
        net_tune(fd);
    return fd;
}

int seek_connect(const struct seek *seek, int64_t deadline, struct err *err)
{
    int host = 0;

    return seek_find(seek, deadline, &host, err);
}

bool seek_check(const struct seek *seek, const struct wire *wire,
                struct err *err)
{
    struct pollfd unread = {.fd = wire_fd(wire), .events = POLLIN};

    /* It may be the caller that was held up. */
    return !*seek->hosts[1] || net_now() - wire_heard(wire) < SILENCE_MS ||
           poll(&unread, 1, 0) > 0 ||
           err_set(err, "it has been silent for %d ms", SILENCE_MS);
}
