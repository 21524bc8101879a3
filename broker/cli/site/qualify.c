/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres check --fabric: compares a driver's listing with hotgres.conf, which
 * needs no broker. The cycle goes through the broker, since only it and the
 * agent can unplug a device safely, and a listing of its own checks each half.
 * The drivers keep credentials out of all that is shown. */
#include <string.h>

#include "broker/cli/records.h"
#include "broker/cli/site/findings.h"
#include "broker/cli/site/site.h"
#include "hotgres-config.h"

#define REASON "hotgres check --cycle"
#define REPORT_REMEDY                                                          \
    "read the logs of the broker and the node's agent, and compare the "       \
    "manager with the driver's assumptions in the documentation"

struct exam {
    json_t *findings;
    struct cli *cli;
    const struct conf_fabric *section;
    int fabric;
};

static double seconds_since(int64_t began)
{
    return (double)(g_get_monotonic_time() - began) / G_USEC_PER_SEC;
}

static json_t *take_listing(const struct exam *exam, GError **error)
{
    const char *const arguments[] = {exam->cli->conf->path,
                                     exam->section->section.name, nullptr};

    return site_survey(arguments, error);
}

static const json_t *find(const json_t *listing, const char *kind,
                          const char *wanted)
{
    const char *id = nullptr;
    const json_t *record = nullptr;

    json_object_foreach (json_object_get(listing, kind), id, record)
        if (wanted && g_ascii_strcasecmp(id, wanted) == 0)
            return record;
    return nullptr;
}

static void examine_hosts(const struct exam *exam, const json_t *listing)
{
    const struct conf *conf = exam->cli->conf;

    for (size_t i = 0; i < conf->port_count; i++) {
        const struct conf_port *port = &conf->ports[i];

        if (port->fabric != exam->fabric)
            continue;
        const json_t *host = find(listing, "hosts", port->id);
        if (!host || record_text(host, "problem"))
            finding_add(exam->findings, LEVEL_ERROR, "hosts",
                        "mend it in the manager or in [hosts]; `hotgres setup "
                        "--url URL` lists the ids",
                        "%s: %s", port->node_name,
                        host ? record_text(host, "problem")
                             : "the fabric has no host of its id");
    }
    finding_pass(exam->findings, "hosts", "each node can take devices");
}

static bool is_pooled(const struct exam *exam, const char *id,
                      const json_t *device)
{
    const struct conf *conf = exam->cli->conf;
    const char *pci_id = record_text(device, "pci_id");
    char *colon = nullptr;

    for (size_t i = 0; i < exam->section->ignore.count; i++)
        if (g_ascii_strcasecmp(exam->section->ignore.items[i], id) == 0)
            return false;
    for (size_t i = 0; i < conf->device_count; i++)
        if (conf->devices[i].type &&
            g_ascii_strcasecmp(conf->devices[i].id, id) == 0 &&
            conf_find_fabric(conf, conf->devices[i].fabric) == exam->fabric)
            return true;
    if (!pci_id)
        return false;
    const uint32_t vendor = (uint32_t)g_ascii_strtoull(pci_id, &colon, 16);
    return conf_find_pci_id(conf, vendor << 16 | (uint32_t)g_ascii_strtoull(
                                                     colon + 1, nullptr, 16)) >=
           0;
}

/* The node that has that id in the fabric, or NULL. */
static const char *node_of(const struct exam *exam, const char *id)
{
    const struct conf *conf = exam->cli->conf;

    for (size_t i = 0; i < conf->port_count; i++)
        if (conf->ports[i].fabric == exam->fabric &&
            g_ascii_strcasecmp(conf->ports[i].id, id) == 0)
            return conf->ports[i].node_name;
    return nullptr;
}

static void examine_devices(const struct exam *exam, const json_t *listing)
{
    json_t *devices = json_object_get(listing, "devices");
    const json_t *device = nullptr;
    const char *id = nullptr;
    size_t pooled = 0;

    json_object_foreach (devices, id, device) {
        const char *host = record_text(device, "host");

        if (!is_pooled(exam, id, device))
            continue;
        pooled++;
        if (record_text(device, "problem"))
            finding_add(exam->findings, LEVEL_WARNING, "devices",
                        "mend it, or put its id in `ignore`", "%s: %s", id,
                        record_text(device, "problem"));
        else if (host && !node_of(exam, host))
            finding_add(exam->findings, LEVEL_WARNING, "devices",
                        "unplug it in the manager, or put its id in `ignore`",
                        "%s is held by %s, which is no node", id, host);
    }
    finding_add(exam->findings, pooled ? LEVEL_OK : LEVEL_ERROR, "devices",
                pooled ? nullptr
                       : "give a [type] their pci_id or, if the fabric tells "
                         "none, each a [device] section with a type",
                "%zu of the %zu listed are the pool's", pooled,
                json_object_size(devices));
}

static bool examine_listing(const struct exam *exam)
{
    const int64_t began = g_get_monotonic_time();
    g_autoptr(GError) error = nullptr;
    g_autoptr(json_t) listing = take_listing(exam, &error);

    finding_add(exam->findings, LEVEL_OK, "driver", nullptr,
                "%s%s%s, of hotgres " PACKAGE_VERSION, exam->section->driver,
                exam->section->dialect ? " as " : "",
                exam->section->dialect ? exam->section->dialect : "");
    if (!listing) {
        finding_add(exam->findings, LEVEL_ERROR, "listing",
                    "see that the manager runs, that the keys of [fabric] are "
                    "right, and that you may read its password_file",
                    "%s", error->message);
        return false;
    }
    finding_add(exam->findings, LEVEL_OK, "listing", nullptr,
                "%zu hosts and %zu devices, in %.2f s",
                json_object_size(json_object_get(listing, "hosts")),
                json_object_size(json_object_get(listing, "devices")),
                seconds_since(began));
    examine_hosts(exam, listing);
    examine_devices(exam, listing);
    return true;
}

/* The record of the one device, if nobody has a claim on it. */
static json_t *find_spare(const struct exam *exam, const char *name,
                          GError **error)
{
    g_autoptr(json_t) found = client_open(exam->cli, error)
                                  ? records_named(exam->cli, name, error)
                                  : nullptr;
    json_t *device = json_array_get(found, 0);

    if (!found)
        return nullptr;
    if (json_array_size(found) != 1 ||
        !record_is(device, "fabric", exam->section->section.name))
        cli_fail(error, CLI_FAILED, "%s is not one device of this fabric",
                 name);
    else if (record_text(device, "pin") ||
             !(record_is(device, "state", "free") ||
               record_is(device, "state", "warm")))
        cli_fail(error, CLI_FAILED, "%s is not spare, but %s", name,
                 record_text(device, "pin") ? "pinned"
                                            : record_text(device, "state"));
    else
        return json_incref(device);
    return nullptr;
}

/* A NULL node is for the device being unplugged. */
static bool confirm(const struct exam *exam, const json_t *device,
                    const char *node, GError **error)
{
    g_autoptr(json_t) listing = take_listing(exam, error);
    const json_t *listed = find(listing, "devices", record_text(device, "id"));
    const char *host = record_text(listed, "host");

    if (!listing)
        return false;
    if (listed &&
        (node ? host && g_strcmp0(node_of(exam, host), node) == 0 : !host))
        return true;
    return cli_fail(error, CLI_FAILED,
                    "the broker is done, but a new listing %s%s",
                    !listed ? "lacks the device"
                    : host  ? "has it on "
                            : "has it unplugged",
                    host ? host : "");
}

static bool report(const struct exam *exam, const char *topic, const char *done,
                   int64_t began, const GError *error)
{
    if (error)
        finding_add(exam->findings, LEVEL_ERROR, topic, REPORT_REMEDY, "%s",
                    error->message);
    else
        finding_add(exam->findings, LEVEL_OK, topic, nullptr, "%s, in %.2f s",
                    done, seconds_since(began));
    return !error;
}

static bool attach(const struct exam *exam, const json_t *device,
                   const char *node)
{
    const int64_t began = g_get_monotonic_time();
    g_autoptr(GError) error = nullptr;

    if (change_quietly(exam->cli, "move", record_text(device, "name"), node,
                       REASON, &error))
        confirm(exam, device, node, &error);
    return report(exam, "attach",
                  "the fabric shows it, and the node has it ready", began,
                  error);
}

/* A device that does not come out stays drained. */
static bool detach(const struct exam *exam, const json_t *device)
{
    const char *name = record_text(device, "name");
    const int64_t began = g_get_monotonic_time();
    g_autoptr(GError) error = nullptr;

    if (change_quietly(exam->cli, "drain", name, nullptr, REASON, &error) &&
        confirm(exam, device, nullptr, &error))
        change_quietly(exam->cli, "resume", name, nullptr, REASON, &error);
    return report(exam, "detach",
                  "the node has let go, and the fabric shows it unplugged",
                  began, error);
}

static void cycle(const struct exam *exam, const char *name, const char *node)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(json_t) device = find_spare(exam, name, &error);

    if (!device)
        finding_add(exam->findings, LEVEL_ERROR, "cycle",
                    "with the broker and the node's agent running, name a "
                    "device that `hotgres list` has as free or warm",
                    "%s", error->message);
    else if ((!record_text(device, "host") || detach(exam, device)) &&
             attach(exam, device, node))
        detach(exam, device);
}

bool examine_fabric(json_t *findings, struct cli *cli,
                    const struct qualification *asked, GError **error)
{
    struct err err;

    if (!(cli->conf = conf_load(cli->conf_path, &err)))
        return cli_fail(error, CLI_FAILED, "%s", err.text);
    const int fabric = conf_find_fabric(cli->conf, asked->fabric);
    if (fabric < 0)
        return cli_fail(error, CLI_USAGE, "%s has no [fabric %s]",
                        cli->conf->path, asked->fabric);
    const int node = conf_find_node(cli->conf, asked->node);
    if (asked->node &&
        (node < 0 || conf_find_port(cli->conf, node, fabric) < 0))
        return cli_fail(error, CLI_USAGE, "[hosts %s] has no node %s",
                        asked->fabric, asked->node);
    const struct exam exam = {findings, cli, &cli->conf->fabrics[fabric],
                              fabric};
    if (examine_listing(&exam) && asked->device)
        cycle(&exam, asked->device, cli->conf->nodes[node].name);
    return true;
}
