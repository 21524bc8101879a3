/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres ping: whether each part of the pool answers. It fails unless all do,
 * so that a script or a monitor can rely on its status. */
#include "broker/cli/formats.h"
#include "broker/cli/records.h"
#include "broker/cli/words.h"

static char *format_up(const json_t *value)
{
    return g_strdup(json_is_true(value) ? "UP" : "DOWN");
}

static const struct column columns[] = {
    {"PART", "part", 0, nullptr},
    {"NAME", "name", 0, nullptr},
    {"STATE", "up", 0, format_up},
    {"DETAIL", "detail", SCOLS_FL_NOEXTREMES, nullptr},
    {},
};

static void add(json_t *parts, const char *part, const char *name, bool up,
                const char *detail)
{
    json_array_append_new(parts,
                          json_pack("{ss ss? sb ss?}", "part", part, "name",
                                    name, "up", up, "detail", detail));
}

static void add_agents(json_t *parts, const struct conf *conf, char **nodes,
                       const json_t *away)
{
    g_autoptr(json_t) groups = json_pack("[[][]]");

    for (size_t i = 0; i < conf->node_count; i++) {
        g_autoptr(json_t) name = json_string(conf->nodes[i].name);

        if (!nodes ||
            g_strv_contains((const char **)nodes, conf->nodes[i].name))
            json_array_append(json_array_get(groups, list_has(away, name)),
                              name);
    }
    FOR_JSON (group, groups) {
        g_autofree char *names = words_fold(group);

        if (json_array_size(group) > 0)
            add(parts, "agents", names, group_index == 0, nullptr);
    }
}

static bool run_ping(struct cli *cli, GError **error)
{
    g_auto(GStrv) nodes = nullptr;

    if (!client_open(cli, error) ||
        (*cli->arguments &&
         !(nodes = words_nodes(cli->conf, *cli->arguments, error))))
        return false;
    const int64_t began = g_get_monotonic_time();
    g_autoptr(json_t) pong = client_ping(cli, error);
    g_autofree char *took = g_strdup_printf(
        "%.1f ms", (double)(g_get_monotonic_time() - began) / 1000);
    g_autoptr(json_t) info = pong ? client_info(cli, error) : nullptr;
    g_autoptr(json_t) parts = json_array();
    if (!info)
        return false;
    add(parts, "broker", cli->host, true, took);
    if (json_object_get(pong, "standby"))
        add(parts, "standby", client_other_host(cli),
            json_is_true(json_object_get(pong, "standby")), nullptr);
    add(parts, "store", nullptr, !record_text(pong, "store"),
        record_text(pong, "store"));
    add(parts, "slurmctld", nullptr,
        json_is_true(json_object_get(info, "controller")), nullptr);
    FOR_JSON (fabric, json_object_get(info, "fabrics"))
        add(parts, "fabric", record_text(fabric, "name"),
            json_is_true(json_object_get(fabric, "up")),
            record_text(fabric, "reason"));
    add_agents(parts, cli->conf, nodes, json_object_get(pong, "away"));
    format_list(cli->json, "parts", columns, parts);
    fflush(stdout);
    FOR_JSON (part, parts)
        if (!json_is_true(json_object_get(part, "up")))
            return cli_fail(error, CLI_FAILED, "a part of the pool is down");
    return true;
}

const struct cli_command ping_command = {
    .name = "ping",
    .arguments = "[NODES]",
    .summary = "Test the broker, slurmctld, the fabrics and the agents",
    .examples = "  hotgres ping\n"
                "  hotgres ping 'n[1-2]'",
    .run = run_ping,
};
