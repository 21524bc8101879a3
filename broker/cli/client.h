/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The commands' connection to the broker. */
#pragma once

#include "broker/cli/cli.h"

enum {
    CLIENT_PATIENCE = 10, /* seconds, for what the broker answers at once */
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* Reads the configuration and connects. */
bool client_open(struct cli *cli, GError **error);

/* Takes the request and returns the answer, which is the caller's and has the
 * operation `op`. A NULL request waits for a further answer to the last. */
json_t *client_ask(struct cli *cli, json_t *request, const char *op,
                   int seconds, GError **error);
