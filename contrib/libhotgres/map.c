/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The map is a function of what the ranks have published, so all get the same.
 * The rings visit each host once. Hosts follow their circuits and direct links,
 * and a host's devices follow its tree of switches.
 */
#include "contrib/libhotgres/map.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "contrib/libhotgres/ring.h"

struct place {
    int host;
    bool across; /* its peer group can join hosts */
    bool barred; /* its host has found that the group has no direct path */
    json_t *path;
};

struct map {
    struct hotgres_map public;
    json_t *all;
    json_t *host_numbers, *device_numbers; /* by name */
    struct hotgres_member *ranks;
    struct hotgres_device *devices;
    struct place *places;
    struct hotgres_circuit *circuits, *next_circuit;
    int *lists, *next_list; /* the ranks' devices */
    int *rank_ring, *device_ring;
    int *turns;     /* each host's in the rings */
    int *positions; /* each device's in its ring */
};

static const char *text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static bool is_listed(const char *list, const char *word)
{
    const size_t length = strlen(word);

    for (; list; list = strchr(list, ',')) {
        list += *list == ',';
        if (strcspn(list, ",") == length && strncmp(list, word, length) == 0)
            return true;
    }
    return false;
}

static bool keep_own_devices(json_t *own, json_error_t *error)
{
    json_t *devices = json_object_get(own, "devices"), *circuit = nullptr;
    const char *name = nullptr, *class = nullptr, *any = nullptr;
    json_int_t number = 0;
    size_t i = 0;

    if (json_unpack_ex(own, error, 0, "{ss s[] s?[]}", "node", &any, "devices",
                       "circuits") != 0)
        return false;
    for (i = json_array_size(devices); i-- > 0;) {
        json_t *device = json_array_get(devices, i);

        if (json_unpack_ex(device, error, 0, "{ss ss ss}", "name", &name,
                           "class", &class, "type", &any) != 0)
            return false;
        if (strcmp(class, "gpu") == 0 &&
            !is_listed(getenv("HOTGRES_GPUS"), text(device, "uuid") ?: name))
            json_array_remove(devices, i);
    }
    json_array_foreach (json_object_get(own, "circuits"), i, circuit)
        if (json_unpack_ex(circuit, error, 0, "{ss ss ss sI sI sI}", "port",
                           &any, "peer_node", &any, "peer_address", &any,
                           "index", &number, "peer_index", &number, "rate",
                           &number) != 0)
            return false;
    return true;
}

json_t *map_own(struct err *err)
{
    const char *path = getenv("HOTGRES_MAP");
    char host[HOST_NAME_MAX + 1] = "";
    json_error_t error;

    gethostname(host, HOST_NAME_MAX);
    json_t *own =
        path ? json_load_file(path, 0, &error)
             : json_pack_ex(&error, 0, "{ss s[]}", "node",
                            getenv("SLURMD_NODENAME") ?: host, "devices");
    if (own && keep_own_devices(own, &error))
        return own;
    json_decref(own);
    err_set(err, "cannot read HOTGRES_MAP: %s", error.text);
    return nullptr;
}

/* Numbers names in the order in which they come. -1 without memory. */
static int number_of(json_t *numbers, const char *name)
{
    if (!json_object_get(numbers, name) &&
        json_object_set_new(numbers, name,
                            json_integer(json_object_size(numbers))) != 0)
        return -1;
    return json_integer_value(json_object_get(numbers, name));
}

static int host_of(const struct map *map, int rank)
{
    return number_of(map->host_numbers, map->ranks[rank].host);
}

static bool is_barred(const json_t *own, const json_t *group)
{
    json_t *peers = nullptr;
    size_t i = 0;

    json_array_foreach (json_object_get(own, "peers"), i, peers)
        if (json_equal(json_object_get(peers, "group"), group))
            return json_is_false(json_object_get(peers, "direct"));
    return false;
}

static bool add_device(struct map *map, int rank, const json_t *device)
{
    const int index = number_of(map->device_numbers, text(device, "name"));

    if (index < 0)
        return false;
    *map->next_list++ = index;
    map->devices[index] = (struct hotgres_device){
        .name = text(device, "name"),
        .host = map->ranks[rank].host,
        .device_class = text(device, "class"),
        .type = text(device, "type"),
        .uuid = text(device, "uuid"),
        .peer_group = text(device, "peer_group"),
        .address = text(device, "address"),
    };
    map->places[index] = (struct place){
        .host = host_of(map, rank),
        .across = strcmp(text(device, "peer_kind") ?: "", "ring") == 0,
        .barred = is_barred(json_array_get(map->all, rank),
                            json_object_get(device, "peer_group")),
        .path = json_object_get(device, "path"),
    };
    return true;
}

static bool add_rank(struct map *map, int rank, const json_t *own)
{
    const json_t *devices = json_object_get(own, "devices");
    const json_t *circuits = json_object_get(own, "circuits");
    json_t *item = nullptr;
    size_t i = 0;

    map->ranks[rank] = (struct hotgres_member){
        .host = text(own, "node"),
        .n_devices = json_array_size(devices),
        .devices = map->next_list,
        .n_circuits = json_array_size(circuits),
        .circuits = map->next_circuit,
    };
    if (host_of(map, rank) < 0)
        return false;
    json_array_foreach (devices, i, item)
        if (!add_device(map, rank, item))
            return false;
    json_array_foreach (circuits, i, item)
        *map->next_circuit++ = (struct hotgres_circuit){
            .port = text(item, "port"),
            .peer_host = text(item, "peer_node"),
            .peer_address = text(item, "peer_address"),
            .index = json_integer_value(json_object_get(item, "index")),
            .peer_index =
                json_integer_value(json_object_get(item, "peer_index")),
            .rate = json_integer_value(json_object_get(item, "rate")),
        };
    return true;
}

static bool are_peers(const struct map *map, int a, int b)
{
    const char *one = map->devices[a].peer_group;
    const char *other = map->devices[b].peer_group;

    return one && other && !map->places[a].barred && !map->places[b].barred &&
           (map->places[a].across ||
            map->places[a].host == map->places[b].host) &&
           strcmp(one, other) == 0;
}

/* Fills a matrix of the hosts that have a circuit or a direct link. */
static void join_hosts(const struct map *map, bool *joined, size_t hosts)
{
    const struct place *places = map->places;

    for (int rank = 0; rank < map->public.n_ranks; rank++)
        for (int i = 0; i < map->ranks[rank].n_circuits; i++) {
            const json_t *peer = json_object_get(
                map->host_numbers, map->ranks[rank].circuits[i].peer_host);
            const size_t a = host_of(map, rank), b = json_integer_value(peer);

            if (peer)
                joined[a * hosts + b] = joined[b * hosts + a] = true;
        }
    for (int a = 0; a < map->public.n_devices; a++)
        for (int b = 0; places[a].across && b < map->public.n_devices; b++)
            if (are_peers(map, a, b))
                joined[places[a].host * hosts + places[b].host] = true;
}

static bool order_hosts(struct map *map)
{
    const size_t hosts = json_object_size(map->host_numbers);
    bool *joined = calloc(hosts * hosts, sizeof(bool));
    int *order = calloc(hosts, sizeof(int));
    const bool ok = joined && order;

    if (ok) {
        join_hosts(map, joined, hosts);
        ring_find(joined, hosts, order);
        for (size_t turn = 0; turn < hosts; turn++)
            map->turns[order[turn]] = turn;
    }
    free(joined);
    free(order);
    return ok;
}

/* The name that is so many links below the host on a path, or "". */
static const char *below_host(const json_t *path, size_t depth)
{
    return json_string_value(
               json_array_get(path, json_array_size(path) - 1 - depth))
               ?: "";
}

static size_t shared_depth(const json_t *a, const json_t *b)
{
    size_t depth = 0;

    while (*below_host(a, depth) &&
           strcmp(below_host(a, depth), below_host(b, depth)) == 0)
        depth++;
    return depth;
}

/* The first device of a peer group, which may span switches, on that host. */
static int leader(const struct map *map, int device)
{
    for (int first = 0; first < device; first++)
        if (map->places[first].host == map->places[device].host &&
            are_peers(map, first, device))
            return first;
    return device;
}

static int compare_paths(const struct map *map, int a, int b)
{
    const json_t *one = map->places[a].path, *other = map->places[b].path;
    const size_t depth = shared_depth(one, other);

    return strcmp(below_host(one, depth), below_host(other, depth)) ?: a - b;
}

/* `positions` holds the leaders meanwhile. */
static int compare_devices(const void *left, const void *right, void *data)
{
    const struct map *map = data;
    const int a = *(const int *)left, b = *(const int *)right;
    const int hosts =
        map->turns[map->places[a].host] - map->turns[map->places[b].host];

    return hosts ?: compare_paths(map, map->positions[a], map->positions[b])
                        ?: compare_paths(map, a, b);
}

static int position_of(const struct map *map, int rank)
{
    const struct hotgres_member *member = &map->ranks[rank];

    return member->n_devices ? map->positions[member->devices[0]] : -1;
}

static int compare_ranks(const void *left, const void *right, void *data)
{
    const struct map *map = data;
    const int a = *(const int *)left, b = *(const int *)right;
    const int hosts = map->turns[host_of(map, a)] - map->turns[host_of(map, b)];

    return hosts ?: position_of(map, a) - position_of(map, b) ?: a - b;
}

static void make_rings(struct map *map)
{
    const int devices = map->public.n_devices, ranks = map->public.n_ranks;

    for (int i = 0; i < devices; i++) {
        map->device_ring[i] = i;
        map->positions[i] = leader(map, i);
    }
    qsort_r(map->device_ring, devices, sizeof(int), compare_devices, map);
    for (int i = 0; i < devices; i++)
        map->positions[map->device_ring[i]] = i;
    for (int i = 0; i < ranks; i++)
        map->rank_ring[i] = i;
    qsort_r(map->rank_ring, ranks, sizeof(int), compare_ranks, map);
}

/* One more than the ranks list together, so that no array is empty. */
static size_t room_for(const json_t *all, const char *key)
{
    size_t count = 1;

    for (size_t i = 0; i < json_array_size(all); i++)
        count += json_array_size(json_object_get(json_array_get(all, i), key));
    return count;
}

static bool fill(struct map *map, json_t *all)
{
    const size_t ranks = json_array_size(all);
    const size_t devices = room_for(all, "devices");

    map->all = json_incref(all);
    if (!(map->host_numbers = json_object()) ||
        !(map->device_numbers = json_object()) ||
        !(map->ranks = calloc(ranks, sizeof(*map->ranks))) ||
        !(map->rank_ring = calloc(ranks, sizeof(int))) ||
        !(map->turns = calloc(ranks, sizeof(int))) ||
        !(map->devices = calloc(devices, sizeof(*map->devices))) ||
        !(map->places = calloc(devices, sizeof(*map->places))) ||
        !(map->device_ring = calloc(devices, sizeof(int))) ||
        !(map->positions = calloc(devices, sizeof(int))) ||
        !(map->next_list = map->lists = calloc(devices, sizeof(int))) ||
        !(map->next_circuit = map->circuits =
              calloc(room_for(all, "circuits"), sizeof(*map->circuits))))
        return false;
    for (size_t rank = 0; rank < ranks; rank++)
        if (!add_rank(map, rank, json_array_get(all, rank)))
            return false;
    map->public = (struct hotgres_map){
        .n_ranks = ranks,
        .ranks = map->ranks,
        .rank_ring = map->rank_ring,
        .n_devices = json_object_size(map->device_numbers),
        .devices = map->devices,
        .device_ring = map->device_ring,
    };
    return order_hosts(map);
}

struct map *map_new(json_t *all, struct err *err)
{
    struct map *map = calloc(1, sizeof(*map));

    if (!map || !fill(map, all)) {
        map_free(map);
        err_set(err, "out of memory");
        return nullptr;
    }
    make_rings(map);
    return map;
}

void map_free(struct map *map)
{
    if (!map)
        return;
    json_decref(map->all);
    json_decref(map->host_numbers);
    json_decref(map->device_numbers);
    free(map->ranks);
    free(map->rank_ring);
    free(map->turns);
    free(map->devices);
    free(map->places);
    free(map->device_ring);
    free(map->positions);
    free(map->lists);
    free(map->circuits);
    free(map);
}

const struct hotgres_map *map_public(const struct map *map)
{
    return &map->public;
}

int map_distance(const struct map *map, int a, int b, struct err *err)
{
    const int count = map->public.n_devices;

    if (a < 0 || a >= count || b < 0 || b >= count) {
        err_set(err, "the map has %d devices, and not both %d and %d", count, a,
                b);
        return -1;
    }
    if (a == b || are_peers(map, a, b))
        return a != b;
    const struct place *one = &map->places[a], *other = &map->places[b];
    const int to_hosts =
        json_array_size(one->path) + json_array_size(other->path) + 2;
    /* The network between two hosts counts as one switch. */
    if (one->host != other->host)
        return to_hosts + 2;
    return to_hosts - 2 * shared_depth(one->path, other->path);
}
