/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Every wait has a deadline, and no answer is used unless munge says that the
 * broker's account or root sent it. */
#include "broker/cli/client.h"

#include <string.h>

#include "common/net.h"
#include "common/paths.h"
#include "common/seek.h"

static bool no_broker(const struct cli *cli, const char *cause, GError **error)
{
    if (!cli->host)
        return cli_fail(error, CLI_UNREACHABLE, "%s", cause);
    return cli_fail(error, CLI_UNREACHABLE,
                    "no answer from the broker at %s:%d: %s", cli->host,
                    cli->conf->broker.port, cause);
}

static bool prepare(struct cli *cli, GError **error)
{
    struct err err;

    g_clear_pointer(&cli->wire, wire_free);
    if (!cli->conf)
        cli->conf = conf_load(cli->conf_path, &err);
    return cli->conf || cli_fail(error, CLI_FAILED, "%s", err.text);
}

bool client_open_agent(struct cli *cli, GError **error)
{
    struct err err;

    if (!prepare(cli, error))
        return false;
    const int fd = net_connect_unix(OWNER_SOCKET, &err);
    if (fd >= 0)
        cli->wire =
            wire_new(fd, WIRE_CLIENT, cli->conf->broker.munge_socket, &err);
    return cli->wire ||
           cli_fail(error, CLI_FAILED,
                    "no agent on this host has devices to lend (%s); from "
                    "another host, name the NODE",
                    err.text);
}

bool client_open(struct cli *cli, GError **error)
{
    struct err err;

    if (!prepare(cli, error))
        return false;
    const struct conf_broker *broker = &cli->conf->broker;
    const struct seek seek = seek_from(broker);
    int host = 0;
    const int fd =
        seek_find(&seek, net_now() + CLIENT_PATIENCE * 1000L, &host, &err);

    cli->host = host ? broker->standby : broker->host;
    if (fd < 0 && broker->standby)
        cli->host = nullptr; /* the cause names both */
    if (fd >= 0)
        cli->wire = wire_new(fd, WIRE_CLIENT, broker->munge_socket, &err);
    return cli->wire || no_broker(cli, err.text, error);
}

static bool check_answer(const struct cli *cli, const json_t *answer,
                         const char *op, GError **error)
{
    const char *refusal = json_string_value(json_object_get(answer, "message"));
    struct err err;

    if (!conf_is_root_or(cli->conf->broker.user, wire_peer(cli->wire))) {
        err_set(&err, "uid %u answered, which is neither root nor %s",
                wire_peer(cli->wire), cli->conf->broker.user);
        return no_broker(cli, err.text, error);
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
        no_broker(cli, err.text, error);
    else if (check_answer(cli, answer, op, error))
        return g_steal_pointer(&answer);
    return nullptr;
}

bool client_ask_parts(struct cli *cli, json_t *request, const char *op,
                      void (*take)(void *context, json_t *part), void *context,
                      GError **error)
{
    for (bool more = true; more;) {
        g_autoptr(json_t) part = client_ask(cli, g_steal_pointer(&request), op,
                                            CLIENT_PATIENCE, error);

        if (!part)
            return false;
        if (!json_is_array(json_object_get(part, op)))
            return cli_fail(error, CLI_FAILED, "the broker sent no list");
        take(context, part);
        more = json_is_true(json_object_get(part, "more"));
    }
    return true;
}

struct gathering {
    json_t *records;
    json_int_t horizon;
};

static void gather(void *context, json_t *part)
{
    struct gathering *all = context;

    json_array_extend(all->records, json_object_get(part, wire_op(part)));
    all->horizon = json_integer_value(json_object_get(part, "horizon"));
}

json_t *client_gather(struct cli *cli, json_t *request, const char *op,
                      json_int_t *horizon, GError **error)
{
    struct gathering all = {.records = json_array()};

    if (!client_ask_parts(cli, request, op, gather, &all, error))
        g_clear_pointer(&all.records, json_decref);
    if (horizon)
        *horizon = all.horizon;
    return all.records;
}

json_t *client_info(struct cli *cli, GError **error)
{
    json_t *info = client_ask(cli, json_pack("{ss}", "op", "info"), "info",
                              CLIENT_PATIENCE, error);

    json_object_del(info, "op");
    return info;
}

json_t *client_ping(struct cli *cli, GError **error)
{
    return client_ask(cli, json_pack("{ss}", "op", "ping"), "pong",
                      CLIENT_PATIENCE, error);
}

const char *client_other_host(const struct cli *cli)
{
    const struct conf_broker *broker = &cli->conf->broker;

    return cli->host == broker->host ? broker->standby : broker->host;
}
