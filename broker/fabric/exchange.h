/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One HTTP request and its answer, on kept connections. Only http.c uses this.
 * Any number of threads may call. */
#pragma once

#include "broker/fabric/driver.h"

/* The headers of an answer that matter. One that is not printable is absent. */
struct exchange_headers {
    char *etag, *location, *token;
    bool defers;     /* it has Retry-After */
    int retry_after; /* seconds */
};

struct exchange {
    /* Borrowed; all but the first two may be NULL. */
    const char *method, *url, *body, *if_match;
    const char *token;    /* sent as X-Auth-Token */
    const char *password; /* sent as Basic, with the section's user */

    long status;
    GString *text; /* the caller's, and empty */
    struct exchange_headers *headers;
};

struct courier *courier_new(const struct fabric *fabric);
void courier_free(struct courier *courier);

/* True for an answer of any status. The error is FABRIC_ERROR_UNKNOWN if
 * anything but a GET has left, and otherwise DOWN. */
bool courier_send(struct courier *courier, struct exchange *exchange,
                  GError **error);
