/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A server on loopback whose replies are fixed, and a driver before it. */
#pragma once

#include "broker/fabric/fabric.h"

/* As a body: one that never ends, at full speed or a byte at a time. */
#define CANNED_FLOOD "flood"
#define CANNED_DRIP "drip"
/* As a body: a page of a collection that links to one more. */
#define CANNED_PAGES "pages"

#define CANNED_PASSWORD "open-sesame"

struct canned {
    int port;
    int other_port;      /* a second origin, on loopback as well */
    _Atomic int strays;  /* requests that have reached it */
    _Atomic int changes; /* requests to the first, other than GET */
    char *directory;
    struct fabric *fabric;
    GError *error;
};

extern struct canned canned;

void canned_start(void);
void canned_stop(void);

/* Sets the reply to "METHOD /path"; all others get 404. In the header, which
 * may be NULL, and the body, OTHER stands for the second origin. */
void canned_set(const char *request, int status, const char *header,
                const char *body);

/* The same with 200, and ' for ". */
void canned_json(const char *request, const char *body);

/* Takes the keys of a [fabric], and adds the server's url with that path.
 * Leaves the fabric NULL, with the error, if they are refused. */
void canned_open(const char *path, const char *keys);

/* Lines of "HOST PROBLEM" and "DEVICE PCI_ID HOST ENCLOSURE PROBLEM", with -
 * and ! for no and some problem; or NULL, with the error. */
char *canned_list(void);

void canned_expect(enum fabric_error code, const char *words);
