/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The candidates are chained into bunches: by peer group, or to spread them, by
 * enclosure. A bunch goes by its first device. */
#include "common/arrange.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/paths.h"

constexpr int64_t NEVER = INT64_MAX / 4;

enum {
    STEPS_MAX = 1 << 22, /* devices weighed again after a dead end */
};

#define FOR_BUNCHES(job, i)                                                    \
    for (int i = 0; i < (job)->device_count; i = (job)->devices[i].next_bunch)
#define FOR_MEMBERS(job, i, bunch)                                             \
    for (int i = bunch; i >= 0; i = (job)->devices[i].next)

/* What a bunch can give one part: its devices, the cheapest first, and what the
 * first N of them cost together. */
struct bid {
    int count;
    int devices[SLOT_MAX];
    int64_t costs[SLOT_MAX + 1];
};

static int key_of(const struct arrangement *job, int device)
{
    const struct spot spot = job->devices[device].spot;

    return job->mode == ARRANGE_SPREAD ? spot.box : spot.group;
}

/* A `last` from an earlier call names no earlier device with that key. */
static void chain(struct layout *layout, struct arrangement *job)
{
    for (int i = 0, bunch = 0; i < job->device_count; i++) {
        const int key = key_of(job, i);
        int alone = i;
        int *last = key < 0                       ? &alone
                    : job->mode == ARRANGE_SPREAD ? &layout->boxes[key].last
                                                  : &layout->groups[key].last;

        job->devices[i].next = -1;
        if (*last < i && key_of(job, *last) == key) {
            job->devices[*last].next = i;
        } else {
            job->devices[bunch].next_bunch = i;
            job->devices[bunch = i].next_bunch = job->device_count;
        }
        *last = i;
    }
}

static bool serves(const struct arrange_device *device,
                   const struct arrange_part *part)
{
    return device->stock == part->stock &&
           (!device->pinned || device->home == part->node);
}

static int price_for(const struct arrangement *job,
                     const struct arrange_device *device,
                     const struct arrange_part *part)
{
    if (device->home == part->node)
        return device->toll;
    /* The node that would have had it for nothing must then pay for another. */
    return device->toll +
           device->price * (1 + (job->foresight && device->sought));
}

static bool is_ring(const struct layout *layout,
                    const struct arrange_device *device)
{
    return device->spot.group >= 0 &&
           layout->groups[device->spot.group].kind == CONF_PEER_RING;
}

static int left_cost(int left)
{
    return ARRANGE_LEFT * (left < ARRANGE_LEFT_MAX ? left : ARRANGE_LEFT_MAX);
}

/* Keeps the `room` cheapest, with each one's own cost in costs[1] and on. */
static void rank(struct bid *bid, int room, int device, int64_t cost)
{
    if (bid->count == room && cost >= bid->costs[room])
        return;
    bid->count += bid->count < room;
    int at = bid->count - 1;
    for (; at > 0 && bid->costs[at] > cost; at--) {
        bid->costs[at + 1] = bid->costs[at];
        bid->devices[at] = bid->devices[at - 1];
    }
    bid->costs[at + 1] = cost;
    bid->devices[at] = device;
}

/* A pinned device is of no use to another node, so while others are to be
 * served it is taken first: that is what keeps a fit from being missed. */
static int64_t pin_bonus(const struct arrangement *job,
                         const struct arrange_device *device)
{
    return device->pinned && job->foresight ? INT64_C(1) << 40 : 0;
}

static void make_bid(struct layout *layout, const struct arrangement *job,
                     const struct arrange_part *part, int bunch,
                     struct bid *bid)
{
    int left = 0;
    int box = -1;
    int path = LAYOUT_UNKNOWN;
    bool used = false;
    bool joined = false;

    bid->costs[0] = bid->count = 0;
    FOR_MEMBERS (job, i, bunch) {
        const struct arrange_device *device = &job->devices[i];

        if (device->part >= 0) {
            used = true;
            joined |= job->parts[device->part].node == part->node ||
                      is_ring(layout, device);
            continue;
        }
        left++;
        if (!serves(device, part))
            continue;
        if (device->spot.box != box)
            path = layout_cost(layout, box = device->spot.box);
        rank(bid, part->count, i,
             path + price_for(job, device, part) - pin_bonus(job, device));
    }
    const bool shared = job->foresight && left > part->count &&
                        is_ring(layout, &job->devices[bunch]);
    int64_t sum = (joined ? 0 : ARRANGE_GROUP / (1 + shared)) -
                  (used ? left_cost(left) : 0);
    for (int n = 1; n <= bid->count; n++) {
        sum += bid->costs[n];
        bid->costs[n] = sum + left_cost(left - n);
    }
}

static void take(struct layout *layout, struct arrangement *job, int part,
                 int bunch, int count)
{
    struct bid bid;

    make_bid(layout, job, &job->parts[part], bunch, &bid);
    for (int i = 0; i < count && i < bid.count; i++)
        job->devices[bid.devices[i]].part = part;
}

/* The cheapest way so far to some number of devices. */
struct plan {
    int64_t cost;
    int length;
    struct {
        int bunch, count;
    } picks[SLOT_MAX];
};

/* A plan that takes N devices from one bunch has at most count - N others. So a
 * bunch matters only if it is among the count - N + 1 cheapest for some N. */
static bool matters(struct bid *cheapest, int count, const struct bid *bid)
{
    bool any = false;

    for (int n = 1; n <= bid->count; n++) {
        struct bid *rivals = &cheapest[n - 1];
        const int room = count - n + 1;

        if (rivals->count == room && bid->costs[n] >= rivals->costs[room])
            continue;
        rank(rivals, room, 0, bid->costs[n]);
        any = true;
    }
    return any;
}

static void extend(struct plan *plans, int count, int bunch,
                   const struct bid *bid)
{
    for (int total = count; total > 0; total--) {
        struct plan *plan = &plans[total];
        int best = 0;

        for (int n = 1; n <= bid->count && n <= total; n++)
            if (plans[total - n].cost != NEVER &&
                plans[total - n].cost + bid->costs[n] < plan->cost) {
                plan->cost = plans[total - n].cost + bid->costs[n];
                best = n;
            }
        if (!best)
            continue;
        plan->length = plans[total - best].length;
        memcpy(plan->picks, plans[total - best].picks,
               plan->length * sizeof(*plan->picks));
        plan->picks[plan->length].bunch = bunch;
        plan->picks[plan->length++].count = best;
    }
}

/* A knapsack over the bunches. */
static bool gather(struct layout *layout, struct arrangement *job, int index)
{
    const struct arrange_part *part = &job->parts[index];
    struct plan plans[SLOT_MAX + 1];
    struct bid cheapest[SLOT_MAX];
    struct bid bid;

    plans[0].cost = plans[0].length = 0;
    for (int n = 1; n <= part->count; n++) {
        plans[n].cost = NEVER;
        plans[n].length = cheapest[n - 1].count = 0;
    }
    layout_survey(layout, part->node);
    FOR_BUNCHES (job, bunch) {
        make_bid(layout, job, part, bunch, &bid);
        if (matters(cheapest, part->count, &bid))
            extend(plans, part->count, bunch, &bid);
    }
    const struct plan *plan = &plans[part->count];
    for (int i = 0; i < plan->length; i++)
        take(layout, job, index, plan->picks[i].bunch, plan->picks[i].count);
    return plan->cost != NEVER;
}

/* A search for one bunch for each part. */
struct search {
    struct layout *layout;
    struct arrangement *job;
    int *bunches; /* of the parts so far */
    bool rings;   /* only these will do */
    bool stuck;   /* it has met a dead end */
    int64_t steps;
};

struct option {
    int64_t cost;
    int bunch;
};

static int compare_options(const void *left, const void *right)
{
    const struct option *a = left;
    const struct option *b = right;

    return a->cost != b->cost ? (a->cost > b->cost) - (a->cost < b->cost)
                              : a->bunch - b->bunch;
}

/* The bunch that an earlier part has chosen for this one too, or -1. */
static int bound_bunch(const struct search *s, int index)
{
    for (int i = 0; i < index; i++)
        if (s->job->mode == ARRANGE_REQUIRED ||
            s->job->parts[i].node == s->job->parts[index].node)
            return s->bunches[i];
    return -1;
}

/* What the bunch costs the part, or NEVER. */
static int64_t weigh(const struct search *s, int index, int bunch)
{
    const struct arrange_part *part = &s->job->parts[index];
    struct bid bid;

    if (s->rings && !is_ring(s->layout, &s->job->devices[bunch]))
        return NEVER;
    make_bid(s->layout, s->job, part, bunch, &bid);
    if (bid.count < part->count)
        return NEVER;
    int64_t cost = bid.costs[bid.count];
    for (int i = 0; i < bid.count; i++)
        cost += pin_bonus(s->job, &s->job->devices[bid.devices[i]]);
    return cost;
}

static bool settle(struct search *s, int index);

static bool try_bunch(struct search *s, int index, int bunch)
{
    struct arrangement *job = s->job;

    if (s->layout->node != job->parts[index].node)
        layout_survey(s->layout, job->parts[index].node);
    take(s->layout, job, index, bunch, job->parts[index].count);
    s->bunches[index] = bunch;
    if (settle(s, index + 1))
        return true;
    FOR_MEMBERS (job, i, bunch)
        if (job->devices[i].part == index)
            job->devices[i].part = -1;
    s->stuck = true;
    return false;
}

/* Tries every bunch but the one that has failed, the cheapest first. */
static bool try_others(struct search *s, int index, int failed)
{
    struct option *options = calloc(s->job->device_count, sizeof(*options));
    size_t count = 0;
    bool found = false;

    if (!options)
        return false;
    layout_survey(s->layout, s->job->parts[index].node);
    FOR_BUNCHES (s->job, bunch) {
        options[count] = (struct option){weigh(s, index, bunch), bunch};
        count += options[count].cost != NEVER && bunch != failed;
    }
    s->steps += s->job->device_count;
    qsort(options, count, sizeof(*options), compare_options);
    for (size_t i = 0; i < count && !found && s->steps < STEPS_MAX; i++)
        found = try_bunch(s, index, options[i].bunch);
    free(options);
    return found;
}

static bool settle(struct search *s, int index)
{
    struct option best = {NEVER, -1};

    if (index == s->job->part_count)
        return true;
    const int bound = bound_bunch(s, index);
    layout_survey(s->layout, s->job->parts[index].node);
    if (bound >= 0)
        return weigh(s, index, bound) != NEVER && try_bunch(s, index, bound);
    s->steps += s->stuck ? s->job->device_count + SLOT_MAX : 0;
    FOR_BUNCHES (s->job, bunch) {
        const int64_t cost = weigh(s, index, bunch);

        if (cost < best.cost)
            best = (struct option){cost, bunch};
    }
    return best.bunch >= 0 &&
           (try_bunch(s, index, best.bunch) ||
            (s->steps < STEPS_MAX && try_others(s, index, best.bunch)));
}

static bool confine(struct layout *layout, struct arrangement *job)
{
    struct search s = {.layout = layout,
                       .job = job,
                       .bunches = calloc(job->part_count + 1, sizeof(int))};

    for (int i = 1; job->mode == ARRANGE_REQUIRED && i < job->part_count; i++)
        s.rings |= job->parts[i].node != job->parts[0].node;
    const bool found = s.bunches && settle(&s, 0);
    free(s.bunches);
    return found;
}

/* The bunch's device that a part has, or -1. */
static int taken_of(const struct arrangement *job, int bunch)
{
    FOR_MEMBERS (job, i, bunch)
        if (job->devices[i].part >= 0)
            return i;
    return -1;
}

/* The cheapest of an enclosure's devices that serves the part, or -1. */
static int cheapest_of(const struct arrangement *job,
                       const struct arrange_part *part, int bunch)
{
    int best = -1;

    FOR_MEMBERS (job, i, bunch)
        if (serves(&job->devices[i], part) &&
            (best < 0 || price_for(job, &job->devices[i], part) <
                             price_for(job, &job->devices[best], part)))
            best = i;
    return best;
}

/* Returns the device that the part has taken from an unused bunch, or -1. Loads
 * only rise, so what a bunch last cost the same part is a floor. */
static int take_apart(struct layout *layout, struct arrangement *job, int index)
{
    const struct arrange_part *part = &job->parts[index];
    const bool again = job->floors_for == index;
    int least = INT_MAX;
    int best = -1;

    job->floors_for = index;
    layout_survey(layout, part->node);
    FOR_BUNCHES (job, bunch) {
        struct arrange_device *first = &job->devices[bunch];

        if (again && first->floor >= least)
            continue;
        const int device =
            taken_of(job, bunch) < 0 ? cheapest_of(job, part, bunch) : -1;
        first->floor = device < 0
                           ? INT_MAX
                           : layout_cost(layout, first->spot.box) +
                                 price_for(job, &job->devices[device], part);
        if (first->floor < least) {
            least = first->floor;
            best = device;
        }
    }
    if (best >= 0)
        job->devices[best].part = index;
    return best;
}

/* Gives the part a bunch of another part, which then needs a new one: an
 * augmenting path, as in any bipartite matching. */
static bool displace(struct layout *layout, struct arrangement *job, int index,
                     bool *asked)
{
    asked[index] = true;
    FOR_BUNCHES (job, bunch) {
        const int theirs = taken_of(job, bunch);
        const int other = theirs < 0 ? index : job->devices[theirs].part;
        const int ours =
            asked[other] ? -1 : cheapest_of(job, &job->parts[index], bunch);

        if (ours >= 0 && (take_apart(layout, job, other) >= 0 ||
                          displace(layout, job, other, asked))) {
            job->devices[theirs].part = -1;
            job->devices[ours].part = index;
            return true;
        }
    }
    return false;
}

static bool spread(struct layout *layout, struct arrangement *job)
{
    size_t total = 1;
    size_t used = 0;

    for (int i = 0; i < job->part_count; i++)
        total += job->parts[i].count;
    struct layout_route *routes = calloc(total, sizeof(*routes));
    bool *asked = calloc(job->part_count + 1, sizeof(*asked));
    bool ok = routes && asked;
    for (int i = 0; i < job->part_count; i++)
        for (int n = 0; ok && n < job->parts[i].count; n++) {
            const int device = take_apart(layout, job, i);

            memset(asked, 0, job->part_count * sizeof(*asked));
            ok = device >= 0 || displace(layout, job, i, asked);
            if (device < 0)
                continue;
            layout_route(layout, job->parts[i].node,
                         job->devices[device].spot.box, &routes[used]);
            layout_use(layout, &routes[used++], 1);
        }
    while (used > 0)
        layout_use(layout, &routes[--used], -1);
    free(routes);
    free(asked);
    return ok;
}

static bool foresee(const struct layout *layout, struct arrangement *job)
{
    bool *ours = calloc(layout->conf->node_count, sizeof(*ours));

    if (!ours)
        return false;
    for (int i = 0; i < job->part_count; i++)
        ours[job->parts[i].node] = true;
    for (int i = 0; i < job->device_count; i++)
        job->devices[i].sought =
            job->devices[i].home >= 0 && ours[job->devices[i].home];
    free(ours);
    return true;
}

/* Each part chooses again once it is known what all the others have. */
static bool gather_all(struct layout *layout, struct arrangement *job)
{
    for (int i = 0; i < job->part_count; i++)
        if (job->parts[i].count > 0 && !gather(layout, job, i))
            return false;
    const bool again = job->foresight;
    job->foresight = false;
    for (int i = 0; again && i < job->part_count; i++) {
        if (job->parts[i].count == 0)
            continue;
        for (int j = 0; j < job->device_count; j++)
            if (job->devices[j].part == i)
                job->devices[j].part = -1;
        gather(layout, job, i);
    }
    return true;
}

bool arrange(struct layout *layout, struct arrangement *job)
{
    int wanting = 0;

    for (int i = 0; i < job->part_count; i++)
        wanting += job->parts[i].count > 0;
    job->foresight = wanting > 1;
    job->floors_for = -1;
    if (job->foresight && !foresee(layout, job))
        return false;
    chain(layout, job);
    if (job->mode == ARRANGE_SPREAD)
        return spread(layout, job);
    return job->mode == ARRANGE_NEAR ? gather_all(layout, job)
                                     : confine(layout, job);
}
