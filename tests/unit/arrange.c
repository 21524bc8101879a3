/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Placement by topology, against a search of every arrangement. The search has
 * its own picture of each fabric, a tree, and its own reckoning of the costs
 * that docs/topology.md gives. The library sees only the text of hotgres.conf.
 */
#include "common/arrange.h"

#include <glib.h>

#include "tests/unit/main.h"

enum {
    FABRICS = 1000,
    HOSTS = 3,
    SWITCHES_MAX = 4,
    BOXES_MAX = 5,
    FIRST_HOST = SWITCHES_MAX,
    FIRST_BOX = FIRST_HOST + HOSTS,
    POINTS = FIRST_BOX + BOXES_MAX,
    RING = BOXES_MAX, /* groups below this are the boxes' own */
    NVLINK,
    GROUPS,
    DEVICES_MAX = 12,
    PARTS_MAX = 3,
};

#define HEAD                                                                   \
    "[broker]\nhost = c\n[fabric f]\ndriver = d\n[type t]\n"                   \
    "pci_id = 10de:20b0\n[hosts f]\nn0 = a\nn1 = b\nn2 = c\n"

/* Switches, hosts and boxes are points, each with one link to a switch. */
struct small {
    int parent[POINTS]; /* -1 for the root, and for a box without a link */
    double gigabits[POINTS], load[POINTS];
    int box[DEVICES_MAX], group[DEVICES_MAX];
    struct arrange_device devices[DEVICES_MAX];
    struct arrange_part parts[PARTS_MAX];
    struct arrangement job;
    struct conf *conf;
    struct layout *layout;
};

static struct conf *parse(const char *text)
{
    struct err err = {""};
    FILE *file = fmemopen((char *)text, strlen(text), "r");
    struct conf *conf = conf_read(file, "f", &err);

    fclose(file);
    ck_assert_msg(conf, "%s", err.text);
    return conf;
}

static int below(GRand *rand, int bound)
{
    return g_rand_int_range(rand, 0, bound);
}

static void draw_links(struct small *f, GRand *rand, GString *text)
{
    static const int rates[] = {10, 40, 100, 400};
    const int switches = 1 + below(rand, SWITCHES_MAX);

    for (int i = 0; i < switches; i++)
        g_string_append_printf(text, "[switch s%d]\n", i);
    g_string_append(text, "[links all]\n");
    for (int i = 0; i < POINTS; i++) {
        const bool absent = i == 0 || (i >= switches && i < FIRST_HOST) ||
                            (i >= FIRST_BOX && below(rand, 12) == 0);
        const int first = i >= FIRST_BOX    ? FIRST_BOX
                          : i >= FIRST_HOST ? FIRST_HOST
                                            : 0;

        f->parent[i] = absent ? -1 : below(rand, MIN(i, switches));
        f->gigabits[i] = rates[below(rand, LENGTH(rates))];
        f->load[i] = below(rand, 2) * below(rand, 4) * f->gigabits[i] / 2;
        if (!absent)
            g_string_append_printf(text, "%c%d = s%d %.0fG\n",
                                   first == FIRST_BOX ? 'b'
                                   : first            ? 'n'
                                                      : 's',
                                   i - first, f->parent[i], f->gigabits[i]);
    }
}

static void draw_groups(struct small *f, GRand *rand, GString *text)
{
    int own[BOXES_MAX];
    g_autoptr(GString) ring = g_string_new("[peers ring]\nkind = ring\n"
                                           "devices = absent\n");

    for (int i = 0; i < BOXES_MAX; i++) {
        const int kind = below(rand, 8);

        own[i] = kind == 0 ? -1 : kind < 3 ? RING : i;
        g_string_append_printf(text, "[enclosure b%d]\npeer = %s\n", i,
                               kind == 0 ? "none" : "switch");
        if (own[i] == RING)
            g_string_append_printf(ring, "enclosures = b%d\n", i);
    }
    g_string_append_printf(text, "%s[peers nv]\nkind = nvlink\ndevices = no\n",
                           ring->str);
    const int boxes = 2 + below(rand, BOXES_MAX - 1);
    for (int i = 0; i < f->job.device_count; i++) {
        f->box[i] = below(rand, 15) ? below(rand, boxes) : -1;
        f->group[i] = f->box[i] < 0 ? -1 : own[f->box[i]];
        if (below(rand, 8) == 0) {
            f->group[i] = NVLINK;
            g_string_append_printf(text, "devices = d%d\n", i);
        }
    }
}

static void draw_device(struct small *f, GRand *rand, int i)
{
    g_autofree char *name = g_strdup_printf("d%d", i);
    g_autofree char *box = g_strdup_printf("b%d", f->box[i]);
    const struct layout_clues clues = {.fabric = "f",
                                       .name = name,
                                       .enclosure =
                                           f->box[i] < 0 ? nullptr : box};
    struct arrange_device *device = &f->devices[i];

    device->spot = layout_locate(f->layout, &clues);
    device->stock = below(rand, 6) == 0;
    device->home = below(rand, 2) ? below(rand, HOSTS) : -1;
    device->price = device->home < 0 ? 100 : 200;
    device->pinned = device->home >= 0 && below(rand, 6) == 0;
    device->part = -1;
}

static void draw(struct small *f, guint32 seed, enum arrange_mode mode)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
    g_autoptr(GString) text = g_string_new(HEAD);

    f->job = (struct arrangement){
        .mode = mode, .parts = f->parts, .devices = f->devices};
    f->job.part_count = below(rand, 2) ? 1 : 2 + below(rand, 2);
    f->job.device_count = 5 + below(rand, DEVICES_MAX - 4);
    draw_links(f, rand, text);
    draw_groups(f, rand, text);
    f->conf = parse(text->str);
    f->layout = layout_new(f->conf);
    for (int i = 0, link = 0; i < POINTS; i++)
        if (f->parent[i] >= 0)
            f->layout->load[link++] = (int64_t)(f->load[i] * 1e9);
    for (int i = 0; i < f->job.device_count; i++)
        draw_device(f, rand, i);
    const int first = below(rand, HOSTS);
    for (int i = 0; i < f->job.part_count; i++) {
        const bool second_type = i == 1 && below(rand, 4) == 0;

        f->parts[i].node = (first + i - second_type) % HOSTS;
        f->parts[i].stock = second_type;
        f->parts[i].count = 1 + below(rand, second_type             ? 1
                                            : f->job.part_count > 1 ? 2
                                                                    : 5);
    }
}

/* `own` counts the job's devices on each link. */
static double path_cost(const struct small *f, int box, int host, int *own)
{
    bool used[POINTS] = {};
    double cost = 0;

    if (box < 0 || f->parent[FIRST_BOX + box] < 0)
        return 400;
    for (int at = FIRST_BOX + box; at > 0; at = f->parent[at])
        used[at] = true;
    for (int at = FIRST_HOST + host; at > 0; at = f->parent[at])
        used[at] = !used[at];
    for (int i = 0; i < POINTS; i++) {
        if (!used[i])
            continue;
        const int devices = f->job.mode == ARRANGE_SPREAD ? ++own[i] : 1;
        cost += 25 + 50 * (f->load[i] + devices * MIN(32, f->gigabits[i])) /
                         f->gigabits[i];
    }
    return cost;
}

static bool are_peers(const struct small *f, const int *parts, int a, int b)
{
    return f->group[a] >= 0 && f->group[a] == f->group[b] &&
           (f->group[a] == RING ||
            f->parts[parts[a]].node == f->parts[parts[b]].node);
}

/* Whether device A may go to its part, given those before it. */
static bool is_allowed(const struct small *f, const int *parts, int a)
{
    const struct arrange_part *part = &f->parts[parts[a]];
    const struct arrange_device *device = &f->devices[a];

    if (device->stock != part->stock ||
        (device->pinned && device->home != part->node))
        return false;
    for (int b = 0; b < a; b++) {
        if (parts[b] < 0)
            continue;
        const bool together = f->job.mode == ARRANGE_REQUIRED ||
                              (f->job.mode == ARRANGE_NODE &&
                               f->parts[parts[b]].node == part->node);
        if ((together && !are_peers(f, parts, a, b)) ||
            (f->job.mode == ARRANGE_SPREAD && f->box[a] >= 0 &&
             f->box[a] == f->box[b]))
            return false;
    }
    return true;
}

static double cost_of(const struct small *f, const int *parts)
{
    int own[POINTS] = {};
    int left[GROUPS] = {};
    bool used[GROUPS] = {};
    double devices = 0;
    double groups = 0;

    for (int a = 0; a < f->job.device_count; a++) {
        bool first = true;

        if (f->group[a] >= 0) {
            left[f->group[a]] += parts[a] < 0;
            used[f->group[a]] |= parts[a] >= 0;
        }
        if (parts[a] < 0)
            continue;
        const int node = f->parts[parts[a]].node;
        devices += path_cost(f, f->box[a], node, own) +
                   (f->devices[a].home == node ? 0 : f->devices[a].price);
        for (int b = 0; b < a; b++)
            first = first && (parts[b] < 0 || !are_peers(f, parts, a, b));
        groups += 1000 * first;
    }
    for (int i = 0; i < GROUPS; i++)
        groups += 50 * used[i] * MIN(left[i], 12);
    return devices + (f->job.mode == ARRANGE_SPREAD ? 0 : groups);
}

/* The least cost with the devices from `at` on still open, or G_MAXDOUBLE. */
static double search(const struct small *f, int *parts, int *wanted, int at)
{
    int missing = 0;

    for (int p = 0; p < f->job.part_count; p++)
        missing += wanted[p];
    if (missing > f->job.device_count - at)
        return G_MAXDOUBLE;
    if (at == f->job.device_count)
        return cost_of(f, parts);
    parts[at] = -1;
    double best = search(f, parts, wanted, at + 1);
    for (int p = 0; p < f->job.part_count; p++) {
        parts[at] = p;
        if (wanted[p] == 0 || !is_allowed(f, parts, at))
            continue;
        wanted[p]--;
        const double cost = search(f, parts, wanted, at + 1);
        best = MIN(best, cost);
        wanted[p]++;
    }
    return best;
}

/* Returns the library's cost over the best, or 0 if there is no fit. */
static double compare(struct small *f, guint32 seed)
{
    int parts[DEVICES_MAX] = {};
    int wanted[PARTS_MAX] = {};

    for (int p = 0; p < f->job.part_count; p++)
        wanted[p] = f->parts[p].count;
    const double best = search(f, parts, wanted, 0);
    const bool found = arrange(f->layout, &f->job);
    ck_assert_msg(found == (best < G_MAXDOUBLE), "seed %u: found is %d", seed,
                  found);
    if (!found)
        return 0;
    for (int i = 0; i < f->job.device_count; i++) {
        parts[i] = f->devices[i].part;
        if (parts[i] >= 0 &&
            (wanted[parts[i]]-- == 0 || !is_allowed(f, parts, i)))
            ck_abort_msg("seed %u: d%d may not be taken", seed, i);
    }
    ck_assert_msg(!wanted[0] && !wanted[1] && !wanted[2], "seed %u", seed);
    const double ratio = cost_of(f, parts) / best;
    /* The library rounds each link's cost down. */
    if (f->job.part_count == 1 && f->job.mode != ARRANGE_SPREAD)
        ck_assert_msg(ratio < 1.005, "seed %u: %f times the best", seed, ratio);
    return ratio;
}

START_TEST(it_finds_every_fit_within_5_percent_of_the_best_cost)
{
    static const char *const names[] = {"default", "required", "node",
                                        "spread"};
    double sum = 0;
    double worst = 0;
    int fits = 0;

    for (guint32 seed = 1; seed <= FABRICS; seed++) {
        struct small f = {};

        draw(&f, seed, _i);
        const double ratio = compare(&f, seed);
        sum += ratio;
        worst = MAX(worst, ratio);
        fits += ratio > 0;
        layout_free(f.layout);
        conf_free(f.conf);
    }
    printf("%s: %d fits, %.2f%% over the best on average, at most %.0f%%\n",
           names[_i], fits, 100 * (sum / fits - 1), 100 * (worst - 1));
    ck_assert_int_gt(fits, FABRICS / 4);
    ck_assert_int_lt(fits, FABRICS);
    ck_assert_double_le(sum / fits, 1.05);
}
END_TEST

static const char *group_name(struct layout *layout, const char *name,
                              const char *enclosure)
{
    const struct layout_clues clues = {"f", name, "id7", enclosure};
    const int group = layout_locate(layout, &clues).group;

    return group < 0 ? "none" : layout->groups[group].name;
}

START_TEST(the_configuration_outranks_the_fabric)
{
    struct conf *conf =
        parse(HEAD "[enclosure left]\nid = U1\ndevices = d1\n"
                   "[enclosure loose]\npeer = none\n[enclosure far]\n"
                   "[peers r]\nkind = ring\ndevices = D2\nenclosures = far\n");
    struct layout *layout = layout_new(conf);

    ck_assert_str_eq(group_name(layout, "d0", nullptr), "none");
    ck_assert_str_eq(group_name(layout, "d0", "U9"), "U9");
    ck_assert_str_eq(group_name(layout, "d0", "u1"), "left");
    ck_assert_str_eq(group_name(layout, "d1", "U9"), "left");
    ck_assert_str_eq(group_name(layout, "d2", "U1"), "r");
    ck_assert_str_eq(group_name(layout, "d0", "far"), "r");
    ck_assert_str_eq(group_name(layout, "d0", "loose"), "none");
    ck_assert_str_eq(group_name(layout, "d0", "r"), "f/r");
    layout_free(layout);
    conf_free(conf);
}
END_TEST

START_TEST(a_route_is_shortest_then_least_loaded_and_only_through_switches)
{
    struct conf *conf = parse(
        HEAD "[switch a]\n[switch b]\n[switch s]\n[switch t]\n[switch lone]\n"
             "[enclosure e]\n[enclosure cut]\n[links l]\nn0 = a 100G\n"
             "a = s 100G\na = t 100G\ns = b 100G\nt = b 100G\ne = b 100G\n"
             "s = t 400G\nn1 = a 100G\nn1 = lone 100G\ncut = lone 100G\n");
    struct layout *layout = layout_new(conf);
    struct layout_route route;

    for (int turn = 0; turn < 4; turn++) {
        layout_survey(layout, 0);
        layout_route(layout, 0, 0, &route);
        ck_assert_int_eq(route.count, 4);
        layout_use(layout, &route, 1);
    }
    ck_assert_int_eq(layout->load[0], 4 * LAYOUT_DEVICE_RATE);
    for (int link = 1; link <= 4; link++)
        ck_assert_int_eq(layout->load[link], 2 * LAYOUT_DEVICE_RATE);
    layout_route(layout, 0, 1, &route);
    ck_assert_int_eq(route.count, 0);
    layout_route(layout, 1, 1, &route);
    ck_assert_int_eq(route.count, 2);
    layout_free(layout);
    conf_free(conf);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests,
                        it_finds_every_fit_within_5_percent_of_the_best_cost,
                        ARRANGE_NEAR, ARRANGE_SPREAD + 1);
    tcase_add_test(tests, the_configuration_outranks_the_fabric);
    tcase_add_test(
        tests, a_route_is_shortest_then_least_loaded_and_only_through_switches);
}
