/* SPDX-License-Identifier: GPL-2.0-or-later */
/* lab-traffic: uses circuits as a job would, by plain sockets. A collective
 * fails unless its result is right.
 *
 * flood ADDRESS SECONDS  sends the largest datagrams as fast as they are taken
 * count SECONDS          prints the Mbit/s of their frames, after a warm-up
 * allreduce|alltoall RANK RANKS BYTES RANK=ADDRESS...
 *                        prints the host's clock, in ms, before and after
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <glib.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>

enum {
    PORT = 7000,
    PAYLOAD = 1472,
    HEADERS = 14 + 20 + 8, /* Ethernet, IP and UDP */
    WARM_UP_US = 500000,
    PATIENCE_S = 100,
    RETRY_US = 20000,
    RANKS_MAX = 64,
};

struct group {
    int rank, size;
    int sockets[RANKS_MAX]; /* by rank; 0 for those that are no neighbours */
};

/* Bytes that go to a rank, and as many that come from one. */
struct transfer {
    int to, from;
    const void *out;
    void *in;
    size_t size, sent, received;
};

static ssize_t must(ssize_t result, const char *call)
{
    if (result < 0)
        err(1, "%s", call);
    return result;
}

static int number(const char *text, int limit)
{
    char *end = nullptr;
    const long value = strtol(text, &end, 10);

    if (end == text || (*end && *end != '=') || value < 0 || value >= limit)
        errx(2, "%s is not a number below %d", text, limit);
    return (int)value;
}

static void set_option(int fd, int level, int name, int value)
{
    must(setsockopt(fd, level, name, &value, sizeof(value)), "setsockopt");
}

static int open_server(int type, int port)
{
    const struct sockaddr_in any = {AF_INET, htons(port), {}, {}};
    const int fd = (int)must(socket(AF_INET, type, 0), "socket");

    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    must(bind(fd, (const struct sockaddr *)&any, sizeof(any)), "bind");
    return fd;
}

static int open_client(int type, const char *host, int port)
{
    struct sockaddr_in peer = {AF_INET, htons(port), {}, {}};

    if (inet_pton(AF_INET, host, &peer.sin_addr) != 1)
        errx(2, "%s is not an address", host);
    for (;; g_usleep(RETRY_US)) {
        const int fd = (int)must(socket(AF_INET, type, 0), "socket");

        if (connect(fd, (const struct sockaddr *)&peer, sizeof(peer)) == 0)
            return fd;
        if (errno != ECONNREFUSED)
            err(1, "connect to %s", host);
        close(fd);
    }
}

static void flood(const char *host, int seconds)
{
    static const char payload[PAYLOAD];
    const int fd = open_client(SOCK_DGRAM, host, PORT);
    const int64_t end = g_get_monotonic_time() + seconds * G_TIME_SPAN_SECOND;

    set_option(fd, SOL_SOCKET, SO_SNDBUF, 1 << 20);
    while (g_get_monotonic_time() < end)
        if (send(fd, payload, sizeof(payload), 0) < 0 && errno != ECONNREFUSED)
            err(1, "send to %s", host);
}

/* When the kernel received it, in microseconds. */
static int64_t receive_datagram(int fd, ssize_t *size)
{
    struct timeval time;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(time))] = {};
    struct msghdr message = {.msg_control = control,
                             .msg_controllen = sizeof(control)};

    *size = must(recvmsg(fd, &message, MSG_TRUNC), "recvmsg");
    memcpy(&time, CMSG_DATA((struct cmsghdr *)control), sizeof(time));
    return time.tv_sec * G_TIME_SPAN_SECOND + time.tv_usec;
}

static void count(int seconds)
{
    const int fd = open_server(SOCK_DGRAM, PORT);
    const int64_t length = seconds * G_TIME_SPAN_SECOND;
    int64_t bytes = 0;
    ssize_t size = 0;

    set_option(fd, SOL_SOCKET, SO_TIMESTAMP, 1);
    set_option(fd, SOL_SOCKET, SO_RCVBUF, 1 << 22);
    const int64_t start = receive_datagram(fd, &size) + WARM_UP_US;
    for (int64_t now = 0; (now = receive_datagram(fd, &size)) < start + length;)
        bytes += now >= start ? size + HEADERS : 0;
    printf("%.3f\n", 8.0 * (double)bytes / (double)length);
}

/* Of two neighbours, the lower rank calls. */
static void join(struct group *group, char **peers)
{
    const int listener = open_server(SOCK_STREAM, PORT + group->rank);
    int callers = 0;

    must(listen(listener, RANKS_MAX), "listen");
    for (; *peers; peers++) {
        const int rank = number(*peers, group->size);
        const unsigned char own = group->rank;

        callers += rank < group->rank;
        if (rank < group->rank || !strchr(*peers, '='))
            continue;
        group->sockets[rank] =
            open_client(SOCK_STREAM, strchr(*peers, '=') + 1, PORT + rank);
        must(write(group->sockets[rank], &own, 1), "write");
    }
    while (callers-- > 0) {
        const int fd = (int)must(accept(listener, nullptr, nullptr), "accept");
        unsigned char rank = 0;

        must(read(fd, &rank, 1), "read");
        group->sockets[rank % RANKS_MAX] = fd;
    }
    for (int rank = 0; rank < group->size; rank++)
        if (group->sockets[rank])
            set_option(group->sockets[rank], IPPROTO_TCP, TCP_NODELAY, 1);
}

static void advance(struct transfer *t, const struct pollfd *ready)
{
    if (ready[0].revents)
        t->sent += must(send(ready[0].fd, (const char *)t->out + t->sent,
                             t->size - t->sent, MSG_DONTWAIT),
                        "send");
    if (!ready[1].revents)
        return;
    const ssize_t got = must(recv(ready[1].fd, (char *)t->in + t->received,
                                  t->size - t->received, 0),
                             "recv");
    if (got == 0)
        errx(1, "rank %d has left", t->from);
    t->received += got;
}

static void exchange(const struct group *group, struct transfer *transfers,
                     size_t total)
{
    struct pollfd ready[2 * RANKS_MAX];

    for (;;) {
        bool done = true;

        for (size_t i = 0; i < total; i++) {
            const struct transfer *t = &transfers[i];

            if (!group->sockets[t->to] || !group->sockets[t->from])
                errx(1, "rank %d or %d is no neighbour", t->to, t->from);
            ready[2 * i] = (struct pollfd){
                t->sent < t->size ? group->sockets[t->to] : -1, POLLOUT, 0};
            ready[2 * i + 1] = (struct pollfd){
                t->received < t->size ? group->sockets[t->from] : -1, POLLIN,
                0};
            done = done && t->sent == t->size && t->received == t->size;
        }
        if (done)
            return;
        must(poll(ready, 2 * total, -1), "poll");
        for (size_t i = 0; i < total; i++)
            advance(&transfers[i], &ready[2 * i]);
    }
}

static int wrap(const struct group *group, int index)
{
    return (index % group->size + group->size) % group->size;
}

/* Half of the vector goes round the ring each way: first the sums of its blocks
 * are made, and then passed on. */
static void allreduce(const struct group *group, size_t bytes)
{
    const size_t size = group->size;
    const size_t block = MAX(bytes / sizeof(unsigned) / (2 * size), 1);
    const size_t half = size * block;
    g_autofree unsigned *vector = g_new(unsigned, 2 * half);
    g_autofree unsigned *got = g_new0(unsigned, 2 * block);

    for (size_t i = 0; i < 2 * half; i++)
        vector[i] = i + group->rank;
    for (int step = 0; step < 2 * (group->size - 1); step++) {
        struct transfer ways[2];

        for (int i = 0, way = 1; i < 2; i++, way = -1)
            ways[i] = (struct transfer){
                .to = wrap(group, group->rank + way),
                .from = wrap(group, group->rank - way),
                .out = vector + i * half +
                       wrap(group, group->rank - way * step) * block,
                .in = got + i * block,
                .size = block * sizeof(unsigned)};
        exchange(group, ways, 2);
        for (int i = 0, way = 1; i < 2; i++, way = -1) {
            unsigned *own = vector + i * half +
                            wrap(group, group->rank - way * (step + 1)) * block;

            for (size_t j = 0; j < block; j++)
                own[j] =
                    got[i * block + j] + (step < group->size - 1 ? own[j] : 0);
        }
    }
    for (size_t i = 0; i < 2 * half; i++)
        if (vector[i] != (unsigned)(size * i + size * (size - 1) / 2))
            errx(1, "element %zu of the sum is wrong", i);
}

/* Each rank has so many bytes for each other. */
static void alltoall(const struct group *group, size_t bytes)
{
    unsigned char *out = g_malloc(group->size * bytes);
    unsigned char *in = g_malloc0(group->size * bytes);
    struct transfer transfers[RANKS_MAX];
    size_t total = 0;

    for (int rank = 0; rank < group->size; rank++) {
        memset(out + rank * bytes, 1 + group->rank + 2 * rank, bytes);
        if (rank != group->rank)
            transfers[total++] = (struct transfer){
                rank, rank, out + rank * bytes, in + rank * bytes, bytes, 0, 0};
    }
    exchange(group, transfers, total);
    for (int rank = 0; rank < group->size; rank++)
        for (size_t i = 0; rank != group->rank && i < bytes; i++)
            if (in[rank * bytes + i] != 1 + rank + 2 * group->rank)
                errx(1, "byte %zu from rank %d is wrong", i, rank);
    g_free(out);
    g_free(in);
}

/* The least collective serves as a barrier. */
static void collective(void (*run)(const struct group *, size_t), char **words)
{
    struct group group = {.size = number(words[1], RANKS_MAX + 1)};
    const int bytes = number(words[2], 1 << 28);

    group.rank = number(words[0], group.size);
    if (group.size < 3 || bytes == 0)
        errx(2, "a collective needs three ranks and a byte");
    join(&group, words + 3);
    run(&group, 1);
    const int64_t start = g_get_monotonic_time();
    run(&group, bytes);
    printf("%.3f %.3f\n", (double)start / 1e3,
           (double)g_get_monotonic_time() / 1e3);
}

int main(int argc, char **argv)
{
    alarm(PATIENCE_S);
    if (argc == 4 && strcmp(argv[1], "flood") == 0)
        flood(argv[2], number(argv[3], PATIENCE_S));
    else if (argc == 3 && strcmp(argv[1], "count") == 0)
        count(number(argv[2], PATIENCE_S));
    else if (argc > 5 && strcmp(argv[1], "allreduce") == 0)
        collective(allreduce, argv + 2);
    else if (argc > 5 && strcmp(argv[1], "alltoall") == 0)
        collective(alltoall, argv + 2);
    else
        errx(2, "wrong usage: see hotgres-lab(8)");
    return 0;
}
