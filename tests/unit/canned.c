/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/unit/canned.h"

#include <arpa/inet.h>
#include <check.h>
#include <glib/gstdio.h>
#include <microhttpd.h>
#include <string.h>

struct answer {
    int status;
    char *header, *body;
};

struct canned canned;

static struct MHD_Daemon *servers[2];
static GHashTable *answers;
static struct conf *conf;

static ssize_t pour(void *drips, uint64_t, char *buffer, size_t size)
{
    if (drips) {
        g_usleep(G_USEC_PER_SEC / 20);
        size = 1;
    }
    memset(buffer, ' ', size);
    return (ssize_t)size;
}

static struct MHD_Response *respond(const char *body)
{
    static _Atomic int page;
    const bool drips = strcmp(body, CANNED_DRIP) == 0;
    g_autofree char *text =
        strcmp(body, CANNED_PAGES) != 0
            ? g_strdup(body)
            : g_strdup_printf("{\"@odata.id\": \"/\", \"Members\": [], "
                              "\"Members@odata.nextLink\": \"/pages?%d\"}",
                              page++);

    if (drips || strcmp(body, CANNED_FLOOD) == 0)
        return MHD_create_response_from_callback(
            MHD_SIZE_UNKNOWN, 1 << 20, pour, drips ? &page : nullptr, nullptr);
    return MHD_create_response_from_buffer(strlen(text), text,
                                           MHD_RESPMEM_MUST_COPY);
}

static enum MHD_Result serve(void *other, struct MHD_Connection *connection,
                             const char *path, const char *method, const char *,
                             const char *, size_t *size, void **state)
{
    static const struct answer missing = {404, nullptr, ""};
    g_autofree char *request = g_strjoin(" ", method, path, nullptr);
    const struct answer *answer = g_hash_table_lookup(answers, request);

    if (!*state || *size) {
        *state = connection;
        *size = 0;
        return MHD_YES;
    }
    canned.strays += other != nullptr;
    canned.changes += strcmp(method, "GET") != 0;
    answer = answer ? answer : &missing;
    struct MHD_Response *response = respond(answer->body);
    g_auto(GStrv) header =
        g_strsplit(answer->header ? answer->header : "", ": ", 2);
    if (*header)
        MHD_add_response_header(response, header[0], header[1]);
    const enum MHD_Result result =
        MHD_queue_response(connection, answer->status, response);
    MHD_destroy_response(response);
    return result;
}

static int listen_as(int index)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};

    servers[index] = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD, 0,
        nullptr, nullptr, serve, index ? servers : nullptr,
        MHD_OPTION_SOCK_ADDR, &address, MHD_OPTION_END);
    ck_assert_ptr_nonnull(servers[index]);
    return MHD_get_daemon_info(servers[index], MHD_DAEMON_INFO_BIND_PORT)->port;
}

static void free_answer(void *data)
{
    struct answer *answer = data;

    g_free(answer->header);
    g_free(answer->body);
    g_free(answer);
}

void canned_start(void)
{
    answers =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_answer);
    canned.port = listen_as(0);
    canned.other_port = listen_as(1);
    canned.directory = g_dir_make_tmp(nullptr, nullptr);
    ck_assert_int_eq(g_chdir(canned.directory), 0);
    ck_assert(g_file_set_contents_full("password", CANNED_PASSWORD, -1,
                                       G_FILE_SET_CONTENTS_NONE, 0600,
                                       nullptr));
}

void canned_stop(void)
{
    g_autoptr(GDir) dir = g_dir_open(".", 0, nullptr);

    g_clear_pointer(&canned.fabric, fabric_free);
    MHD_stop_daemon(servers[0]);
    MHD_stop_daemon(servers[1]);
    for (const char *name = nullptr; (name = g_dir_read_name(dir));)
        g_unlink(name);
    g_rmdir(canned.directory);
    ck_assert_int_eq(canned.strays, 0);
}

static char *expand(const char *text)
{
    g_autofree char *origin =
        g_strdup_printf("127.0.0.1:%d", canned.other_port);
    GString *copy = g_string_new(text);

    g_string_replace(copy, "OTHER", origin, 0);
    return g_string_free(copy, false);
}

void canned_set(const char *request, int status, const char *header,
                const char *body)
{
    const struct answer answer = {status, expand(header), expand(body)};

    g_hash_table_insert(answers, g_strdup(request),
                        g_memdup2(&answer, sizeof(answer)));
}

void canned_json(const char *request, const char *body)
{
    g_autofree char *text = g_strdelimit(g_strdup(body), "'", '"');

    canned_set(request, 200, nullptr, text);
}

void canned_open(const char *path, const char *keys)
{
    g_autofree char *text = g_strdup_printf(
        "[broker]\nhost=ctl\n[type a]\npci_id=10de:20b0\n[hosts f]\nn1=n1\n"
        "[fabric "
        "f]\nurl=http://127.0.0.1:%d%s\nuser=u\npassword_file=%s/"
        "password\n%s\n",
        canned.port, path, canned.directory, keys);
    FILE *file = fmemopen(text, strlen(text), "r");
    struct err err = {""};

    fabric_free(canned.fabric);
    conf_free(conf);
    g_clear_error(&canned.error);
    conf = conf_read(file, "f", &err);
    fclose(file);
    ck_assert_msg(conf, "%s", err.text);
    canned.fabric = fabric_new(conf, 0, &canned.error);
}

char *canned_list(void)
{
    ck_assert_msg(canned.fabric, "%s", canned.error->message);
    g_clear_error(&canned.error);
    struct fabric_inventory *inventory =
        fabric_list(canned.fabric, &canned.error);
    if (!inventory)
        return nullptr;
    GString *text = g_string_new(nullptr);
    for (unsigned i = 0; i < inventory->hosts->len; i++) {
        const struct fabric_host *host = inventory->hosts->pdata[i];

        g_string_append_printf(text, "%s %c\n", host->id,
                               host->problem ? '!' : '-');
    }
    for (unsigned i = 0; i < inventory->devices->len; i++) {
        const struct fabric_device *d = inventory->devices->pdata[i];

        g_string_append_printf(
            text, "%s %x %s %s %c\n", d->id, d->pci_id, d->host ? d->host : "-",
            d->enclosure ? d->enclosure : "-", d->problem ? '!' : '-');
    }
    fabric_inventory_free(inventory);
    return g_string_free(text, false);
}

void canned_expect(enum fabric_error code, const char *words)
{
    const GError *error = canned.error;

    ck_assert_msg(error, "no error, where \"%s\" was due", words);
    ck_assert_msg(g_error_matches(error, FABRIC_ERROR, (int)code) &&
                      strstr(error->message, words) &&
                      !strstr(error->message, CANNED_PASSWORD),
                  "got %d: %s", error->code, error->message);
}
