/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An HTTP server that hands over whole requests, each on its own thread. */
#ifndef SIM_HTTP_H
#define SIM_HTTP_H

#include <glib.h>
#include <jansson.h>
#include <microhttpd.h>
#include <stdbool.h>

struct request {
    struct MHD_Connection *connection;
    const char *method, *path, *body;
};

struct reply {
    unsigned status; /* 0 closes the connection without an answer */
    const char *content_type;
    GString *body;
};

struct http_service {
    void (*handle)(void *data, const struct request *request,
                   struct reply *reply);
    void *data;
};

/* Takes the bound socket, and keeps a pointer to the service. */
struct MHD_Daemon *http_serve(int socket, struct http_service *service,
                              GError **error);

/* These return a listening socket, or -1. */
int http_listen_tcp(unsigned port, GError **error);
int http_listen_unix(const char *path, GError **error);

/* These return NULL when the request has none. */
const char *request_query(const struct request *request, const char *key);
const char *request_header(const struct request *request, const char *name);

bool request_is_from(const struct request *request, const char *user,
                     const char *password);

/* Takes the JSON value. */
void reply_json(struct reply *reply, unsigned status, json_t *json);

#endif
