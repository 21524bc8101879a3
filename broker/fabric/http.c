/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Every request goes to the configured origin and nowhere else, and says on
 * failure whether the manager may have acted. It is repeated only after an
 * answer that says that nothing was done. No error shows a credential. */
#include "broker/fabric/http.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    LINK_MAX = 2048,
};

struct http {
    const struct fabric *fabric;
    const struct http_vendor *vendor;
    struct courier *courier;
    GUri *origin;
    char *base;

    GMutex logging_in; /* held for a whole login, and before `lock` */
    GMutex lock;
    bool logged_in;        /* without a token, by Basic */
    char *token, *session; /* the latter is the link that ends it */
};

static bool check_url(const char *key, const char *url, GError **error)
{
    g_autoptr(GUri) uri =
        url ? g_uri_parse(url, G_URI_FLAGS_NONE, nullptr) : nullptr;

    if (uri && g_uri_get_userinfo(uri))
        return fabric_fail(error, FABRIC_ERROR_CONFIG,
                           "%s holds a login: use user and password_file", key);
    if (!uri || !g_uri_get_host(uri) || !*g_uri_get_host(uri) ||
        strpbrk(url, "?# \t") ||
        (strcmp(g_uri_get_scheme(uri), "http") != 0 &&
         strcmp(g_uri_get_scheme(uri), "https") != 0))
        return fabric_fail(error, FABRIC_ERROR_CONFIG,
                           "%s must be http://HOST[:PORT][/PATH], or the "
                           "same with https",
                           key);
    return true;
}

static bool check_login(const struct conf_fabric *section, GError **error)
{
    return !section->user == !section->password_file ||
           fabric_fail(error, FABRIC_ERROR_CONFIG,
                       "user and password_file go together");
}

static bool check_ca_file(const struct conf_fabric *section, const char *url,
                          GError **error)
{
    if (section->ca_file && g_ascii_strncasecmp(url, "https:", 6) != 0)
        return fabric_fail(error, FABRIC_ERROR_CONFIG,
                           "ca_file needs a url with https");
    if (section->ca_file && access(section->ca_file, R_OK) != 0)
        return fabric_fail(error, FABRIC_ERROR_CONFIG, "ca_file %s: %s",
                           section->ca_file, g_strerror(errno));
    return true;
}

struct http *http_new(const struct fabric *fabric, const char *key,
                      const char *url, const struct http_vendor *vendor,
                      GError **error)
{
    struct http *http = g_new0(struct http, 1);

    http->fabric = fabric;
    http->vendor = vendor;
    http->courier = courier_new(fabric);
    g_mutex_init(&http->logging_in);
    g_mutex_init(&http->lock);
    if (!check_url(key, url, error) ||
        !check_ca_file(fabric->section, url, error) ||
        !check_login(fabric->section, error)) {
        http_free(http);
        return nullptr;
    }
    http->origin = g_uri_parse(url, G_URI_FLAGS_ENCODED, nullptr);
    http->base = g_strdup(url);
    while (g_str_has_suffix(http->base, "/"))
        *strrchr(http->base, '/') = '\0';
    return http;
}

void http_free(struct http *http)
{
    if (!http)
        return;
    if (http->session) {
        g_auto(http_call) out = {.method = "DELETE",
                                 .link = http->session,
                                 .login = HTTP_LOGIN_AS_IS};

        http_send(http, &out, nullptr);
    }
    courier_free(http->courier);
    g_clear_pointer(&http->origin, g_uri_unref);
    g_mutex_clear(&http->logging_in);
    g_mutex_clear(&http->lock);
    g_free(http->base);
    g_free(http->token);
    g_free(http->session);
    g_free(http);
}

char *http_path(const char *pattern, const char *id)
{
    g_autofree char *escaped = g_uri_escape_string(id, nullptr, false);
    g_autoptr(GString) segment = g_string_new(escaped);
    GString *path = g_string_new(pattern);

    /* A server resolves "." and ".." even when they are percent-encoded. */
    if (!id[strspn(id, ".")])
        g_string_prepend(segment, "%20");
    g_string_replace(path, "{}", segment->str, 1);
    return g_string_free(path, false);
}

void http_call_clear(http_call *call)
{
    g_free(call->headers.etag);
    g_free(call->headers.location);
    g_free(call->headers.token);
    call->headers = (struct exchange_headers){};
    g_clear_pointer(&call->reply, json_decref);
    call->status = 0;
}

char *http_quote(struct http *http, const char *text)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&http->lock);

    if (fabric_reveals(http->fabric, text) ||
        (http->token && strstr(text, http->token)))
        return g_strdup(FABRIC_WITHHELD);
    return fabric_quote(text);
}

static int port_of(GUri *uri)
{
    const int port = g_uri_get_port(uri);

    if (port >= 0)
        return port;
    return strcmp(g_uri_get_scheme(uri), "https") == 0 ? 443 : 80;
}

/* The result is put together from the configured origin, so no reading of the
 * link, libcurl's or GLib's, can lead elsewhere. */
static char *resolve(struct http *http, const char *link, GError **error)
{
    GUri *origin = http->origin;
    g_autoptr(GUri) uri =
        fabric_is_printable(link) && !strchr(link, ' ') &&
                strlen(link) <= LINK_MAX
            ? g_uri_parse_relative(origin, link, G_URI_FLAGS_ENCODED, nullptr)
            : nullptr;

    if (uri && !g_uri_get_userinfo(uri) && *g_uri_get_path(uri) == '/' &&
        fabric_same_id(g_uri_get_scheme(uri), g_uri_get_scheme(origin)) &&
        fabric_same_id(g_uri_get_host(uri), g_uri_get_host(origin)) &&
        port_of(uri) == port_of(origin))
        return g_uri_join(G_URI_FLAGS_ENCODED, g_uri_get_scheme(origin),
                          nullptr, g_uri_get_host(origin),
                          g_uri_get_port(origin), g_uri_get_path(uri),
                          g_uri_get_query(uri), nullptr);
    g_autofree char *shown = http_quote(http, link);
    fabric_fail(error, FABRIC_ERROR_DOWN, "the manager gave a link %s: %s",
                uri ? "to another origin" : "that is malformed", shown);
    return nullptr;
}

bool http_fail(struct http *http, const json_t *reply, enum fabric_error code,
               GError **error)
{
    g_autofree char *words = http->vendor->explain(reply);
    g_autofree char *cause = http_quote(http, words ? words : "no cause given");

    return fabric_fail(error, code, "%s", cause);
}

/* Only a status that says that nothing was done counts as such. After any
 * other server error, or a proxy's, the change may still be under way. */
static enum fabric_error classify(long status, bool changes)
{
    if (status == 401 || status == 403 || status == 408 || status == 429 ||
        status == 503)
        return FABRIC_ERROR_DOWN;
    if (!changes)
        return status == 404 ? FABRIC_ERROR_REFUSED : FABRIC_ERROR_DOWN;
    return status / 100 == 4 ? FABRIC_ERROR_REFUSED : FABRIC_ERROR_UNKNOWN;
}

static bool refuse(struct http *http, const http_call *call, GError **error)
{
    const enum fabric_error code = classify(call->status, call->method);

    if (call->status == 401 || call->status == 403)
        fabric_fail(error, code, "check user and password_file");
    else if (call->status / 100 == 3)
        fabric_fail(error, code, "redirects are not followed: check url");
    else
        http_fail(http, call->reply, code, error);
    g_prefix_error(error, "HTTP %ld: ", call->status);
    return false;
}

static bool read_reply(struct http *http, http_call *call, const GString *text,
                       GError **error)
{
    if (call->status / 100 != 2) {
        call->reply = reply_parse(text->str, text->len, nullptr);
        return refuse(http, call, error);
    }
    if (text->len == 0 && (call->method || call->may_be_empty))
        return true;
    call->reply = call->records ? reply_parse_records(text->str, text->len,
                                                      call->records, error)
                                : reply_parse(text->str, text->len, error);
    return call->reply || (call->method && fabric_doubt(error));
}

static bool send_once(struct http *http, http_call *call, const char *url,
                      const char *token, GError **error)
{
    g_autofree char *body =
        call->body ? json_dumps(call->body, JSON_COMPACT) : nullptr;
    g_autoptr(GString) text = g_string_new(nullptr);
    struct exchange exchange = {
        .method = call->method ? call->method : "GET",
        .url = url,
        .body = body,
        .if_match = call->if_match,
        .token = token,
        .password = token || call->login == HTTP_LOGIN_NONE
                        ? nullptr
                        : http->fabric->password,
        .text = text,
        .headers = &call->headers,
    };

    http_call_clear(call);
    const bool answered = courier_send(http->courier, &exchange, error);
    call->status = exchange.status;
    return answered && read_reply(http, call, text, error);
}

/* A manager that answers, but opens no session, is left to Basic. */
static bool log_in(struct http *http, GError **error)
{
    g_auto(http_call) call = {};
    g_autoptr(GError) failure = nullptr;
    const bool ok =
        http->vendor->log_in(http, http->fabric->section->user,
                             http->fabric->password, &call, &failure);

    if (!ok && (call.status == 0 || call.status == 401))
        return fabric_fail(error, FABRIC_ERROR_DOWN, "login: %s",
                           failure->message);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&http->lock);
    http->logged_in = true;
    if (ok && call.headers.token) {
        http->token = g_steal_pointer(&call.headers.token);
        http->session = g_steal_pointer(&call.headers.location);
    }
    return true;
}

static bool copy_token(struct http *http, char **token)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&http->lock);

    *token = g_strdup(http->token);
    return http->logged_in;
}

static bool keeps_session(const struct http *http, const http_call *call)
{
    return http->fabric->password && http->vendor->log_in &&
           call->login == HTTP_LOGIN_KEPT;
}

static bool take_token(struct http *http, const http_call *call, char **token,
                       GError **error)
{
    if (copy_token(http, token) || !keeps_session(http, call))
        return true;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&http->logging_in);
    return copy_token(http, token) ||
           (log_in(http, error) && copy_token(http, token));
}

/* Unless another thread has logged in again meanwhile. */
static void forget_token(struct http *http, const char *token)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&http->lock);

    if (g_strcmp0(token, http->token) != 0)
        return;
    http->logged_in = false;
    g_clear_pointer(&http->token, g_free);
    g_clear_pointer(&http->session, g_free);
}

static bool send_patiently(struct http *http, http_call *call, const char *url,
                           GError **error)
{
    const int64_t since = g_get_monotonic_time();
    bool may_renew = keeps_session(http, call);

    for (;;) {
        g_autofree char *token = nullptr;

        if (!take_token(http, call, &token, error))
            return false;
        if (send_once(http, call, url, token, error))
            return true;
        if (call->status == 401 && may_renew) {
            may_renew = false;
            forget_token(http, token);
        } else if ((call->status != 429 && call->status != 503) ||
                   !call->headers.defers ||
                   !fabric_back_off(http->fabric, since,
                                    call->headers.retry_after)) {
            return false;
        }
        g_clear_error(error);
    }
}

bool http_send(struct http *http, http_call *call, GError **error)
{
    g_autofree char *url = call->link
                               ? resolve(http, call->link, error)
                               : g_strconcat(http->base, call->path, nullptr);

    http_call_clear(call);
    if (!url)
        return false;
    if (send_patiently(http, call, url, error))
        return true;
    g_autofree char *shown = call->link ? http_quote(http, url) : g_strdup(url);
    g_prefix_error(error, "%s %s: ", call->method ? call->method : "GET",
                   shown);
    return false;
}

bool http_await(struct http *http, http_call *poll,
                bool (*has_ended)(const http_call *poll), GError **error)
{
    const int64_t since = g_get_monotonic_time();
    g_autofree char *url =
        poll->link ? resolve(http, poll->link, error) : nullptr;
    g_autoptr(GError) failure = nullptr;

    if (poll->link && !url)
        return fabric_doubt(error);
    poll->may_be_empty = true;
    while (fabric_back_off(http->fabric, since, poll->headers.retry_after)) {
        g_clear_error(&failure);
        http_send(http, poll, &failure);
        if (poll->status && has_ended(poll))
            return true;
    }
    return fabric_fail(error, FABRIC_ERROR_UNKNOWN,
                       "the manager's task was not seen to end within %d s%s%s",
                       http->fabric->section->timeout, failure ? ": " : "",
                       failure ? failure->message : "");
}

json_t *http_get(struct http *http, const char *path, GError **error)
{
    g_auto(http_call) call = {.path = path};

    return http_send(http, &call, error) ? g_steal_pointer(&call.reply)
                                         : nullptr;
}

bool http_get_records(struct http *http, const char *path,
                      struct reply_records *records, GError **error)
{
    g_auto(http_call) call = {.path = path, .records = records};

    return http_send(http, &call, error);
}

bool http_change(struct http *http, const char *method, const char *path,
                 const json_t *body, json_t **reply, GError **error)
{
    g_auto(http_call) call = {.method = method, .path = path, .body = body};
    const bool ok = http_send(http, &call, error);

    if (reply)
        *reply = ok ? g_steal_pointer(&call.reply) : nullptr;
    return ok;
}
