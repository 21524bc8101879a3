/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Examines the running pool, by asking the broker. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "broker/cli/records.h"
#include "broker/cli/site/findings.h"
#include "hotgres-config.h"

enum {
    SKEW_MAX = 30 /* seconds; munge gives up at 300 */
};

#define CLOCK_REMEDY "run chrony or another NTP client on every host"

static const char *remedy_for(const char *cause)
{
    if (strstr(cause, "Expired") || strstr(cause, "Rewound"))
        return CLOCK_REMEDY;
    return "start hotgres-broker on that host and open its port; if it runs, "
           "its log names the cause, such as another munge key or a clock "
           "that is minutes off";
}

static void examine_links(json_t *findings, const struct cli *cli,
                          const json_t *info)
{
    const json_t *agents = json_object_get(info, "agents");
    const json_int_t connected = record_number(agents, "connected");
    const json_int_t configured = record_number(agents, "configured");
    const long skew = labs(time(nullptr) - wire_peer_clock(cli->wire));
    g_autofree char *answers = g_strdup_printf(
        "it answers on %s, and shares the munge key", cli->host);

    if (!record_is(info, "version", PACKAGE_VERSION))
        finding_add(findings, LEVEL_WARNING, "broker",
                    "finish the upgrade, and restart the broker",
                    "it runs hotgres %s, and this host has " PACKAGE_VERSION,
                    record_text(info, "version"));
    if (configured != (json_int_t)cli->conf->node_count)
        finding_add(findings, LEVEL_ERROR, "broker",
                    "copy one hotgres.conf to every host, and reload",
                    "it knows %lld nodes, and this hotgres.conf has %zu",
                    configured, cli->conf->node_count);
    finding_pass(findings, "broker", answers);
    if (skew > SKEW_MAX)
        finding_add(findings, LEVEL_WARNING, "clock", CLOCK_REMEDY,
                    "this host and the broker are %ld s apart", skew);
    finding_pass(findings, "clock", "it agrees with the broker's");
    if (!json_is_true(json_object_get(info, "controller")))
        finding_add(findings, LEVEL_ERROR, "slurmctld",
                    "restart it with the settings above, and read its log",
                    "it is not connected to the broker");
    finding_pass(findings, "slurmctld", "connected to the broker");
    if (connected < configured)
        finding_add(findings, LEVEL_ERROR, "agents",
                    "start hotgres-agent on every node of [hosts]; "
                    "`hotgres check` there says why one cannot connect",
                    "%lld of %lld are connected", connected, configured);
    finding_pass(findings, "agents", "all are connected");
}

static void examine_fabrics(json_t *findings, const struct conf *conf,
                            const json_t *info)
{
    bool stocked[CONF_TYPES_MAX] = {};
    const json_t *record = nullptr;
    size_t i = 0;

    json_array_foreach (json_object_get(info, "fabrics"), i, record)
        if (!json_is_true(json_object_get(record, "up")))
            finding_add(findings, LEVEL_ERROR, "fabric",
                        "see that its manager runs, and that the url and "
                        "login in hotgres.conf are right",
                        "%s is down: %s", record_text(record, "name"),
                        record_text(record, "reason"));
    finding_pass(findings, "fabric", "all are up");
    json_array_foreach (json_object_get(info, "types"), i, record) {
        const char *name = record_text(record, "type");
        const int type = name ? conf_find_type(conf, name) : -1;
        const json_int_t failed =
            record_number(json_object_get(record, "states"), "failed");

        if (type >= 0)
            stocked[type] = true;
        if (failed > 0)
            finding_add(findings, LEVEL_WARNING, "devices",
                        "`hotgres list` has the reasons; mend them, and "
                        "`hotgres resume` each device",
                        "%lld of type %s have failed", failed, name);
    }
    for (i = 0; i < conf->type_count; i++)
        if (!stocked[i])
            finding_add(findings, LEVEL_ERROR, "devices",
                        "compare its pci_id with what `hotgres setup --url` "
                        "finds",
                        "the pool has no device of type %s",
                        conf->types[i].section.name);
    if (record_number(info, "degraded") > 0)
        finding_add(findings, LEVEL_WARNING, "devices",
                    "`hotgres list` has the reasons; check their cables and "
                    "links, and `hotgres bench` each again",
                    "the benchmark found %lld degraded",
                    record_number(info, "degraded"));
    finding_pass(findings, "devices",
                 "each type has some, and none has failed");
}

static void examine_standby(json_t *findings, struct cli *cli)
{
    const char *other = client_other_host(cli);
    g_autoptr(json_t) pong = other ? client_ping(cli, nullptr) : nullptr;
    const json_t *up = json_object_get(pong, "standby");

    if (json_is_false(up))
        finding_add(findings, LEVEL_WARNING, "standby",
                    "start hotgres-broker there; if it runs, read its log",
                    "no broker stands by on %s", other);
    if (up)
        finding_pass(findings, "standby", other);
}

void examine_pool(json_t *findings, struct cli *cli)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(json_t) info =
        client_open(cli, &error) ? client_info(cli, &error) : nullptr;

    if (!info) {
        finding_add(findings, LEVEL_ERROR, "broker", remedy_for(error->message),
                    "%s", error->message);
        return;
    }
    examine_links(findings, cli, info);
    examine_standby(findings, cli);
    examine_fabrics(findings, cli->conf, info);
}
