/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An HTTP server that hands over whole requests, each on its own thread. */
#ifndef SIM_HTTP_H
#define SIM_HTTP_H

#include <glib.h>
#include <jansson.h>
#include <microhttpd.h>

struct request {
    char *method, *path, *body;
    GHashTable *headers, *queries; /* the former by lower-case names */
};

struct reply {
    unsigned status; /* 0 closes the connection without an answer */
    const char *content_type;
    GString *body;
    GPtrArray *headers; /* names and values, by turns; or NULL */
};

struct http_service {
    void (*handle)(void *data, const struct request *request,
                   struct reply *reply);
    void *data;
};

/* Takes the bound socket, and keeps a pointer to the service. */
struct MHD_Daemon *http_serve(int socket, struct http_service *service,
                              GError **error);

/* These return a listening socket, or -1. Port 0 becomes a free one. */
int http_listen_tcp(unsigned *port, bool loopback, GError **error);
int http_listen_unix(const char *path, GError **error);

/* A request that outlives its connection. */
struct request request_copy(const struct request *request);
void request_clear(struct request *request);

/* These return NULL when the request has none. */
const char *request_query(const struct request *request, const char *key);
const char *request_header(const struct request *request, const char *name);

bool request_is_from(const struct request *request, const char *user,
                     const char *password);

void reply_header(struct reply *reply, const char *name, const char *format,
                  ...) G_GNUC_PRINTF(3, 4);
void reply_clear(struct reply *reply);

/* Takes the JSON value. */
void reply_json(struct reply *reply, unsigned status, json_t *json);

#endif
