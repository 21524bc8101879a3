/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Placement by topology for jobs without wishes. It chooses only among devices
 * that are as quick to get as the first in line, so it adds no move to a lease.
 * The placement library sees a window of bounded size: the groups that the job
 * has, the enclosures next to its host, the head of the shelf, and a few groups
 * of each size. */
#include "broker/site.h"

enum {
    WINDOW_MAX = 768,
    LOOKS_MAX = 192, /* devices that one source looks at */
    SHELF_HEAD = 16,
    EDGES_MAX = 256, /* of a switch */
    HOLDS_MAX = 16,  /* other nodes whose rings count */
};

/* The second and third have what the job holds already. */
enum part {
    PART_WANTED,
    PART_HERE,
    PART_ELSEWHERE,
    PARTS
};

struct window {
    struct core *core;
    const struct host *host;
    const struct device *first;
    device_test *allows;
    const void *data;
    int need;
    bool wide; /* the job has other nodes */
    int young; /* the first place on the shelf that is too recently used */
    int64_t serial;
    int count, eligible, looks;
    struct device *devices[WINDOW_MAX];
    struct arrange_device entries[WINDOW_MAX];
};

/* It leaves the arrays as they are, for their size. */
static void open_window(struct window *w, struct core *core,
                        const struct host *host)
{
    memset(w, 0, offsetof(struct window, devices));
    w->core = core;
    w->host = host;
    w->serial = ++core->windows;
}

static bool is_on_ring(const struct core *core, const struct device *device)
{
    return device->spot.group >= 0 &&
           core->layout->groups[device->spot.group].kind == CONF_PEER_RING;
}

static void add(struct window *w, struct device *device, bool eligible,
                int part)
{
    if (w->count == WINDOW_MAX || device->window == w->serial)
        return;
    device->window = w->serial;
    w->devices[w->count] = device;
    w->entries[w->count++] = (struct arrange_device){
        .spot = device->spot,
        .stock = eligible ? 0 : -1,
        .home = -1,
        /* The job's other nodes can join a ring without another group. */
        .toll = w->wide && !is_on_ring(w->core, device)
                    ? ARRANGE_GROUP / 2 / w->need
                    : 0,
        .part = part,
    };
    w->eligible += eligible;
}

static void look_at(struct window *w, struct device *device)
{
    w->looks++;
    if (device->window == w->serial || site_tier(device) < 0 ||
        device->stock != w->first->stock)
        return;
    add(w, device,
        site_tier(device) == site_tier(w->first) &&
            (!w->young ||
             g_sequence_iter_get_position(device->shelved) < w->young) &&
            w->allows(w->core, w->data, device),
        -1);
}

static void look_in(struct window *w, const GPtrArray *members)
{
    for (guint i = 0; i < members->len && w->looks < LOOKS_MAX; i++)
        look_at(w, members->pdata[i]);
}

static void look_around(struct window *w, const struct device *device)
{
    if (device->spot.group >= 0)
        look_in(w, site_group_members(w->core, device->spot.group));
}

/* At the vertex's enclosures, and at those of so many switches further. */
static void look_from(struct window *w, int vertex, int depth)
{
    const struct topo *topo = w->core->conf->topo;
    const struct topo_vertex *from = &topo->vertices[vertex];

    for (int i = 0; i < MIN(from->edge_count, EDGES_MAX); i++) {
        const int next = from->edges[i].vertex;

        if (next >= topo->first_enclosure)
            look_in(w, site_box_members(w->core, next - topo->first_enclosure));
        else if (next >= topo->first_switch && depth > 0)
            look_from(w, next, depth - 1);
    }
}

static void look_along_shelf(struct window *w)
{
    GSequenceIter *i = w->first->shelved;

    for (int n = 0; n < MAX(SHELF_HEAD, w->need) && !g_sequence_iter_is_end(i);
         n++, i = g_sequence_iter_next(i)) {
        struct device *device = g_sequence_get(i);
        const bool known = device->window == w->serial;

        look_at(w, device);
        if (!known)
            look_around(w, device);
    }
}

static void look_at_size(struct window *w, const GQueue *queues, int size)
{
    const GList *item = queues[size].head;

    for (int n = 0; item && n <= w->need / size; n++, item = item->next) {
        const struct site_count *count = item->data;

        look_in(w, site_group_members(w->core, count->group));
    }
}

/* The groups that fit most closely come first, then the largest that do not. */
static void look_by_size(struct window *w)
{
    const GQueue *queues = site_queues(w->first->stock, site_tier(w->first));

    for (int size = w->need; queues && size <= SLOT_MAX; size++)
        look_at_size(w, queues, size);
    for (int size = w->need - 1; queues && size > 0; size--)
        look_at_size(w, queues, size);
}

/* The first device of the best arrangement; the window has an eligible one. */
static struct device *choose(struct window *w)
{
    const int node = (int)(w->host->node - w->core->nodes);
    const struct arrange_part parts[PARTS] = {
        [PART_WANTED] = {node, 0, MIN(MIN(w->need, w->eligible), SLOT_MAX)},
        [PART_HERE] = {.node = node},
        [PART_ELSEWHERE] = {.node = -1},
    };
    struct arrangement job = {.mode = ARRANGE_NEAR,
                              .parts = parts,
                              .part_count = PARTS,
                              .devices = w->entries,
                              .device_count = w->count};
    int chosen = 0;

    arrange(w->core->layout, &job);
    while (w->entries[chosen].part != PART_WANTED)
        chosen++;
    return w->devices[chosen];
}

/* The window has what the job holds. One device alone gains no peer by a
 * choice, so it takes none that its host is likely to want again. */
static struct device *choose_from_shelf(struct window *w, struct device *first)
{
    const int held = w->count;

    w->first = first;
    if (w->need == 1 && held == 0 && site_tier(first) == SITE_ELSEWHERE)
        w->young = (g_sequence_get_length(first->stock->shelf) + 1) / 2;
    add(w, first, true, -1);
    for (int i = 0; i <= held; i++)
        look_around(w, w->devices[i]);
    w->looks = 0;
    look_along_shelf(w);
    w->looks = 0;
    look_from(w, (int)(w->host->node - w->core->nodes), 1);
    w->looks = 0;
    look_by_size(w);
    return choose(w);
}

static void add_holdings(struct window *w, const struct lease *lease)
{
    const struct hold *hold = lease->holds->pdata[0];
    const GPtrArray *holds = hold->run->holds;

    for (guint i = 0; i < hold->wants->len; i++) {
        const struct lease *other = hold_at(hold, i)->lease;

        if (other && lease_wants_device(other))
            w->need += other->stock == lease->stock;
        else if (other && other->device)
            add(w, other->device, false, PART_HERE);
    }
    w->need = MAX(w->need, 1);
    w->wide = holds->len > 1;
    for (guint n = 0; n < MIN(holds->len, HOLDS_MAX); n++) {
        const struct hold *peer = holds->pdata[n];
        const struct lease *other =
            peer->wants->len > 0 ? hold_at(peer, 0)->lease : nullptr;

        if (other && other->device && is_on_ring(w->core, other->device))
            add(w, other->device, false, PART_ELSEWHERE);
    }
}

static bool is_flat(const struct core *core)
{
    return core->layout->group_count == 0;
}

struct device *nearby_warm(struct core *core, const struct lease *lease,
                           const GPtrArray *equals)
{
    struct window w;

    if (equals->len == 1 || is_flat(core))
        return equals->pdata[0];
    open_window(&w, core, lease->host);
    add_holdings(&w, lease);
    if ((int)equals->len <= w.need)
        return equals->pdata[0];
    FOR_EACH (struct device, device, equals)
        add(&w, device, true, -1);
    return choose(&w);
}

struct device *nearby_for_lease(struct core *core, const struct lease *lease,
                                struct device *first, device_test *allows)
{
    struct window w;

    if (site_tier(first) < 0 || is_flat(core))
        return first;
    open_window(&w, core, lease->host);
    w.allows = allows;
    w.data = lease;
    add_holdings(&w, lease);
    return choose_from_shelf(&w, first);
}

struct device *nearby_for_hint(struct core *core, const struct host *host,
                               int need, struct device *first,
                               device_test *allows)
{
    GPtrArray *const lists[] = {host->wired, host->inbound};
    struct window w;

    if (site_tier(first) < 0 || is_flat(core))
        return first;
    open_window(&w, core, host);
    w.allows = allows;
    w.need = need;
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        FOR_EACH (struct device, device, lists[i])
            if (device != first && !device->lease &&
                device_target(device) == host)
                add(&w, device, false, PART_HERE);
    return choose_from_shelf(&w, first);
}
