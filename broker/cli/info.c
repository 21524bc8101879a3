/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres info: the health of the broker and its fabrics, and the pool by type
 * and state. */
#include "broker/cli/client.h"
#include "broker/cli/formats.h"

static char *format_connected(const json_t *value)
{
    return g_strdup(json_is_true(value) ? "connected" : "not connected");
}

static char *format_agents(const json_t *agents)
{
    return g_strdup_printf(
        "%lld of %lld connected",
        json_integer_value(json_object_get(agents, "connected")),
        json_integer_value(json_object_get(agents, "configured")));
}

static char *format_up(const json_t *value)
{
    return g_strdup(json_is_true(value) ? "up" : "down");
}

static const struct column broker_columns[] = {
    {"Broker", "version", 0, nullptr},
    {"slurmctld", "controller", 0, format_connected},
    {"Agents", "agents", 0, format_agents},
    {},
};

static const struct column fabric_columns[] = {
    {"FABRIC", "name", 0, nullptr},
    {"DRIVER", "driver", 0, nullptr},
    {"STATE", "up", 0, format_up},
    {"REASON", "reason", SCOLS_FL_NOEXTREMES, nullptr},
    {},
};

static bool run_info(struct cli *cli, GError **error)
{
    if (!client_open(cli, error))
        return false;
    g_autoptr(json_t) info = client_info(cli, error);
    if (!info)
        return false;
    if (cli->json) {
        output_json(info);
        return true;
    }
    output_record(broker_columns, info);
    format_section(fabric_columns, json_object_get(info, "fabrics"));
    format_section(type_columns, json_object_get(info, "types"));
    format_section(waiting_columns, json_object_get(info, "waiting"));
    return true;
}

const struct cli_command info_command = {
    .name = "info",
    .arguments = "",
    .summary = "Sum up the broker, the fabrics and the pool",
    .examples = "  hotgres info\n"
                "  hotgres info --json | jq '.fabrics[] | select(.up | not)'",
    .run = run_info,
};
