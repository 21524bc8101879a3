/* SPDX-License-Identifier: GPL-2.0-or-later */
/* No call here outlives its deadline, name resolution apart. */
#include "common/net.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum {
    SOCKET_TYPE = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC
};

int64_t net_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool net_wait(int fd, short events, int64_t deadline, struct err *err)
{
    struct pollfd wanted = {.fd = fd, .events = events};

    for (;;) {
        const int64_t left = deadline - net_now();
        const int ready = left > 0 ? poll(&wanted, 1, (int)left) : 0;

        if (ready > 0)
            return true;
        if (ready == 0)
            return err_set(err, "timed out");
        if (errno != EINTR)
            return err_set(err, "poll: %s", strerror(errno));
    }
}

void net_tune(int fd)
{
    static const int options[][3] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},          {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, 10},        {IPPROTO_TCP, TCP_KEEPINTVL, 2},
        {IPPROTO_TCP, TCP_USER_TIMEOUT, 20000},
    };

    for (size_t i = 0; i < sizeof(options) / sizeof(*options); i++)
        setsockopt(fd, options[i][0], options[i][1], &options[i][2],
                   sizeof(int));
}

static bool finish_connect(int fd, const struct sockaddr *address,
                           socklen_t length, int64_t deadline, struct err *err)
{
    int cause = connect(fd, address, length) == 0 ? 0 : errno;
    socklen_t size = sizeof(cause);

    if (cause == EINPROGRESS) {
        if (!net_wait(fd, POLLOUT, deadline, err))
            return false;
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &size);
    }
    return cause == 0 || err_set(err, "%s", strerror(cause));
}

static int connect_to(const struct sockaddr *address, socklen_t length,
                      int64_t deadline, struct err *err)
{
    const int fd = socket(address->sa_family, SOCKET_TYPE, 0);

    if (fd < 0) {
        err_set(err, "socket: %s", strerror(errno));
        return -1;
    }
    if (finish_connect(fd, address, length, deadline, err))
        return fd;
    close(fd);
    return -1;
}

int net_connect(const char *host, int port, int64_t deadline, struct err *err)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found = nullptr;
    char service[16];
    int fd = -1;

    snprintf(service, sizeof(service), "%d", port);
    const int status = getaddrinfo(host, service, &hints, &found);
    if (status != 0) {
        err_set(err, "resolve %s: %s", host, gai_strerror(status));
        return -1;
    }
    for (const struct addrinfo *a = found; a && fd < 0; a = a->ai_next)
        fd = connect_to(a->ai_addr, a->ai_addrlen, deadline, err);
    freeaddrinfo(found);
    if (fd < 0)
        err_prefix(err, "connect to %s port %d: ", host, port);
    else
        net_tune(fd);
    return fd;
}

int net_connect_unix(const char *path, struct err *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    const int fd =
        connect_to((const struct sockaddr *)&address, sizeof(address), 0, err);
    if (fd < 0)
        err_prefix(err, "connect to %s: ", path);
    return fd;
}
