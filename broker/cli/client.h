/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The commands' connection to the broker. */
#pragma once

#include "broker/cli/cli.h"

enum {
    CLIENT_PATIENCE = 10, /* seconds, for what the broker answers at once */
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* Reads the configuration, once, and makes a new connection. */
bool client_open(struct cli *cli, GError **error);

/* The same, to this host's agent. */
bool client_open_agent(struct cli *cli, GError **error);

/* Takes the request and returns the answer, which is the caller's and has the
 * operation `op`. A NULL request waits for a further answer to the last. */
json_t *client_ask(struct cli *cli, json_t *request, const char *op,
                   int seconds, GError **error);

/* The same for an answer in parts, each of which is lent to `take`. A part has
 * its records under the name of its operation. */
bool client_ask_parts(struct cli *cli, json_t *request, const char *op,
                      void (*take)(void *context, json_t *part), void *context,
                      GError **error);

/* Returns the records of all the parts. `horizon` may be NULL. */
json_t *client_gather(struct cli *cli, json_t *request, const char *op,
                      json_int_t *horizon, GError **error);

/* The broker's `pong`. */
json_t *client_ping(struct cli *cli, GError **error);

/* The host of the broker that was not reached, or NULL without a standby. */
const char *client_other_host(const struct cli *cli);

/* As in schema/cli/info.json. */
json_t *client_info(struct cli *cli, GError **error);
