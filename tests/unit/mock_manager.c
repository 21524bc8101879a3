/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/unit/mock_manager.h"

#include <arpa/inet.h>
#include <check.h>
#include <jansson.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

struct mock mock;

static struct MHD_Daemon *server;
static GMutex lock;
static GCond changed;
static bool hanging, stopping;
static int reads_left[MOCK_DEVICES];

static json_t *host_record(int host)
{
    const int group = host < 2 ? 100 + host : 4094;
    json_t *ports = json_array();

    for (int i = 0; i < MOCK_DEVICES; i++)
        json_array_append_new(
            ports, json_pack("{soss so}", "downstream_port_id",
                             json_sprintf("%d", i), "eeio_connection_status",
                             mock.groups[i] == group ? "up" : "down",
                             "eeio_mac_address", json_sprintf("d:%02x", i)));
    return json_pack("{so ss so ss so}", "id", json_sprintf("0xa%d", host),
                     "status", "eesv", "group_id", json_sprintf("%d", group),
                     "max_eeio_count", "16", "downstream_ports", ports);
}

static json_t *device_record(int i)
{
    const bool late = reads_left[i] > 0;
    const bool up = (mock.groups[i] != MOCK_FREE) != late;

    reads_left[i] -= late;
    return json_pack("{so ss so ss}", "id", json_sprintf("0xd%02x", i),
                     "status", "eeio", "group_id",
                     json_sprintf("%d", mock.groups[i]),
                     "eesv_connection_status", up ? "up" : "down");
}

static json_t *members(const char *group)
{
    json_t *list = json_array();

    for (int i = 0; i < MOCK_DEVICES; i++)
        if (mock.groups[i] == strtol(group, nullptr, 10))
            json_array_append_new(
                list, json_pack("{so}", "id", json_sprintf("0xd%02x", i)));
    return json_pack("{so}", "devices", list);
}

static json_t *act(struct MHD_Connection *connection, const char *method,
                   const char *path, const char *body)
{
    static const char card[] = "/eem/devices/0x";

    if (strcmp(path, "/eem/devices") == 0)
        return members(MHD_lookup_connection_value(
            connection, MHD_GET_ARGUMENT_KIND, "group_id"));
    if (!g_str_has_prefix(path, card))
        return nullptr;
    const int i = (int)strtol(path + sizeof(card), nullptr, 16);
    if (i >= MOCK_DEVICES)
        return nullptr;
    if (strcmp(method, "GET") == 0)
        return json_pack("{so}", "device",
                         path[sizeof(card) - 1] == 'a' ? host_record(i)
                                                       : device_record(i));
    json_t *request = json_loads(body, 0, nullptr);
    const char *group = json_string_value(json_object_get(request, "group_id"));
    mock.groups[i] = group ? (int)strtol(group, nullptr, 10) : MOCK_FREE;
    reads_left[i] = mock.lag;
    json_decref(request);
    return json_object();
}

static enum MHD_Result respond(struct MHD_Connection *connection, int status,
                               const char *text)
{
    struct MHD_Response *response = MHD_create_response_from_buffer(
        strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY);

    MHD_add_response_header(response, "Location", "/eem/elsewhere");
    const enum MHD_Result result =
        MHD_queue_response(connection, (unsigned)status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result answer(struct MHD_Connection *connection,
                              const char *method, const char *path,
                              const char *body)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    const bool scripted = g_strcmp0(method, mock.method) == 0;
    json_t *reply =
        !scripted || mock.act ? act(connection, method, path, body) : nullptr;
    g_autofree char *text = json_dumps(reply, 0);

    json_decref(reply);
    mock.requests++;
    mock.changes += strcmp(method, "GET") != 0;
    g_free(mock.path);
    mock.path = g_strdup(path);
    g_free(mock.authorization);
    mock.authorization = g_strdup(MHD_lookup_connection_value(
        connection, MHD_HEADER_KIND, "Authorization"));
    if (!scripted)
        return respond(connection, text ? 200 : 404,
                       text ? text : "{\"code\": \"40400\"}");
    if (mock.status > 0)
        return respond(connection, mock.status, mock.body);
    hanging = mock.status == MOCK_HANG;
    g_cond_broadcast(&changed);
    while (hanging && !stopping)
        g_cond_wait(&changed, &lock);
    return MHD_NO;
}

static enum MHD_Result on_request(void *, struct MHD_Connection *connection,
                                  const char *path, const char *method,
                                  const char *, const char *data, size_t *size,
                                  void **state)
{
    if (!*state) {
        *state = g_string_new(nullptr);
        return MHD_YES;
    }
    if (*size) {
        g_string_append_len(*state, data, (ssize_t)*size);
        *size = 0;
        return MHD_YES;
    }
    g_autoptr(GString) body = g_steal_pointer(state);
    return answer(connection, method, path, body->str);
}

static enum MHD_Result on_connection(void *, const struct sockaddr *, socklen_t)
{
    g_atomic_int_inc(&mock.connections);
    return MHD_YES;
}

static size_t keep_escapes(void *, struct MHD_Connection *, char *text)
{
    return strlen(text);
}

void mock_start(void)
{
    struct sockaddr_in loopback = {.sin_family = AF_INET,
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};

    for (int i = 0; i < MOCK_DEVICES; i++)
        mock.groups[i] = MOCK_FREE;
    server = MHD_start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION, 0,
        on_connection, nullptr, on_request, nullptr, MHD_OPTION_SOCK_ADDR,
        &loopback, MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, nullptr,
        MHD_OPTION_END);
    ck_assert_ptr_nonnull(server);
    mock.port = MHD_get_daemon_info(server, MHD_DAEMON_INFO_BIND_PORT)->port;
}

void mock_stop(void)
{
    g_mutex_lock(&lock);
    stopping = true;
    g_cond_broadcast(&changed);
    g_mutex_unlock(&lock);
    g_clear_pointer(&server, MHD_stop_daemon);
}

void mock_await_hang(void)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

    while (!hanging)
        g_cond_wait(&changed, &lock);
}
