/* SPDX-License-Identifier: GPL-2.0-or-later */
/* libhotgres's map, from what ranks might publish. */
#include <stdlib.h>
#include <unistd.h>

#include "contrib/libhotgres/map.h"
#include "contrib/libhotgres/ring.h"
#include "tests/unit/main.h"

static json_t *rank_on(json_t *all, const char *host)
{
    json_t *own =
        json_pack("{ss s[] s[]}", "node", host, "devices", "circuits");

    json_array_append_new(all, own);
    return own;
}

static void give(json_t *own, const char *name, const char *group,
                 const char *kind, const char *box, const char *leaf)
{
    json_array_append_new(json_object_get(own, "devices"),
                          json_pack("{ss ss ss ss? ss? s[s*s*]}", "name", name,
                                    "class", "gpu", "type", "a100",
                                    "peer_group", group, "peer_kind", kind,
                                    "path", box, leaf));
}

static void wire(json_t *own, const char *peer)
{
    json_array_append_new(json_object_get(own, "circuits"),
                          json_pack("{ss ss ss si si sI}", "port", "vc0",
                                    "peer_node", peer, "peer_address", "here",
                                    "index", 1, "peer_index", 2, "rate",
                                    (json_int_t)100000000000));
}

static struct map *make(json_t *all)
{
    struct err err;
    struct map *map = map_new(all, &err);

    ck_assert_ptr_nonnull(map);
    json_decref(all);
    return map;
}

static void assert_order(const int *order, const char *digits)
{
    for (int i = 0; digits[i]; i++)
        ck_assert_int_eq(order[i], digits[i] - '0');
}

START_TEST(distances_count_links)
{
    json_t *all = json_array(), *one = rank_on(all, "n1");
    json_t *other = rank_on(all, "n2");
    const int expected[] = {0, 1, 2, 4, 6, 4, 8};
    struct err err;

    give(one, "a", "pair", "nvlink", "box1", "leaf1");
    give(one, "b", "pair", "nvlink", "box1", "leaf1");
    give(one, "c", nullptr, nullptr, "box1", "leaf1");
    give(one, "d", "peach", "ring", "box2", "leaf1");
    give(one, "e", nullptr, nullptr, "box3", "leaf2");
    give(one, "f", nullptr, nullptr, nullptr, nullptr);
    give(other, "g", "pair", "nvlink", "box1", "leaf1");
    give(other, "h", "peach", "ring", "box4", "leaf1");
    give(other, "i", "acs", "switch", "box5", nullptr);
    give(other, "j", "acs", "switch", "box5", nullptr);
    json_object_set_new(other, "peers",
                        json_pack("[{ss sb}]", "group", "acs", "direct", 0));
    struct map *map = make(all);
    for (int i = 0; i < LENGTH(expected); i++) {
        ck_assert_int_eq(map_distance(map, 0, i, &err), expected[i]);
        ck_assert_int_eq(map_distance(map, i, 0, &err), expected[i]);
    }
    ck_assert_int_eq(map_distance(map, 3, 7, &err), 1);
    ck_assert_int_eq(map_distance(map, 8, 9, &err), 2);
    ck_assert_int_eq(map_distance(map, 0, 10, &err), -1);
    map_free(map);
}
END_TEST

START_TEST(rings_keep_hosts_switches_and_groups_together)
{
    json_t *all = json_array();

    give(rank_on(all, "n1"), "a", "pair", "nvlink", "box1", "leaf1");
    give(rank_on(all, "n2"), "b", nullptr, nullptr, nullptr, nullptr);
    give(rank_on(all, "n1"), "c", nullptr, nullptr, "box2", "leaf2");
    give(rank_on(all, "n1"), "d", nullptr, nullptr, "box3", "leaf1");
    give(rank_on(all, "n1"), "e", "pair", "nvlink", "box4", "leaf1");
    give(rank_on(all, "n2"), "b", nullptr, nullptr, nullptr, nullptr);
    struct map *map = make(all);
    ck_assert_int_eq(map_public(map)->n_devices, 5);
    assert_order(map_public(map)->device_ring, "04321");
    assert_order(map_public(map)->rank_ring, "043215");
    map_free(map);
}
END_TEST

START_TEST(rings_follow_circuits_and_direct_links)
{
    json_t *all = json_array(), *a = rank_on(all, "a"), *b = rank_on(all, "b");
    json_t *c = rank_on(all, "c"), *d = rank_on(all, "d");

    wire(a, "c");
    wire(a, "outside this step");
    wire(c, "b");
    wire(d, "a");
    give(b, "one", "peach", "ring", nullptr, nullptr);
    give(d, "other", "peach", "ring", nullptr, nullptr);
    struct map *map = make(all);
    assert_order(map_public(map)->rank_ring, "0213");
    const struct hotgres_circuit *circuit = map_public(map)->ranks[2].circuits;
    ck_assert_str_eq(circuit->peer_host, "b");
    ck_assert_uint_eq(circuit->rate, 100000000000);
    map_free(map);
}
END_TEST

/* A height of 1 makes a ring. */
START_TEST(a_shuffled_torus_gets_a_ring_without_gaps)
{
    unsigned short seed[3] = {_i};
    const int width = 4 + _i % 13, height = 1 + _i % 8, count = width * height;
    bool *joined = calloc(count, count), seen[128] = {};
    int names[128] = {}, order[128];

    for (int i = 0; i < count; i++) {
        const int other = nrand48(seed) % (i + 1);

        names[i] = names[other];
        names[other] = i;
    }
    for (int i = 0; i < count; i++) {
        const int a = names[i], below = names[(i + width) % count];
        const int right = names[i / width * width + (i + 1) % width];

        joined[a * count + right] = joined[right * count + a] = true;
        joined[a * count + below] = joined[below * count + a] = true;
    }
    ring_find(joined, count, order);
    for (int i = 0; i < count; i++) {
        ck_assert(!seen[order[i]]);
        ck_assert(joined[order[i] * count + order[(i + 1) % count]]);
        seen[order[i]] = true;
    }
    free(joined);
}
END_TEST

START_TEST(hosts_without_links_stay_in_order)
{
    const bool joined[6 * 6] = {};
    int order[6];

    ring_find(joined, 6, order);
    assert_order(order, "012345");
}
END_TEST

static json_t *read_own(const char *text, struct err *err)
{
    char path[] = "/tmp/hotgres-map.XXXXXX";
    const int fd = mkstemp(path);

    for (; *text; text++)
        dprintf(fd, "%c", *text == '\'' ? '"' : *text);
    close(fd);
    setenv("HOTGRES_MAP", path, 1);
    json_t *own = map_own(err);
    unlink(path);
    return own;
}

START_TEST(a_rank_publishes_only_its_own_gpus)
{
    const char *file =
        "{'node': 'n1', 'devices': ["
        "{'name': 'gpu0', 'class': 'gpu', 'type': 't', 'uuid': 'GPU-1'},"
        "{'name': 'gpu1', 'class': 'gpu', 'type': 't', 'uuid': 'GPU-11'},"
        "{'name': 'gpu2', 'class': 'gpu', 'type': 't', 'uuid': null},"
        "{'name': 'nic0', 'class': 'nic', 'type': 't', 'uuid': null}]}";
    json_t *all = json_array();
    struct err err;

    setenv("HOTGRES_GPUS", "GPU-11,gpu2", 1);
    json_array_append_new(all, read_own(file, &err));
    struct map *map = make(all);
    ck_assert_int_eq(map_public(map)->n_devices, 3);
    ck_assert_str_eq(map_public(map)->devices[0].name, "gpu1");
    ck_assert_ptr_null(map_public(map)->devices[1].uuid);
    ck_assert_str_eq(map_public(map)->devices[2].device_class, "nic");
    map_free(map);
}
END_TEST

static const char *const damaged[] = {
    "",
    "[]",
    "{'devices':[]}",
    "{'node':'n1','devices':[{'name':1}]}",
    "{'node':'n1','devices':[],'circuits':[{}]}",
};

START_TEST(a_damaged_file_is_refused)
{
    struct err err;

    ck_assert_ptr_null(read_own(damaged[_i], &err));
    ck_assert_ptr_nonnull(strstr(err.text, "cannot read HOTGRES_MAP: "));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, distances_count_links);
    tcase_add_test(tests, rings_keep_hosts_switches_and_groups_together);
    tcase_add_test(tests, rings_follow_circuits_and_direct_links);
    tcase_add_loop_test(tests, a_shuffled_torus_gets_a_ring_without_gaps, 0,
                        40);
    tcase_add_test(tests, hosts_without_links_stay_in_order);
    tcase_add_test(tests, a_rank_publishes_only_its_own_gpus);
    tcase_add_loop_test(tests, a_damaged_file_is_refused, 0, LENGTH(damaged));
}
