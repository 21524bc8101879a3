/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Serves GET /metrics from the main loop. Readers are not authenticated, so
 * they are limited in number and time, and those of one second share a page.
 * The broker goes on without metrics if it cannot listen. */
#include "broker/broker.h"

#include <gio/gio.h>
#include <glib-unix.h>
#include <microhttpd.h>
#include <string.h>

enum {
    READERS_MAX = 16,
    READER_SECONDS = 10,
};

struct exporter {
    struct broker *broker;
    struct MHD_Daemon *daemon;
    struct MHD_Response *page, *refusal;
    int64_t made; /* the page, by the monotonic clock */
    guint watch, timer;
};

static struct MHD_Response *current_page(struct exporter *exporter)
{
    if (exporter->page &&
        g_get_monotonic_time() - exporter->made < G_USEC_PER_SEC)
        return exporter->page;
    char *text = core_metrics(exporter->broker->core);

    g_clear_pointer(&exporter->page, MHD_destroy_response);
    exporter->page = MHD_create_response_from_buffer_with_free_callback(
        strlen(text), text, g_free);
    exporter->made = g_get_monotonic_time();
    MHD_add_response_header(exporter->page, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    return exporter->page;
}

static enum MHD_Result on_request(void *data, struct MHD_Connection *connection,
                                  const char *url, const char *method,
                                  const char *, const char *, size_t *, void **)
{
    struct exporter *exporter = data;

    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 ||
        strcmp(url, "/metrics") != 0)
        return MHD_queue_response(connection, MHD_HTTP_NOT_FOUND,
                                  exporter->refusal);
    return MHD_queue_response(connection, MHD_HTTP_OK, current_page(exporter));
}

static gboolean serve(void *data)
{
    struct exporter *exporter = data;
    MHD_UNSIGNED_LONG_LONG timeout = 0;

    g_clear_handle_id(&exporter->timer, g_source_remove);
    MHD_run(exporter->daemon);
    if (MHD_get_timeout(exporter->daemon, &timeout) == MHD_YES)
        exporter->timer = g_timeout_add((guint)timeout, serve, exporter);
    return G_SOURCE_REMOVE;
}

static gboolean on_ready(int, GIOCondition, void *data)
{
    serve(data);
    return G_SOURCE_CONTINUE;
}

/* Returns a descriptor that listens, or -1. */
static int listen_on(const char *text, int port, GError **error)
{
    g_autoptr(GSocketAddress) address =
        g_inet_socket_address_new_from_string(text, port);
    g_autoptr(GSocket) socket =
        address ? g_socket_new(g_socket_address_get_family(address),
                               G_SOCKET_TYPE_STREAM, 0, error)
                : nullptr;

    if (socket && g_socket_bind(socket, address, TRUE, error) &&
        g_socket_listen(socket, error))
        return fcntl(g_socket_get_fd(socket), F_DUPFD_CLOEXEC, 0);
    return -1;
}

/* Two brokers share the list, and each can bind only its own host's address. */
static int listen_on_first(const struct conf_broker *conf, GError **error)
{
    int fd = -1;

    for (size_t i = 0; fd < 0 && i < conf->metrics_address.count; i++) {
        g_clear_error(error);
        fd = listen_on(conf->metrics_address.items[i], conf->metrics_port,
                       error);
    }
    return fd;
}

struct exporter *exporter_new(struct broker *broker)
{
    static char refusal[] = "There is only GET /metrics.\n";
    const struct conf_broker *conf = &broker->conf->broker;
    g_autoptr(GError) error = nullptr;

    if (conf->metrics == CONF_OFF)
        return nullptr;
    struct exporter *exporter = g_new0(struct exporter, 1);
    const int fd = listen_on_first(conf, &error);
    if (fd >= 0)
        exporter->daemon = MHD_start_daemon(
            MHD_USE_EPOLL, 0, nullptr, nullptr, on_request, exporter,
            MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT,
            READERS_MAX, MHD_OPTION_CONNECTION_TIMEOUT, READER_SECONDS,
            MHD_OPTION_END);
    if (!exporter->daemon) {
        g_warning("no metrics on port %d: %s", conf->metrics_port,
                  error ? error->message : "the HTTP server does not start");
        g_free(exporter);
        return nullptr;
    }
    exporter->broker = broker;
    exporter->refusal = MHD_create_response_from_buffer(
        strlen(refusal), refusal, MHD_RESPMEM_PERSISTENT);
    exporter->watch = g_unix_fd_add(
        MHD_get_daemon_info(exporter->daemon, MHD_DAEMON_INFO_EPOLL_FD)
            ->epoll_fd,
        G_IO_IN, on_ready, exporter);
    return exporter;
}

void exporter_free(struct exporter *exporter)
{
    g_clear_handle_id(&exporter->timer, g_source_remove);
    g_source_remove(exporter->watch);
    MHD_stop_daemon(exporter->daemon);
    g_clear_pointer(&exporter->page, MHD_destroy_response);
    MHD_destroy_response(exporter->refusal);
    g_free(exporter);
}
