/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Only root gets in: by the socket's mode, by the kernel's word on the peer,
 * and by munge's. A connection asks once. The owner's door is open to all, to
 * tell them no, but they cannot take the places of the owner and root. */
#include "agent/door.h"

#include <errno.h>
#include <glib-unix.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "common/paths.h"
#include "daemon/channel.h"

enum {
    PAUSE_MS = 100, /* when out of descriptors */
    OWNERS_MAX = 8, /* connections of root and the owner, and of all others */
};

struct door {
    const struct conf *conf;
    struct agent *agent;
    const char *owner; /* NULL at the steps' door */
    GPtrArray *callers;
    int fd;
    guint source;
};

struct caller {
    struct door *door;
    struct channel *channel;
    int pid;
    bool asked, stranger;
};

static gboolean listen_again(void *data);

static void free_caller(void *data)
{
    struct caller *caller = data;

    agent_drop_step(caller->door->agent, caller);
    channel_free(caller->channel);
    g_free(caller);
}

void door_answer(void *step, json_t *message)
{
    channel_send(((struct caller *)step)->channel, message);
}

static bool take_consent(struct caller *caller, const json_t *message,
                         struct err *err)
{
    const struct door *door = caller->door;

    if (strcmp(wire_op(message), "consent") != 0 || caller->asked)
        return err_set(err, "the agent takes one 'consent' on a connection");
    caller->asked = true;
    if (!caller->stranger &&
        conf_is_root_or(door->owner, wire_peer(channel_wire(caller->channel))))
        door_answer(caller, agent_consent(door->agent, message));
    else
        door_answer(
            caller,
            json_pack("{s:s, s:s+}", "op", "error", "message",
                      "permission denied: this node's devices belong to ",
                      door->owner));
    return true;
}

static bool on_message(struct channel *channel, json_t *message, void *data,
                       struct err *err)
{
    struct caller *caller = data;

    if (caller->door->owner)
        return take_consent(caller, message, err);
    if (wire_peer(channel_wire(channel)) != 0)
        return err_set(err, "only root may ask the agent");
    if (strcmp(wire_op(message), "step") != 0 || caller->asked)
        return err_set(err, "the agent takes one 'step' on a connection");
    caller->asked = true;
    agent_add_step(caller->door->agent, caller, message, caller->pid);
    return true;
}

static void on_closed(struct channel *, const char *cause, void *data)
{
    struct caller *caller = data;

    if (!caller->asked && !caller->stranger)
        g_message("process %d left without asking: %s", caller->pid, cause);
    caller->channel = nullptr;
    g_ptr_array_remove_fast(caller->door->callers, caller);
}

static bool has_room(const struct door *door, bool stranger)
{
    int alike = 0;

    if (!door->owner)
        return !stranger;
    for (guint i = 0; i < door->callers->len; i++)
        alike +=
            ((struct caller *)door->callers->pdata[i])->stranger == stranger;
    return alike < OWNERS_MAX;
}

static void admit(struct door *door, int fd)
{
    static const struct channel_handlers handlers = {.message = on_message,
                                                     .closed = on_closed};
    struct ucred peer;
    socklen_t size = sizeof(peer);
    struct err err;

    const bool known =
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
    const bool stranger =
        !known ||
        (door->owner ? !conf_is_root_or(door->owner, peer.uid) : peer.uid != 0);
    if (!known || !has_room(door, stranger)) {
        close(fd);
        return;
    }
    struct wire *wire =
        wire_new(fd, WIRE_SERVER, door->conf->broker.munge_socket, &err);
    if (!wire) {
        g_warning("process %d: %s", peer.pid, err.text);
        return;
    }
    struct caller *caller = g_new(struct caller, 1);
    *caller =
        (struct caller){.door = door, .pid = peer.pid, .stranger = stranger};
    caller->channel = channel_new(wire, &handlers, caller);
    g_ptr_array_add(door->callers, caller);
}

static gboolean on_knock(int fd, GIOCondition, void *data)
{
    struct door *door = data;
    const int caller =
        accept4(fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (caller >= 0) {
        admit(door, caller);
    } else if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR) {
        g_warning("accept a step: %s", g_strerror(errno));
        door->source = g_timeout_add(PAUSE_MS, listen_again, door);
        return G_SOURCE_REMOVE;
    }
    return G_SOURCE_CONTINUE;
}

static gboolean listen_again(void *data)
{
    struct door *door = data;

    door->source = g_unix_fd_add(door->fd, G_IO_IN, on_knock, door);
    return G_SOURCE_REMOVE;
}

struct door *door_new(const struct conf *conf, struct agent *agent,
                      const char *owner, struct err *err)
{
    const char *path = owner ? OWNER_SOCKET : AGENT_SOCKET;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const int fd =
        socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    g_strlcpy(address.sun_path, path, sizeof(address.sun_path));
    unlink(path);
    if (fd < 0 ||
        bind(fd, (const struct sockaddr *)&address, sizeof(address)) != 0 ||
        chmod(path, owner ? 0666 : 0600) != 0 || listen(fd, SOMAXCONN) != 0) {
        err_set(err, "listen on %s: %s", path, strerror(errno));
        if (fd >= 0)
            close(fd);
        return nullptr;
    }
    struct door *door = g_new(struct door, 1);
    *door = (struct door){
        conf, agent, owner, g_ptr_array_new_with_free_func(free_caller), fd, 0};
    listen_again(door);
    return door;
}

void door_free(struct door *door)
{
    g_source_remove(door->source);
    g_ptr_array_unref(door->callers);
    close(door->fd);
    g_free(door);
}
