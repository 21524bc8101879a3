/* SPDX-License-Identifier: GPL-2.0-or-later */
/* --gpu-peer. A job waits until the placement library finds a fit, and is
 * refused if the pool's peer groups or enclosures rule one out for good. Here
 * a device may be taken from another host though a free one is there. */
#include "broker/offer.h"
#include "broker/site.h"

/* In the units of arrange.h. */
enum {
    PRICE_FREE = 100,
    PRICE_ELSEWHERE = 200,
    TOLL_STRUCK = 1000,
    TOLL_GUARDED = 2000,
    TOLL_WANTED = 3000, /* by a job behind */
    TOLL_LEVEL = 10000, /* for each later end, or lower rank */
    LEVELS_MAX = 100000,
};

static const struct mode {
    const char *name;
    enum arrange_mode mode;
    const char *lack;
} modes[] = {
    {"required", ARRANGE_REQUIRED, "no peer group has enough devices"},
    {"node", ARRANGE_NODE, "too few peer groups have enough devices"},
    {"spread", ARRANGE_SPREAD, "too few enclosures have a device"},
};

static bool parse(struct core *, const char *text, const struct wishes *,
                  void **value, struct err *err)
{
    for (size_t i = 0; i < G_N_ELEMENTS(modes); i++)
        if (g_ascii_strcasecmp(text, modes[i].name) == 0) {
            *value = (void *)&modes[i];
            return true;
        }
    return err_set(err, "give required, node or spread");
}

/* How the devices that a job could ever have are divided. */
struct census {
    int apart;         /* enclosures, and devices in none */
    int largest, ring; /* devices of the largest group, and ring */
    int nodes;         /* that could each have a group */
    const char *name;  /* of the largest */
};

static struct census take_census(struct core *core, struct wishes *wishes,
                                 const struct wish_size *size)
{
    const struct layout *layout = core->layout;
    const GArray *matches = wishes_matches(core, wishes);
    const int each = MAX(size->node_devices, 1);
    int *groups = g_new0(int, layout->group_count + 1);
    int *boxes = g_new0(int, layout->box_count + 1);
    struct census census = {};

    for (guint i = 0; i < matches->len; i++) {
        const struct device *device =
            g_array_index(matches, struct candidate, i).device;
        const struct spot spot = device->spot;

        if (!wishes_pass_guards(wishes, device) ||
            (size->type >= 0 && size->type != device->stock->type))
            continue;
        const int count = spot.group < 0 ? 1 : ++groups[spot.group];
        census.apart += spot.box < 0 || boxes[spot.box]++ == 0;
        census.nodes += count % each == 0;
        if (spot.group >= 0 &&
            layout->groups[spot.group].kind == CONF_PEER_RING)
            census.ring = MAX(census.ring, count);
        if (count > census.largest)
            census.name = site_group(core, device);
        census.largest = MAX(census.largest, count);
    }
    g_free(groups);
    g_free(boxes);
    return census;
}

static bool check_group(const struct census *census, int need, struct err *err)
{
    if (need <= census->largest)
        return true;
    if (census->largest <= 1)
        return err_set(err,
                       "the job needs %d devices in one peer group, and no two "
                       "that it can have are peers",
                       need);
    return err_set(err,
                   "the job needs %d devices in one peer group, and the "
                   "largest, %s, has %d that it can have",
                   need, census->name, census->largest);
}

static bool check(struct core *core, const struct wishes *wishes,
                  const struct wish_size *size, struct err *err)
{
    const struct mode *mode = wishes->values[WISH_PEER];
    const struct census census =
        take_census(core, (struct wishes *)wishes, size);

    /* With no device known, nothing can be said against it yet. */
    if (census.apart == 0)
        return true;
    if (mode->mode == ARRANGE_SPREAD)
        return size->devices <= census.apart ||
               err_set(err,
                       "the job needs %d uplinks, and the devices that it can "
                       "have are behind %d",
                       size->devices, census.apart);
    if (mode->mode == ARRANGE_REQUIRED && size->nodes > 1)
        return size->devices <= census.ring ||
               err_set(err,
                       "only a ring joins the devices of several nodes, and "
                       "none has the %d that the job needs; with "
                       "--gpu-peer=node each node has a peer group",
                       size->devices);
    if (mode->mode == ARRANGE_REQUIRED)
        return check_group(&census, size->devices, err);
    return check_group(&census, size->node_devices, err) &&
           (size->nodes * size->node_devices != size->devices ||
            size->nodes <= census.nodes ||
            err_set(err,
                    "the job needs a peer group of %d for each of %d nodes, "
                    "and there is room for %d",
                    size->node_devices, size->nodes, census.nodes));
}

static int node_index(const struct core *core, const struct host *host)
{
    return host ? (int)(host->node - core->nodes) : -1;
}

static int stock_index(const struct stock *stock)
{
    return stock->domain->index * CONF_TYPES_MAX + stock->type;
}

static bool is_anothers(const struct offer *offer, const struct choice *choice)
{
    return offer && offer_choice(offer).picks != choice->picks;
}

static struct arrange_device describe(const struct core *core,
                                      const struct choice *choice,
                                      const struct device *device, int level)
{
    const struct host *only = device_only_host(device);
    const struct host *home = only ? only : device_target(device);
    const bool wanted = is_anothers(device->offer, choice) ||
                        is_anothers(device->coveter, choice);

    return (struct arrange_device){
        .spot = device->spot,
        .stock = stock_index(device->stock),
        .home = node_index(core, home),
        .price = device->host ? PRICE_ELSEWHERE : PRICE_FREE,
        .toll = MIN(level, LEVELS_MAX) * TOLL_LEVEL + wanted * TOLL_WANTED +
                wish_guards(device) * TOLL_GUARDED +
                (device->strikes > 0) * TOLL_STRUCK,
        .part = -1,
        .pinned = only != nullptr,
    };
}

static GArray *list_devices(const struct core *core,
                            const struct choice *choice)
{
    GArray *devices = g_array_sized_new(
        FALSE, FALSE, sizeof(struct arrange_device), choice->candidate_count);
    int level = 0;

    for (size_t i = 0; i < choice->candidate_count; i++) {
        const struct candidate *next = &choice->candidates[i];

        level += i > 0 &&
                 (next->ends != next[-1].ends || next->rank != next[-1].rank);
        const struct arrange_device device =
            describe(core, choice, next->device, level);
        g_array_append_val(devices, device);
    }
    return devices;
}

static bool is_part(const struct core *core, const struct arrange_part *part,
                    const struct pick *pick)
{
    return part->node == node_index(core, pick->host) &&
           part->stock == stock_index(pick->stock);
}

/* A part for each stock of each node. The picks of a node are adjacent. */
static GArray *list_parts(const struct core *core, const struct choice *choice)
{
    GArray *parts = g_array_new(FALSE, FALSE, sizeof(struct arrange_part));
    guint first = 0;

    for (size_t i = 0; i < choice->pick_count; i++) {
        const struct pick *pick = &choice->picks[i];
        const struct arrange_part fresh = {node_index(core, pick->host),
                                           stock_index(pick->stock), 0};

        if (i > 0 && pick->host->node != pick[-1].host->node)
            first = parts->len;
        guint at = first;
        while (at < parts->len &&
               !is_part(core, &g_array_index(parts, struct arrange_part, at),
                        pick))
            at++;
        if (at == parts->len)
            g_array_append_val(parts, fresh);
        g_array_index(parts, struct arrange_part, at).count++;
    }
    return parts;
}

static void fill_picks(const struct core *core, struct choice *choice,
                       const struct arrangement *job)
{
    for (int i = 0; i < job->device_count; i++) {
        struct pick *pick = choice->picks;

        if (job->devices[i].part < 0)
            continue;
        while (pick->device ||
               !is_part(core, &job->parts[job->devices[i].part], pick))
            pick++;
        pick->device = choice->candidates[i].device;
    }
}

static bool choose(struct core *core, void *value, struct choice *choice,
                   struct err *err)
{
    const struct mode *mode = value;
    g_autoptr(GArray) parts = list_parts(core, choice);
    g_autoptr(GArray) devices = list_devices(core, choice);
    struct arrangement job = {
        .mode = mode->mode,
        .parts = (struct arrange_part *)parts->data,
        .part_count = (int)parts->len,
        .devices = (struct arrange_device *)devices->data,
        .device_count = (int)devices->len,
    };

    core->market.work += (long)parts->len * devices->len / 16;
    if (!arrange(core->layout, &job))
        return err_set(err, "%s", mode->lack);
    fill_picks(core, choice, &job);
    return true;
}

bool wish_peer_binds(const struct run *run)
{
    const struct wishes *wishes = run->offer ? run->offer->wishes : nullptr;
    const struct mode *mode = wishes ? wishes->values[WISH_PEER] : nullptr;

    return mode && mode->mode != ARRANGE_SPREAD;
}

const struct wish_kind wish_peer = {
    .parse = parse,
    .check = check,
    .choose = choose,
};
