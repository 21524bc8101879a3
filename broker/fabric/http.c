/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Every request ends by the section's timeout or at once when cancelled, goes
 * to the configured origin and nowhere else, and says on failure whether the
 * manager may have acted. The password appears in no error. */
#include "broker/fabric/http.h"

#include <curl/curl.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    IDLE_MAX = 64, /* connections kept for later calls */
    PASSWORD_MAX = 4096,
};

struct http {
    const struct fabric *fabric;
    char *(*explain)(const json_t *body);
    char *base;
    char *password, *credential; /* the latter as Basic sends it */
    struct curl_slist *headers;
    GAsyncQueue *idle;
};

/* One connection, used by one call at a time. libcurl cannot share its cache
 * of connections between threads. */
struct link {
    CURLM *multi;
    CURL *easy;
    GString *body;
    struct reply_records *records; /* or NULL */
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

static bool check_url(const char *url, GError **error)
{
    g_autoptr(GUri) uri = url ? g_uri_parse(url, G_URI_FLAGS_NONE, NULL) : NULL;

    if (uri && g_uri_get_userinfo(uri))
        return fabric_fail(error, FABRIC_ERROR_CONFIG,
                           "url holds a login: use user and password_file");
    if (!uri || !g_uri_get_host(uri) || !*g_uri_get_host(uri) ||
        strpbrk(url, "?# \t") ||
        (strcmp(g_uri_get_scheme(uri), "http") != 0 &&
         strcmp(g_uri_get_scheme(uri), "https") != 0))
        return fabric_fail(error, FABRIC_ERROR_CONFIG,
                           "url must be http://HOST[:PORT][/PATH], or the "
                           "same with https");
    return true;
}

static bool read_password(struct http *http, GError **error)
{
    const struct conf_fabric *section = http->fabric->section;
    char line[PASSWORD_MAX] = "";

    if (!section->user != !section->password_file)
        return fabric_fail(error, FABRIC_ERROR_CONFIG,
                           "user and password_file go together");
    if (!section->user)
        return true;
    FILE *file = fopen(section->password_file, "re");
    if (!file)
        return fabric_fail(error, FABRIC_ERROR_CONFIG, "password_file %s: %s",
                           section->password_file, g_strerror(errno));
    if (fgets(line, sizeof(line), file))
        line[strcspn(line, "\r\n")] = '\0';
    fclose(file);
    if (!*line)
        return fabric_fail(error, FABRIC_ERROR_CONFIG,
                           "password_file %s has no password on its first line",
                           section->password_file);
    g_autofree char *pair = g_strconcat(section->user, ":", line, NULL);
    http->password = g_strdup(line);
    http->credential = g_base64_encode((unsigned char *)pair, strlen(pair));
    return true;
}

static bool check_ca_file(const struct conf_fabric *section, GError **error)
{
    if (section->ca_file && g_ascii_strncasecmp(section->url, "https:", 6) != 0)
        return fabric_fail(error, FABRIC_ERROR_CONFIG,
                           "ca_file needs a url with https");
    if (section->ca_file && access(section->ca_file, R_OK) != 0)
        return fabric_fail(error, FABRIC_ERROR_CONFIG, "ca_file %s: %s",
                           section->ca_file, g_strerror(errno));
    return true;
}

static void *start_curl(void *unused G_GNUC_UNUSED)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    return NULL;
}

struct http *http_new(const struct fabric *fabric,
                      char *(*explain)(const json_t *body), GError **error)
{
    static const char *const headers[] = {
        "Accept: application/json",
        "Content-Type: application/json",
        "Expect:",
    };
    static GOnce once = G_ONCE_INIT;
    struct http *http = g_new0(struct http, 1);

    g_once(&once, start_curl, NULL);
    http->fabric = fabric;
    http->explain = explain;
    http->idle = g_async_queue_new_full(free_link);
    if (!check_url(fabric->section->url, error) ||
        !check_ca_file(fabric->section, error) || !read_password(http, error)) {
        http_free(http);
        return NULL;
    }
    http->base = g_strdup(fabric->section->url);
    while (g_str_has_suffix(http->base, "/"))
        *strrchr(http->base, '/') = '\0';
    for (size_t i = 0; i < G_N_ELEMENTS(headers); i++)
        http->headers = curl_slist_append(http->headers, headers[i]);
    return http;
}

void http_free(struct http *http)
{
    if (!http)
        return;
    g_async_queue_unref(http->idle);
    curl_slist_free_all(http->headers);
    g_free(http->base);
    g_free(http->password);
    g_free(http->credential);
    g_free(http);
}

char *http_path(const char *pattern, const char *id)
{
    g_autofree char *escaped = g_uri_escape_string(id, NULL, false);
    g_autoptr(GString) segment = g_string_new(escaped);
    GString *path = g_string_new(pattern);

    /* A server resolves "." and ".." even when they are percent-encoded. */
    if (!id[strspn(id, ".")])
        g_string_prepend(segment, "%20");
    g_string_replace(path, "{}", segment->str, 1);
    return g_string_free(path, false);
}

static size_t on_data(char *data, size_t size, size_t count, void *context)
{
    struct link *link = context;

    link->too_large = link->body->len + size * count > REPLY_BYTES_MAX;
    if (link->too_large)
        return 0;
    g_string_append_len(link->body, data, (ssize_t)(size * count));
    return size * count;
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
static int on_socket(void *context, curl_socket_t fd G_GNUC_UNUSED,
                     curlsocktype purpose G_GNUC_UNUSED)
{
    const struct link *link = context;

    return link->changes && was_sent(link) ? CURL_SOCKOPT_ERROR
                                           : CURL_SOCKOPT_OK;
}

static struct link *take_link(struct http *http)
{
    const struct conf_fabric *section = http->fabric->section;
    struct link *link = g_async_queue_try_pop(http->idle);

    if (link)
        return link;
    link = g_new0(struct link, 1);
    link->multi = curl_multi_init();
    CURL *easy = link->easy = curl_easy_init();
    if (!link->multi || !easy) {
        free_link(link);
        return NULL;
    }
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT, (long)section->timeout);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, http->headers);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, link->fault);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, link);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, on_socket);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTDATA, link);
    curl_easy_setopt(easy, CURLOPT_USERNAME, section->user);
    curl_easy_setopt(easy, CURLOPT_PASSWORD, http->password);
    if (section->ca_file) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, section->ca_file);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    return link;
}

static void return_link(struct http *http, struct link *link)
{
    g_string_free(g_steal_pointer(&link->body), true);
    if (g_async_queue_length(http->idle) < IDLE_MAX)
        g_async_queue_push_front(http->idle, link);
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
            status = curl_multi_poll(link->multi, &wake, 1, 1000, NULL);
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

static bool fail_transfer(const struct http *http, const struct link *link,
                          CURLcode result, GError **error)
{
    const bool doubt = link->changes && was_sent(link);
    const enum fabric_error code =
        doubt ? FABRIC_ERROR_UNKNOWN : FABRIC_ERROR_DOWN;

    if (link->too_large)
        return fabric_fail(error, code, "the reply is larger than %d MiB",
                           REPLY_BYTES_MAX >> 20);
    if (result == CURLE_ABORTED_BY_CALLBACK && !fabric_may_send(http->fabric))
        return fabric_fail(error, code, "cancelled");
    if (result == CURLE_OPERATION_TIMEDOUT)
        return fabric_fail(error, code, "no answer within %d s",
                           http->fabric->section->timeout);
    if (doubt)
        return fabric_fail(error, code, "the connection broke, unanswered");
    g_autofree char *cause =
        fabric_quote(*link->fault ? link->fault : curl_easy_strerror(result));
    return fabric_fail(error, code, "%s", cause);
}

/* What went wrong, in the manager's words if it gave any. */
static char *explain_status(const struct http *http, const struct link *link,
                            long status)
{
    if (status == 401 || status == 403)
        return g_strdup("check user and password_file");
    if (status / 100 == 3)
        return g_strdup("redirects are not followed: check url");
    g_autoptr(json_t) body =
        reply_parse(link->body->str, link->body->len, NULL);
    g_autofree char *words = http->explain(body);
    g_autoptr(GString) text = g_string_new(words ? words : "no cause given");
    if (http->password && (strstr(text->str, http->credential) ||
                           strstr(text->str, http->password)))
        g_string_assign(text, "the cause is withheld: it quotes the password");
    return fabric_quote(text->str);
}

/* Only a status that says that nothing was done counts as such. After any
 * other server error, or a proxy's, the change may still be under way. */
static enum fabric_error classify(long status, bool changes)
{
    if (status == 401 || status == 408 || status == 429 || status == 503)
        return FABRIC_ERROR_DOWN;
    if (!changes)
        return status == 404 ? FABRIC_ERROR_REFUSED : FABRIC_ERROR_DOWN;
    return status / 100 == 4 ? FABRIC_ERROR_REFUSED : FABRIC_ERROR_UNKNOWN;
}

static bool read_reply(const struct http *http, const struct link *link,
                       json_t **reply, GError **error)
{
    long status = 0;

    curl_easy_getinfo(link->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status / 100 != 2) {
        g_autofree char *cause = explain_status(http, link, status);

        return fabric_fail(error, classify(status, link->changes),
                           "HTTP %ld: %s", status, cause);
    }
    if (link->changes && link->body->len == 0)
        return true;
    *reply = link->records
                 ? reply_parse_records(link->body->str, link->body->len,
                                       link->records, error)
                 : reply_parse(link->body->str, link->body->len, error);
    return *reply || (link->changes && fabric_doubt(error));
}

static bool call(struct http *http, const char *method, const char *path,
                 const json_t *body, struct reply_records *records,
                 json_t **reply, GError **error)
{
    g_autofree char *url = g_strconcat(http->base, path, NULL);
    g_autofree char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;

    if (!fabric_may_send(http->fabric))
        return fabric_fail(error, FABRIC_ERROR_DOWN, "cancelled");
    struct link *link = take_link(http);
    if (!link)
        return fabric_fail(error, FABRIC_ERROR_DOWN, "libcurl did not start");
    link->body = g_string_new(NULL);
    link->changes = strcmp(method, "GET") != 0;
    link->too_large = false;
    link->records = records;
    curl_easy_setopt(link->easy, CURLOPT_URL, url);
    curl_easy_setopt(link->easy, CURLOPT_POSTFIELDS, text);
    if (!text)
        curl_easy_setopt(link->easy, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(link->easy, CURLOPT_CUSTOMREQUEST, method);
    const CURLcode result = transfer(link, http->fabric);
    const bool ok = result == CURLE_OK
                        ? read_reply(http, link, reply, error)
                        : fail_transfer(http, link, result, error);
    return_link(http, link);
    if (!ok)
        g_prefix_error(error, "%s %s: ", method, url);
    return ok;
}

json_t *http_get(struct http *http, const char *path, GError **error)
{
    json_t *reply = NULL;

    call(http, "GET", path, NULL, NULL, &reply, error);
    return reply;
}

bool http_get_records(struct http *http, const char *path,
                      struct reply_records *records, GError **error)
{
    g_autoptr(json_t) reply = NULL;

    return call(http, "GET", path, NULL, records, &reply, error);
}

bool http_change(struct http *http, const char *method, const char *path,
                 const json_t *body, json_t **reply, GError **error)
{
    g_autoptr(json_t) answer = NULL;
    const bool ok = call(http, method, path, body, NULL, &answer, error);

    if (reply)
        *reply = g_steal_pointer(&answer);
    return ok;
}
