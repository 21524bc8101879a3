/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Every request ends by the section's timeout or at once when cancelled, is
 * sent at most once if it changes anything, and follows no redirect. */
#include "broker/fabric/exchange.h"

#include <curl/curl.h>
#include <string.h>

#include "broker/fabric/reply.h"

enum {
    IDLE_MAX = 64, /* connections kept for later calls */
    HEADER_BYTES_MAX = 256 * 1024,
};

struct courier {
    const struct fabric *fabric;
    GAsyncQueue *idle;
};

/* One connection, used by one call at a time. libcurl cannot share its cache
 * of connections between threads. */
struct link {
    CURLM *multi;
    CURL *easy;
    struct exchange *exchange;
    size_t header_bytes;
    bool changes, too_large;
    char fault[CURL_ERROR_SIZE];
};

static void free_link(void *data)
{
    struct link *link = data;

    curl_easy_cleanup(link->easy);
    curl_multi_cleanup(link->multi);
    g_free(link);
}

static void *start_curl(void *)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    return nullptr;
}

struct courier *courier_new(const struct fabric *fabric)
{
    static GOnce once = G_ONCE_INIT;
    struct courier *courier = g_new(struct courier, 1);

    g_once(&once, start_curl, nullptr);
    *courier = (struct courier){fabric, g_async_queue_new_full(free_link)};
    return courier;
}

void courier_free(struct courier *courier)
{
    g_async_queue_unref(courier->idle);
    g_free(courier);
}

static size_t on_data(char *data, size_t size, size_t count, void *context)
{
    struct link *link = context;

    link->too_large =
        link->exchange->text->len + size * count > REPLY_BYTES_MAX;
    if (link->too_large)
        return 0;
    g_string_append_len(link->exchange->text, data, (ssize_t)(size * count));
    return size * count;
}

static void note_header(const char *line, const char *name, char **value)
{
    if (g_ascii_strncasecmp(line, name, strlen(name)) != 0)
        return;
    g_free(*value);
    *value = g_strstrip(g_strdup(line + strlen(name)));
    if (!fabric_is_printable(*value))
        g_clear_pointer(value, g_free);
}

static size_t on_header(char *data, size_t size, size_t count, void *context)
{
    struct link *link = context;
    struct exchange_headers *headers = link->exchange->headers;
    g_autofree char *line = g_strndup(data, size * count);
    g_autofree char *delay = nullptr;

    note_header(line, "ETag:", &headers->etag);
    note_header(line, "Location:", &headers->location);
    note_header(line, "X-Auth-Token:", &headers->token);
    note_header(line, "Retry-After:", &delay);
    headers->defers = headers->defers || delay;
    link->header_bytes += size * count;
    return link->header_bytes > HEADER_BYTES_MAX ? 0 : size * count;
}

static bool was_sent(const struct link *link)
{
    long bytes = 0;

    curl_easy_getinfo(link->easy, CURLINFO_REQUEST_SIZE, &bytes);
    return bytes > 0;
}

/* When a kept connection closes without an answer, libcurl sends the request
 * again on a new one. The first copy of a change could then land after the
 * second was answered, so a change gets no second connection. */
static int on_socket(void *context, curl_socket_t, curlsocktype)
{
    const struct link *link = context;

    return link->changes && was_sent(link) ? CURL_SOCKOPT_ERROR
                                           : CURL_SOCKOPT_OK;
}

static struct link *take_link(struct courier *courier)
{
    const struct conf_fabric *section = courier->fabric->section;
    struct link *link = g_async_queue_try_pop(courier->idle);

    if (link)
        return link;
    link = g_new0(struct link, 1);
    link->multi = curl_multi_init();
    CURL *easy = link->easy = curl_easy_init();
    if (!link->multi || !easy) {
        free_link(link);
        return nullptr;
    }
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT, (long)section->timeout);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, link->fault);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, link);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, link);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, on_socket);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTDATA, link);
    if (section->ca_file) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, section->ca_file);
        curl_easy_setopt(easy, CURLOPT_CAPATH, (char *)nullptr);
    }
    return link;
}

static void return_link(struct courier *courier, struct link *link)
{
    if (g_async_queue_length(courier->idle) < IDLE_MAX)
        g_async_queue_push_front(courier->idle, link);
    else
        free_link(link);
}

static CURLcode transfer(struct link *link, const struct fabric *fabric)
{
    GCancellable *cancel = fabric->cancel;
    struct curl_waitfd wake = {.fd = g_cancellable_get_fd(cancel),
                               .events = CURL_WAIT_POLLIN};
    CURLcode result = CURLE_ABORTED_BY_CALLBACK;
    CURLMcode status = curl_multi_add_handle(link->multi, link->easy);
    int running = 1;

    while (status == CURLM_OK && running && fabric_may_send(fabric)) {
        status = curl_multi_perform(link->multi, &running);
        if (status == CURLM_OK && running)
            status = curl_multi_poll(link->multi, &wake, 1, 1000, nullptr);
    }
    const CURLMsg *done = curl_multi_info_read(link->multi, &running);
    if (done)
        result = done->data.result;
    else if (status != CURLM_OK)
        result = CURLE_FAILED_INIT;
    curl_multi_remove_handle(link->multi, link->easy);
    g_cancellable_release_fd(cancel);
    return result;
}

static bool fail_transfer(const struct fabric *fabric, const struct link *link,
                          CURLcode result, GError **error)
{
    const bool doubt = link->changes && was_sent(link);
    const enum fabric_error code =
        doubt ? FABRIC_ERROR_UNKNOWN : FABRIC_ERROR_DOWN;

    if (link->too_large)
        return fabric_fail(error, code, "the reply is larger than %d MiB",
                           REPLY_BYTES_MAX >> 20);
    if (link->header_bytes > HEADER_BYTES_MAX)
        return fabric_fail(error, code, "the reply's headers exceed %d KiB",
                           HEADER_BYTES_MAX >> 10);
    if (result == CURLE_ABORTED_BY_CALLBACK && !fabric_may_send(fabric))
        return fabric_fail(error, code, "cancelled");
    if (result == CURLE_OPERATION_TIMEDOUT)
        return fabric_fail(error, code, "no answer within %d s",
                           fabric->section->timeout);
    if (doubt)
        return fabric_fail(error, code, "the connection broke, unanswered");
    g_autofree char *cause =
        fabric_quote(*link->fault ? link->fault : curl_easy_strerror(result));
    return fabric_fail(error, code, "%s", cause);
}

static struct curl_slist *add_header(struct curl_slist *list, const char *name,
                                     const char *value)
{
    g_autofree char *line = g_strconcat(name, ": ", value, nullptr);

    return value ? curl_slist_append(list, line) : list;
}

/* Returns the headers, which must outlive the transfer. */
static struct curl_slist *prepare(struct link *link, const char *user,
                                  struct exchange *exchange)
{
    struct curl_slist *headers = curl_slist_append(nullptr, "Expect:");
    CURL *easy = link->easy;

    headers = add_header(headers, "Accept", "application/json");
    headers = add_header(headers, "Content-Type", "application/json");
    headers = add_header(headers, "If-Match", exchange->if_match);
    headers = add_header(headers, "X-Auth-Token", exchange->token);
    link->exchange = exchange;
    link->changes = strcmp(exchange->method, "GET") != 0;
    link->too_large = false;
    link->header_bytes = 0;
    curl_easy_setopt(easy, CURLOPT_URL, exchange->url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_USERNAME,
                     exchange->password ? user : nullptr);
    curl_easy_setopt(easy, CURLOPT_PASSWORD, exchange->password);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, exchange->body);
    if (!exchange->body)
        curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, exchange->method);
    return headers;
}

bool courier_send(struct courier *courier, struct exchange *exchange,
                  GError **error)
{
    const struct fabric *fabric = courier->fabric;
    curl_off_t delay = 0;

    if (!fabric_may_send(fabric))
        return fabric_fail(error, FABRIC_ERROR_DOWN, "cancelled");
    struct link *link = take_link(courier);
    if (!link)
        return fabric_fail(error, FABRIC_ERROR_DOWN, "libcurl did not start");
    struct curl_slist *headers = prepare(link, fabric->section->user, exchange);
    const CURLcode result = transfer(link, fabric);
    if (result == CURLE_OK) {
        curl_easy_getinfo(link->easy, CURLINFO_RESPONSE_CODE,
                          &exchange->status);
        curl_easy_getinfo(link->easy, CURLINFO_RETRY_AFTER, &delay);
        exchange->headers->retry_after = (int)CLAMP(delay, 0, INT32_MAX);
    } else {
        fail_transfer(fabric, link, result, error);
    }
    curl_easy_setopt(link->easy, CURLOPT_HTTPHEADER, nullptr);
    curl_slist_free_all(headers);
    return_link(courier, link);
    return result == CURLE_OK;
}
