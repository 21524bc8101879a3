/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An ExpEther Manager on loopback that does as it is told and checks nothing.
 * Hosts 0xa0 to 0xa2 have groups 100, 101 and none; devices are 0xd00 up. */
#pragma once

#include <glib.h>

enum {
    MOCK_DEVICES = 24,
    MOCK_FREE = 4093,
    MOCK_DROP = -1, /* as a status: close the connection unanswered */
    MOCK_HANG = -2, /* as a status: never answer */
};

/* Set the fields between calls of the driver. */
struct mock {
    int port;
    int groups[MOCK_DEVICES];
    int lag; /* reads of a device before its link follows its group */

    /* Answers requests of this method so, after acting on them or not. */
    const char *method, *body;
    int status;
    bool act;

    int requests, changes, connections;
    char *authorization, *path; /* of the last request */
};

extern struct mock mock;

void mock_start(void);
void mock_stop(void);

/* Waits until a request hangs. */
void mock_await_hang(void);
