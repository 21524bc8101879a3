/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A peer with bad manners, for use inside a lab. It keeps COUNT connections to
 * a broker, or with the host "listen" stands in for one, until it is killed or
 * two minutes have passed. It prints its process id, and then once each: every
 * op and refusal that it hears, "greeted" and "dropped".
 *
 * usage: rogue HOST PORT COUNT MANNER [FILE]
 *
 *   mute   greets, and sends most of a frame
 *   noise  sends bytes that mean nothing
 *   once   sends the messages in FILE, a JSON array
 *   idle   as once, and reads nothing after the greeting
 *   flood  sends them again and again
 *   deaf   as flood, and reads nothing after the greeting */
#include <netinet/in.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/net.h"
#include "daemon/channel.h"

enum {
    LIFETIME_S = 120,
    PIECE = 11 * 1024,
};

enum manner {
    MUTE,
    NOISE,
    ONCE,
    IDLE,
    FLOOD,
    DEAF,
    MANNERS
};

struct line {
    struct wire *wire;
    bool greeted, spoken;
};

static enum manner manner;
static json_t *messages;
static const char *host;
static int port, listener = -1;

static void note(const char *text)
{
    static json_t *said;

    if (!said)
        said = json_object();
    if (!json_object_get(said, text))
        dprintf(STDOUT_FILENO, "%s\n", text);
    json_object_set(said, text, json_true());
}

static void start_listening(void)
{
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons(port)};
    const int on = 1;

    listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (listener < 0 ||
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
        bind(listener, (const struct sockaddr *)&address, sizeof(address)) ||
        listen(listener, SOMAXCONN))
        g_error("listen: %s", g_strerror(errno));
}

static void open_line(struct line *line)
{
    struct err err;
    const int fd = listener >= 0
                       ? accept4(listener, nullptr, nullptr, SOCK_NONBLOCK)
                       : net_connect(host, port, net_now() + 1000, &err);

    if (fd >= 0)
        *line = (struct line){
            .wire = wire_new(fd, listener >= 0 ? WIRE_SERVER : WIRE_CLIENT,
                             nullptr, &err)};
}

static bool hear(struct line *line)
{
    struct err err;

    if (!wire_read(line->wire, &err))
        return false;
    note("greeted");
    line->greeted = true;
    for (json_t *m = nullptr; (m = wire_next(line->wire)); json_decref(m)) {
        const char *refusal = json_string_value(json_object_get(m, "message"));

        note(refusal ? refusal : wire_op(m));
    }
    return true;
}

static bool has_more_to_say(const struct line *line)
{
    return line->greeted &&
           (!line->spoken || manner == NOISE || manner >= FLOOD);
}

static bool speak(struct line *line)
{
    char piece[PIECE];
    struct err err;

    if (!wire_flush(line->wire, &err))
        return false;
    if (!has_more_to_say(line) || wire_unsent(line->wire) > 0)
        return true;
    line->spoken = true;
    for (size_t i = 0; i < json_array_size(messages); i++)
        wire_send(line->wire, json_incref(json_array_get(messages, i)));
    if (messages)
        return wire_flush(line->wire, &err);
    for (size_t i = 0; i < sizeof(piece); i++)
        piece[i] = (char)(manner == NOISE ? g_random_int() : '[');
    send(wire_fd(line->wire), piece, sizeof(piece), MSG_NOSIGNAL);
    return true;
}

static struct pollfd interest(const struct line *line)
{
    if (!line->wire)
        return (struct pollfd){.fd = listener, .events = POLLIN};
    const bool reads = (manner != DEAF && manner != IDLE) || !line->greeted;
    const bool writes = has_more_to_say(line) || wire_unsent(line->wire) > 0;

    return (struct pollfd){
        .fd = wire_fd(line->wire),
        .events = (short)((reads ? POLLIN : 0) | (writes ? POLLOUT : 0))};
}

static void take_turn(struct line *lines, struct pollfd *events, int count)
{
    for (int i = 0; i < count; i++) {
        if (!lines[i].wire)
            open_line(&lines[i]);
        events[i] = interest(&lines[i]);
    }
    poll(events, count, 100);
    for (int i = 0; i < count; i++) {
        if (!lines[i].wire || !events[i].revents)
            continue;
        if ((events[i].revents == POLLOUT || hear(&lines[i])) &&
            (!(events[i].revents & POLLOUT) || speak(&lines[i])))
            continue;
        note("dropped");
        g_clear_pointer(&lines[i].wire, wire_free);
    }
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"mute", "noise", "once",
                                        "idle", "flood", "deaf"};
    struct rlimit files = {};

    while (argc > 4 && manner < MANNERS && strcmp(argv[4], names[manner]) != 0)
        manner++;
    if (manner == MANNERS || argc != (manner >= ONCE ? 6 : 5) ||
        (argc == 6 && !(messages = json_load_file(argv[5], 0, nullptr))))
        g_error("usage: rogue HOST PORT COUNT MANNER [FILE]");
    host = argv[1];
    port = (int)strtol(argv[2], nullptr, 10);
    const int count = (int)strtol(argv[3], nullptr, 10);
    struct line *lines = g_new0(struct line, count);
    struct pollfd *events = g_new0(struct pollfd, count);

    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    alarm(LIFETIME_S);
    if (strcmp(host, "listen") == 0)
        start_listening();
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    for (;;)
        take_turn(lines, events, count);
}
