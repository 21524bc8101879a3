/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Every wait has a deadline, and no answer is used unless munge says that the
 * broker's account or root sent it. */
#include "broker/cli/client.h"

#include <string.h>

#include "common/net.h"

static bool unreachable(const struct cli *cli, const char *cause,
                        GError **error)
{
    return cli_fail(error, CLI_UNREACHABLE,
                    "no answer from the broker at %s:%d: %s",
                    cli->conf->broker.host, cli->conf->broker.port, cause);
}

bool client_open(struct cli *cli, GError **error)
{
    struct err err;

    cli->conf = conf_load(cli->conf_path, &err);
    if (!cli->conf)
        return cli_fail(error, CLI_FAILED, "%s", err.text);
    const struct conf_broker *broker = &cli->conf->broker;
    const int fd = net_connect(broker->host, broker->port,
                               net_now() + CLIENT_PATIENCE * 1000L, &err);
    if (fd >= 0)
        cli->wire = wire_new(fd, WIRE_CLIENT, broker->munge_socket, &err);
    return cli->wire || unreachable(cli, err.text, error);
}

static bool check_answer(const struct cli *cli, const json_t *answer,
                         const char *op, GError **error)
{
    const char *refusal = json_string_value(json_object_get(answer, "message"));
    struct err err;

    if (!conf_is_root_or(cli->conf->broker.user, wire_peer(cli->wire))) {
        err_set(&err, "uid %u answered, which is neither root nor %s",
                wire_peer(cli->wire), cli->conf->broker.user);
        return unreachable(cli, err.text, error);
    }
    if (strcmp(wire_op(answer), "error") == 0 && refusal)
        return cli_fail(error, CLI_FAILED, "%s", refusal);
    return strcmp(wire_op(answer), op) == 0 ||
           cli_fail(error, CLI_FAILED, "the broker answered \"%s\", not \"%s\"",
                    wire_op(answer), op);
}

json_t *client_ask(struct cli *cli, json_t *request, const char *op,
                   int seconds, GError **error)
{
    struct err err;

    if (request)
        wire_send(cli->wire, request);
    g_autoptr(json_t) answer =
        wire_wait(cli->wire, net_now() + seconds * 1000L, &err);
    if (!answer)
        unreachable(cli, err.text, error);
    else if (check_answer(cli, answer, op, error))
        return g_steal_pointer(&answer);
    return NULL;
}
