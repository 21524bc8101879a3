/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Accepts connections and passes their messages to the core. Peers that have
 * not authenticated, and users' clients, are limited in number and in time, so
 * that they cannot crowd out agents or slurmctld. */
#include "broker/broker.h"

#include <errno.h>
#include <gio/gio.h>
#include <glib-unix.h>
#include <sys/socket.h>

#include "broker/quota.h"
#include "common/net.h"
#include "daemon/channel.h"

enum {
    STRANGER_SECONDS = 10,
    CLIENTS_MAX = 256,
    CLIENTS_PER_USER = 32,
    CLIENT_SECONDS = 30, /* beyond attach_timeout, which a move may take */
    CLIENT_REQUESTS = 4096,
    UNREAD_MAX = 128 * 1024 * 1024, /* bytes of answers */
    UNREAD_PER_USER = 16 * 1024 * 1024,
    ACCEPTS_PER_TURN = 64,
    BACKLOG = 4096,
};

enum standing {
    STRANGER, /* nothing authenticated has come yet */
    CLIENT,
    DAEMON,
    STANDINGS
};

struct server {
    struct broker *broker;
    GSocket *socket;
    struct quota *quota;
    guint listener, sweeper;
    GQueue connections[STANDINGS]; /* the longest silent first */
};

struct connection {
    struct server *server;
    struct channel *channel;
    struct peer *peer;
    enum standing standing;
    GList link;
    struct quota_seat seat; /* while it is a stranger */
    int64_t heard;
    int requests;
    char *label; /* of a daemon, for the log */
};

static uid_t uid_of(const struct connection *connection)
{
    return wire_peer(channel_wire(connection->channel));
}

static void enrol(struct connection *connection, enum standing standing)
{
    GQueue *queues = connection->server->connections;

    if (connection->link.data)
        g_queue_unlink(&queues[connection->standing], &connection->link);
    if (standing != STRANGER)
        quota_unseat(connection->server->quota, &connection->seat);
    connection->link.data = connection;
    connection->standing = standing;
    connection->heard = net_now();
    g_queue_push_tail_link(&queues[standing], &connection->link);
}

void server_drop(void *link, const char *cause)
{
    struct connection *connection = link;

    if (connection->label && cause)
        g_message("%s has left: %s", connection->label, cause);
    else if (cause)
        g_debug("a client has left: %s", cause);
    g_queue_unlink(&connection->server->connections[connection->standing],
                   &connection->link);
    quota_unseat(connection->server->quota, &connection->seat);
    channel_free(connection->channel);
    g_free(connection->label);
    g_free(connection);
}

static void disconnect(struct connection *connection, const char *cause)
{
    core_disconnect(broker_event(connection->server->broker), connection->peer);
    server_drop(connection, cause);
}

void server_send(void *link, json_t *message)
{
    channel_send(((struct connection *)link)->channel, message);
}

bool server_permits(void *link, enum core_role role)
{
    const struct connection *connection = link;
    const struct conf *conf = connection->server->broker->conf;
    const uid_t uid = uid_of(connection);

    if (role == CORE_ROLE_CONTROLLER)
        return conf_is_root_or(conf->broker.slurm_user, uid);
    return role == CORE_ROLE_ADMIN ? access_is_admin(conf, uid) : uid == 0;
}

static bool has_room(const struct connection *connection, struct err *err)
{
    const GQueue *clients = &connection->server->connections[CLIENT];
    size_t unread = 0;
    size_t own_unread = 0;
    int own = 0;

    for (const GList *i = clients->head; i; i = i->next) {
        const struct wire *wire =
            channel_wire(((const struct connection *)i->data)->channel);
        const bool same_user = wire_peer(wire) == uid_of(connection);

        own += same_user;
        unread += wire_unsent(wire);
        own_unread += same_user ? wire_unsent(wire) : 0;
    }
    if (connection->standing == STRANGER &&
        (own >= CLIENTS_PER_USER || clients->length >= CLIENTS_MAX))
        return err_set(err, "too many connections: try again");
    return (own_unread <= UNREAD_PER_USER && unread <= UNREAD_MAX) ||
           err_set(err, "too many answers are unread: try again");
}

static bool admit_request(struct connection *connection, struct err *err)
{
    const uid_t uid = uid_of(connection);

    if (++connection->requests > CLIENT_REQUESTS)
        return err_set(err, "more than %d requests on one connection",
                       CLIENT_REQUESTS);
    if (uid != 0 && !(quota_admit(connection->server->quota, uid, err) &&
                      has_room(connection, err)))
        return false;
    enrol(connection, CLIENT);
    return true;
}

static bool serve_client(struct connection *connection, json_t *message,
                         struct err *err)
{
    struct server *server = connection->server;

    if (!admit_request(connection, err))
        return false;
    const int64_t began = quota_clock();
    const bool ok = core_receive(broker_event(server->broker), connection->peer,
                                 message, err);
    quota_charge(server->quota, uid_of(connection), began);
    return ok;
}

static bool on_message(struct channel *, json_t *message, void *data,
                       struct err *err)
{
    struct connection *connection = data;
    const bool hello = connection->standing == STRANGER &&
                       strcmp(wire_op(message), "hello") == 0;

    core_vouch(connection->peer, uid_of(connection));
    if (!(hello || connection->standing == DAEMON
              ? core_receive(broker_event(connection->server->broker),
                             connection->peer, message, err)
              : serve_client(connection, message, err))) {
        quota_log(connection->server->quota, "refused uid %u: %s",
                  uid_of(connection), err->text);
        return false;
    }
    if (hello) {
        const char *node = json_string_value(json_object_get(message, "node"));

        connection->label = node ? g_strconcat("the agent of ", node, nullptr)
                                 : g_strdup("slurmctld");
        g_message("%s has connected", connection->label);
        enrol(connection, DAEMON);
        channel_set_background(connection->channel, false);
        if (node)
            server_send(connection,
                        tenure_announce(connection->server->broker, message));
    }
    return true;
}

static void on_closed(struct channel *, const char *cause, void *data)
{
    const struct connection *connection = data;

    if (connection->standing == STRANGER && uid_of(connection) == (uid_t)-1)
        quota_log(connection->server->quota,
                  "an unauthenticated peer has left: %s", cause);
    disconnect(data, cause);
}

static void add_connection(struct server *server, int fd)
{
    static const struct channel_handlers handlers = {.message = on_message,
                                                     .closed = on_closed};
    const struct conf *conf = server->broker->conf;
    struct err err;

    net_tune(fd);
    struct wire *wire =
        wire_new(fd, WIRE_SERVER, conf->broker.munge_socket, &err);
    if (!wire) {
        g_warning("%s", err.text);
        return;
    }
    struct connection *surplus = quota_surplus(server->quota);
    if (surplus)
        disconnect(surplus, "too many are unauthenticated");
    struct connection *connection = g_new0(struct connection, 1);
    connection->server = server;
    connection->peer = core_connect(server->broker->core, connection);
    connection->channel = channel_new(wire, &handlers, connection);
    channel_set_background(connection->channel, true);
    quota_seat(server->quota, &connection->seat, fd, connection);
    enrol(connection, STRANGER);
}

static gboolean on_listener(int fd, GIOCondition, void *data)
{
    struct server *server = data;

    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        const int peer =
            accept4(fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (peer >= 0) {
            add_connection(server, peer);
        } else if (errno == EMFILE || errno == ENFILE) {
            /* It would stay readable, so leave it until the next sweep. */
            g_warning("accept: %s", g_strerror(errno));
            server->listener = 0;
            return G_SOURCE_REMOVE;
        } else {
            break;
        }
    }
    return G_SOURCE_CONTINUE;
}

static void expire(const GQueue *queue, int seconds)
{
    const int64_t oldest = net_now() - (int64_t)seconds * 1000;

    for (GList *i = queue->head, *next = nullptr; i; i = next) {
        struct connection *connection = i->data;

        if (connection->heard > oldest)
            break;
        next = i->next;
        disconnect(connection, "it was silent for too long");
    }
}

static gboolean sweep(void *data)
{
    struct server *server = data;

    expire(&server->connections[STRANGER], STRANGER_SECONDS);
    expire(&server->connections[CLIENT],
           server->broker->conf->broker.attach_timeout + CLIENT_SECONDS);
    if (!server->listener)
        server->listener = g_unix_fd_add(g_socket_get_fd(server->socket),
                                         G_IO_IN, on_listener, server);
    return G_SOURCE_CONTINUE;
}

/* On every address: of both families where the host has IPv6. */
static GSocket *listen_on(int port, GError **error)
{
    g_autoptr(GSocket) socket =
        g_socket_new(G_SOCKET_FAMILY_IPV6, G_SOCKET_TYPE_STREAM, 0, nullptr);

    if (!socket || !g_socket_speaks_ipv4(socket)) {
        g_clear_object(&socket);
        socket =
            g_socket_new(G_SOCKET_FAMILY_IPV4, G_SOCKET_TYPE_STREAM, 0, error);
    }
    if (!socket)
        return nullptr;
    g_autoptr(GInetAddress) any =
        g_inet_address_new_any(g_socket_get_family(socket));
    g_autoptr(GSocketAddress) address = g_inet_socket_address_new(any, port);

    g_socket_set_listen_backlog(socket, BACKLOG);
    if (g_socket_bind(socket, address, TRUE, error) &&
        g_socket_listen(socket, error))
        return g_steal_pointer(&socket);
    g_prefix_error(error, "listen on port %d: ", port);
    return nullptr;
}

struct server *server_new(struct broker *broker, GError **error)
{
    GSocket *socket = listen_on(broker->conf->broker.port, error);

    if (!socket)
        return nullptr;
    struct server *server = g_new0(struct server, 1);
    server->broker = broker;
    server->socket = socket;
    server->quota = quota_new(broker->conf->node_count);
    server->sweeper = g_timeout_add_seconds(1, sweep, server);
    sweep(server);
    return server;
}

void server_beat(const struct server *server)
{
    for (const GList *i = server->connections[DAEMON].head; i; i = i->next)
        channel_beat(((struct connection *)i->data)->channel);
}

void server_free(struct server *server)
{
    for (int i = 0; i < STANDINGS; i++)
        for (GList *c = server->connections[i].head, *next = nullptr; c;
             c = next) {
            next = c->next;
            disconnect(c->data, nullptr);
        }
    g_clear_handle_id(&server->listener, g_source_remove);
    g_source_remove(server->sweeper);
    g_object_unref(server->socket);
    quota_free(server->quota);
    g_free(server);
}
