/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Hides libmicrohttpd's callbacks. A handler may block as long as it likes. */
#include "http.h"

#include "world.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    MAX_BODY = 1 << 20,
    MAX_CONNECTIONS = 4096
};

static enum MHD_Result send_reply(struct MHD_Connection *connection,
                                  const struct reply *reply)
{
    struct MHD_Response *response = MHD_create_response_from_buffer(
        reply->body->len, reply->body->str, MHD_RESPMEM_MUST_COPY);

    MHD_add_response_header(response, "Content-Type", reply->content_type);
    for (unsigned i = 0; reply->headers && i < reply->headers->len; i += 2)
        MHD_add_response_header(response, reply->headers->pdata[i],
                                reply->headers->pdata[i + 1]);
    enum MHD_Result result =
        MHD_queue_response(connection, reply->status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result add_value(void *table, enum MHD_ValueKind kind,
                                 const char *key, const char *value)
{
    g_hash_table_insert(table,
                        kind == MHD_HEADER_KIND ? g_ascii_strdown(key, -1)
                                                : g_strdup(key),
                        g_strdup(value));
    return MHD_YES;
}

static GHashTable *values_of(struct MHD_Connection *connection,
                             enum MHD_ValueKind kind)
{
    GHashTable *table =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

    MHD_get_connection_values(connection, kind, add_value, table);
    return table;
}

struct request request_copy(const struct request *request)
{
    return (struct request){g_strdup(request->method), g_strdup(request->path),
                            g_strdup(request->body),
                            g_hash_table_ref(request->headers),
                            g_hash_table_ref(request->queries)};
}

void request_clear(struct request *request)
{
    g_free(request->method);
    g_free(request->path);
    g_free(request->body);
    g_hash_table_unref(request->headers);
    g_hash_table_unref(request->queries);
}

static enum MHD_Result on_data(void *data, struct MHD_Connection *connection,
                               const char *path, const char *method,
                               const char *, const char *chunk, size_t *size,
                               void **state)
{
    const struct http_service *service = data;
    GString *body = *state;

    if (!body) {
        *state = g_string_new(nullptr);
        return MHD_YES;
    }
    if (*size) {
        g_string_append_len(body, chunk, (gssize)*size);
        *size = 0;
        return body->len > MAX_BODY ? MHD_NO : MHD_YES;
    }
    struct request request = {g_strdup(method), g_strdup(path),
                              g_strdup(body->str),
                              values_of(connection, MHD_HEADER_KIND),
                              values_of(connection, MHD_GET_ARGUMENT_KIND)};
    struct reply reply = {0, "text/plain", g_string_new(nullptr), nullptr};

    service->handle(service->data, &request, &reply);
    enum MHD_Result result =
        reply.status ? send_reply(connection, &reply) : MHD_NO;
    request_clear(&request);
    reply_clear(&reply);
    return result;
}

static void on_end(void *, struct MHD_Connection *, void **state,
                   enum MHD_RequestTerminationCode)
{
    if (*state)
        g_string_free(g_steal_pointer(state), TRUE);
}

struct MHD_Daemon *http_serve(int socket, struct http_service *service,
                              GError **error)
{
    if (socket < 0)
        return nullptr;
    struct MHD_Daemon *server = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD, 0,
        nullptr, nullptr, on_data, service, MHD_OPTION_LISTEN_SOCKET, socket,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
        MHD_OPTION_NOTIFY_COMPLETED, on_end, nullptr, MHD_OPTION_END);
    if (!server)
        g_set_error(error, SIM_ERROR, 0, "cannot start an HTTP server");
    return server;
}

static int listen_at(const struct sockaddr *address, socklen_t size,
                     GError **error)
{
    const int on = 1;
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0);

    if (fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) &&
        !bind(fd, address, size) && !listen(fd, SOMAXCONN))
        return fd;
    g_set_error(error, SIM_ERROR, 0, "cannot listen: %s", g_strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

int http_listen_tcp(unsigned *port, bool loopback, GError **error)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_addr.s_addr = htonl(loopback ? INADDR_LOOPBACK : INADDR_ANY),
        .sin_port = htons((uint16_t)*port)};
    socklen_t size = sizeof address;
    int fd = listen_at((struct sockaddr *)&address, size, error);

    if (fd >= 0 && !getsockname(fd, (struct sockaddr *)&address, &size))
        *port = ntohs(address.sin_port);
    return fd;
}

int http_listen_unix(const char *path, GError **error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    g_strlcpy(address.sun_path, path, sizeof address.sun_path);
    return listen_at((struct sockaddr *)&address, sizeof address, error);
}

const char *request_query(const struct request *request, const char *key)
{
    return g_hash_table_lookup(request->queries, key);
}

const char *request_header(const struct request *request, const char *name)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);

    return g_hash_table_lookup(request->headers, lower);
}

bool request_is_from(const struct request *request, const char *user,
                     const char *password)
{
    g_autofree char *pair = g_strconcat(user, ":", password, nullptr);
    g_autofree char *encoded = g_base64_encode((guchar *)pair, strlen(pair));
    g_autofree char *expected = g_strconcat("Basic ", encoded, nullptr);

    return !g_strcmp0(request_header(request, "Authorization"), expected);
}

void reply_header(struct reply *reply, const char *name, const char *format,
                  ...)
{
    va_list args;

    if (!reply->headers)
        reply->headers = g_ptr_array_new_with_free_func(g_free);
    va_start(args, format);
    g_ptr_array_add(reply->headers, g_strdup(name));
    g_ptr_array_add(reply->headers, g_strdup_vprintf(format, args));
    va_end(args);
}

void reply_clear(struct reply *reply)
{
    g_string_free(reply->body, TRUE);
    g_clear_pointer(&reply->headers, g_ptr_array_unref);
}

void reply_json(struct reply *reply, unsigned status, json_t *json)
{
    g_autofree char *text = json_dumps(json, 0);

    json_decref(json);
    reply->status = status;
    reply->content_type = "application/json";
    g_string_printf(reply->body, "%s\n", text);
}
