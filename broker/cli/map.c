/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres map: the job's map as libhotgres has it. The library is loaded only
 * here, so the other commands need neither PMIx nor libfabric. */
#include <dlfcn.h>

#include "broker/cli/cli.h"
#include "broker/cli/formats.h"
#include "broker/cli/records.h"
#include "common/rate.h"
#include "contrib/libhotgres/hotgres.h"

#define LIBRARY "libhotgres.so.0"
#define CALL(name) ((typeof(&name))dlsym(library, #name))

static void *library;

static char *format_rate(const json_t *rate)
{
    return g_strdup(rate_format(json_integer_value(rate)).text);
}

static const struct column rank_columns[] = {
    {"RANK", "rank", SCOLS_FL_RIGHT, nullptr},
    {"HOST", "host", 0, nullptr},
    {"DEVICES", "devices", 0, nullptr},
    {},
};

static const struct column device_columns[] = {
    {"DEVICE", "name", 0, nullptr},
    {"HOST", "host", 0, nullptr},
    {"TYPE", "type", 0, nullptr},
    {"UUID", "uuid", 0, nullptr},
    {"PEER GROUP", "peer_group", 0, nullptr},
    {"DISTANCES", "distances", 0, nullptr},
    {},
};

static const struct column circuit_columns[] = {
    {"HOST", "host", 0, nullptr},
    {"PORT", "port", 0, nullptr},
    {"FROM", "index", SCOLS_FL_RIGHT, nullptr},
    {"TO", "peer_index", SCOLS_FL_RIGHT, nullptr},
    {"PEER", "peer_host", 0, nullptr},
    {"ADDRESS", "peer_address", 0, nullptr},
    {"RATE", "rate", SCOLS_FL_RIGHT, format_rate},
    {},
};

static const struct column ring_columns[] = {
    {"Ring of ranks", "rank_ring", 0, nullptr},
    {"Ring of devices", "device_ring", 0, nullptr},
    {},
};

static json_t *names(const struct hotgres_map *map, const int *devices,
                     int count)
{
    json_t *list = json_array();

    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_string(map->devices[devices[i]].name));
    return list;
}

static json_t *list_devices(const struct hotgres_job *job,
                            const struct hotgres_map *map)
{
    typeof(&hotgres_distance) distance = CALL(hotgres_distance);
    json_t *list = json_array();

    for (int a = 0; a < map->n_devices; a++) {
        const struct hotgres_device *device = &map->devices[a];
        json_t *distances = json_array();

        for (int b = 0; b < map->n_devices; b++)
            json_array_append_new(distances, json_integer(distance(job, a, b)));
        json_array_append_new(
            list,
            json_pack("{ss ss ss ss ss? ss? ss? so}", "name", device->name,
                      "host", device->host, "class", device->device_class,
                      "type", device->type, "uuid", device->uuid, "address",
                      device->address, "peer_group", device->peer_group,
                      "distances", distances));
    }
    return list;
}

/* A host's ranks all have its circuits, which are listed once. */
static json_t *list_circuits(const struct hotgres_map *map)
{
    g_autoptr(GHashTable) hosts = g_hash_table_new(g_str_hash, g_str_equal);
    json_t *list = json_array();

    for (int rank = 0; rank < map->n_ranks; rank++) {
        const struct hotgres_member *member = &map->ranks[rank];

        if (!member->n_circuits ||
            !g_hash_table_add(hosts, (char *)member->host))
            continue;
        for (int i = 0; i < member->n_circuits; i++) {
            const struct hotgres_circuit *circuit = &member->circuits[i];

            json_array_append_new(
                list, json_pack("{ss ss si si ss ss sI}", "host", member->host,
                                "port", circuit->port, "index", circuit->index,
                                "peer_index", circuit->peer_index, "peer_host",
                                circuit->peer_host, "peer_address",
                                circuit->peer_address, "rate",
                                (json_int_t)circuit->rate));
        }
    }
    return list;
}

static json_t *describe(const struct hotgres_job *job)
{
    const struct hotgres_map *map = CALL(hotgres_map)(job);
    json_t *ranks = json_array(), *ring = json_array();

    for (int rank = 0; rank < map->n_ranks; rank++) {
        const struct hotgres_member *member = &map->ranks[rank];

        json_array_append_new(
            ranks, json_pack("{si ss so}", "rank", rank, "host", member->host,
                             "devices",
                             names(map, member->devices, member->n_devices)));
        json_array_append_new(ring, json_integer(map->rank_ring[rank]));
    }
    return json_pack("{so so so so so}", "ranks", ranks, "devices",
                     list_devices(job, map), "circuits", list_circuits(map),
                     "rank_ring", ring, "device_ring",
                     names(map, map->device_ring, map->n_devices));
}

static void print(const json_t *map)
{
    format_table(rank_columns, json_object_get(map, "ranks"));
    format_section(device_columns, json_object_get(map, "devices"));
    format_section(circuit_columns, json_object_get(map, "circuits"));
    putchar('\n');
    output_record(ring_columns, map);
}

static bool run_map(struct cli *cli, GError **error)
{
    /* PMIx's own modules take their symbols from the global scope. */
    const int flags = RTLD_NOW | RTLD_GLOBAL;

    if (!(library =
              dlopen(LIBDIR "/" LIBRARY, flags) ?: dlopen(LIBRARY, flags)))
        return cli_fail(error, CLI_FAILED, "map needs libhotgres: %s",
                        dlerror());
    struct hotgres_job *job = CALL(hotgres_join)(HOTGRES_MAP_ONLY);
    if (!job)
        return cli_fail(error, CLI_FAILED, "%s", CALL(hotgres_error)());
    if (CALL(hotgres_rank)(job) == 0) {
        g_autoptr(json_t) map = describe(job);

        (cli->json ? output_json : print)(map);
    }
    CALL(hotgres_leave)(job);
    return true;
}

const struct cli_command map_command = {
    .name = "map",
    .arguments = "",
    .summary = "Show a job's ranks, devices and circuits, from inside it",
    .examples = "  srun --mpi=pmix -N4 --gres=gpu:2 hotgres map\n"
                "  srun --mpi=pmix -n8 --gpus-per-task=1 hotgres map --json",
    .run = run_map,
};
