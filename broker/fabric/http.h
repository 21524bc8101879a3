/* SPDX-License-Identifier: GPL-2.0-or-later */
/* JSON over HTTP to one fabric manager. Any number of threads may call. */
#pragma once

#include "broker/fabric/exchange.h"
#include "broker/fabric/reply.h"

enum {
    HTTP_KEYS = FABRIC_KEY_URL | FABRIC_KEY_USER | FABRIC_KEY_PASSWORD_FILE |
                FABRIC_KEY_CA_FILE,
};

struct http;

enum http_login {
    HTTP_LOGIN_KEPT,  /* logs in when needed, and again when that has expired */
    HTTP_LOGIN_AS_IS, /* the session if there is one, and else Basic */
    HTTP_LOGIN_NONE,
};

/* A request, which borrows all that it points to, and its answer. */
typedef struct {
    const char *method; /* NULL for GET */
    const char *path;   /* under the url */
    const char *link;   /* or one that the manager gave, to its own origin */
    const json_t *body;
    const char *if_match;
    struct reply_records *records;
    enum http_login login;
    bool may_be_empty; /* the answer to a GET, like that to any change */

    long status;   /* 0 without an answer */
    json_t *reply; /* also that of a refusal; NULL if it has no JSON */
    struct exchange_headers headers;
} http_call;

/* Drops the answer. */
void http_call_clear(http_call *call);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(http_call, http_call_clear)

struct http_vendor {
    /* The manager's own words in a refusal, which is NULL when it was not
     * JSON. Returns new text, or NULL. */
    char *(*explain)(const json_t *body);
    /* Optional. Leaves in `call` the last call that it made, none of which may
     * be HTTP_LOGIN_KEPT. Unless that gave a token, Basic is used. */
    bool (*log_in)(struct http *http, const char *user, const char *password,
                   http_call *call, GError **error);
};

/* Checks the url, which is the value of `key`, and the section's other
 * HTTP_KEYS, and reads the password. Freeing ends the session. */
struct http *http_new(const struct fabric *fabric, const char *key,
                      const char *url, const struct http_vendor *vendor,
                      GError **error);
void http_free(struct http *http);

/* A path under the section's url, with its "{}" replaced by the id,
 * escaped so that it stays one segment. The result is the caller's. */
char *http_path(const char *pattern, const char *id);

/* Returns the reply, which is the caller's. The error is FABRIC_ERROR_REFUSED
 * when there is no such thing, and otherwise FABRIC_ERROR_DOWN. */
json_t *http_get(struct http *http, const char *path, GError **error);

/* The same for a long list. It may fail after some records have been taken. */
bool http_get_records(struct http *http, const char *path,
                      struct reply_records *records, GError **error);

/* Sends a change, at most once. The body may be NULL; so may reply, and
 * *reply is NULL when the manager sent no body. The error is DOWN if the
 * request never left, REFUSED if it was declined, and otherwise UNKNOWN. */
bool http_change(struct http *http, const char *method, const char *path,
                 const json_t *body, json_t **reply, GError **error);

/* The general form of the calls above, with their errors. A 429 or 503 with
 * Retry-After is waited out, within the section's timeout. */
bool http_send(struct http *http, http_call *call, GError **error);

/* Repeats a GET, at the pace of its Retry-After, until has_ended() accepts an
 * answer of any status. The error is FABRIC_ERROR_UNKNOWN. */
bool http_await(struct http *http, http_call *poll,
                bool (*has_ended)(const http_call *poll), GError **error);

/* As fabric_quote(), but it withholds a text that has a credential. */
char *http_quote(struct http *http, const char *text);

/* Sets the error to what the manager says in the reply, and returns false. */
bool http_fail(struct http *http, const json_t *reply, enum fabric_error code,
               GError **error);
