/* SPDX-License-Identifier: GPL-2.0-or-later */
/* JSON over HTTP to one fabric manager. Any number of threads may call. */
#pragma once

#include "broker/fabric/driver.h"
#include "broker/fabric/reply.h"

enum {
    HTTP_KEYS = FABRIC_KEY_URL | FABRIC_KEY_USER | FABRIC_KEY_PASSWORD_FILE |
                FABRIC_KEY_CA_FILE,
};

struct http;

/* Checks the HTTP_KEYS of the section and reads the password. `explain` finds
 * the manager's own words in the body of a refusal, which is NULL when it was
 * not JSON. It returns new text, or NULL. */
struct http *http_new(const struct fabric *fabric,
                      char *(*explain)(const json_t *body), GError **error);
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
