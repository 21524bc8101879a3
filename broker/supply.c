/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which of the devices that match are within one job's reach. A job may have
 * what is kept for a job behind it, and never what is kept for one ahead. */
#include "broker/offer.h"

enum standing {
    IDLE,
    BUSY,
    AHEAD, /* kept for another job */
    OUT,
    STANDINGS
};

/* The matches of one stock that any host can have, or only one. */
struct source {
    const struct stock *stock;
    const struct host *host;
    int idle, all;
    int uncounted; /* of the idle ones, those that the mirror leaves out */
    guint place;   /* of its best device; those that are busy come last */
};

enum {
    SOURCES_MAX = 2048 /* the best, which fit in a message */
};

struct ranked {
    struct candidate candidate;
    int tier;
};

bool offer_precedes(const struct offer *first, const struct offer *second)
{
    if (!first->run != !second->run)
        return first->run;
    if (first->priority != second->priority)
        return first->priority > second->priority;
    if (first->submitted != second->submitted)
        return first->submitted < second->submitted;
    return first->job < second->job;
}

static bool is_own(const struct offer *offer, const struct device *device)
{
    return device->lease && offer->run && lease_offer(device->lease) == offer &&
           !lease_wants_device(device->lease);
}

static bool is_for_another(const struct core *core, const struct offer *offer,
                           const struct device *device)
{
    const struct offer *holder = device->offer;
    const struct offer *coveter = device->coveter;

    if (!holder && device_claimant(device) && device_claimant(device) != offer)
        return true;
    if (holder && holder != offer &&
        (holder->run || offer_precedes(holder, offer)))
        return true;
    return coveter && coveter != offer && offer_precedes(coveter, offer) &&
           MAX(core->now, offer->begins) + offer->lasts > coveter->begins;
}

static enum standing standing_of(const struct core *core,
                                 const struct offer *offer,
                                 const struct device *device)
{
    const struct offer *holder = device->offer;
    const struct host *only = device_only_host(device);

    if (is_own(offer, device))
        return IDLE;
    if (device->block != BLOCK_NONE || device->stalled ||
        (!device->stock->domain->up && (!only || only != device->host)))
        return OUT;
    if (is_for_another(core, offer, device))
        return AHEAD;
    /* What an earlier slurmctld was promised is for the runs that it began. */
    if (holder && holder != offer && offer_is_binding(holder) &&
        holder->session == core->session)
        return BUSY;
    return device_is_idle(core, device) ? IDLE : BUSY;
}

/* A run rests on a promise, which a later drain or pin does not undo. */
bool supply_holds(const struct core *core, const struct offer *offer,
                  const struct pick *pick)
{
    const struct device *device = pick->device;
    const char *reason = nullptr;

    if (!device || device->offer != offer)
        return false;
    if (is_own(offer, device))
        return device->lease->host == pick->host;
    const enum block block = device_block(device, &reason);
    if (!device_is_idle(core, device) || device->stock != pick->stock)
        return false;
    if (offer->run)
        return block <= BLOCK_DRAINED;
    return block == BLOCK_NONE && pick_fits(pick, device) &&
           host_is_up(pick->host) &&
           (pick->host->domain->up || device->host == pick->host) &&
           wishes_allow(offer->wishes, device);
}

/* Never 0, and the same until its jobs change. */
static int64_t busy_until(const struct device *device)
{
    int64_t ends = 1;

    if (device->lease)
        FOR_EACH (struct hold, hold, device->lease->holds)
            if (!hold->ending)
                ends = MAX(ends, hold->run->ends);
    return ends;
}

/* Among equals: what it has, then what is on its nodes, and last what is lent
 * or wanted elsewhere. */
static int tier_of(const struct offer *offer, GHashTable *places,
                   const struct device *device)
{
    if ((device->offer && device->offer->job == offer->job) ||
        device->coveter == offer)
        return 0;
    if (device->offer || device->coveter)
        return 9;
    if (wish_guards(device))
        return 8;
    if (g_hash_table_contains(places, device_target(device)))
        return 1;
    return device->strikes ? 7 : 2 + (device->host != nullptr);
}

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *a = left;
    const struct ranked *b = right;

    if (a->candidate.ends != b->candidate.ends)
        return a->candidate.ends < b->candidate.ends ? -1 : 1;
    if (a->candidate.rank != b->candidate.rank)
        return a->candidate.rank > b->candidate.rank ? -1 : 1;
    return a->tier - b->tier;
}

static GArray *list_candidates(struct core *core, const struct offer *offer)
{
    const GArray *matches = wishes_matches(core, offer->wishes);
    g_autoptr(GHashTable) places = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct ranked));
    GArray *candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));

    for (guint i = 0; i < offer->picks->len; i++) {
        g_hash_table_add(places, offer_pick(offer, i)->host);
        g_hash_table_add(places, offer_pick(offer, i)->stock);
    }
    for (guint i = 0; i < matches->len; i++) {
        struct ranked next = {g_array_index(matches, struct candidate, i), 0};
        const struct device *device = next.candidate.device;
        const enum standing standing = standing_of(core, offer, device);

        if (standing > BUSY || !g_hash_table_contains(places, device->stock) ||
            !wishes_pass_guards(offer->wishes, device))
            continue;
        next.candidate.ends = standing == IDLE ? 0 : busy_until(device);
        next.tier = tier_of(offer, places, device);
        g_array_append_val(all, next);
    }
    g_array_sort(all, compare_ranked);
    for (guint i = 0; i < all->len; i++)
        g_array_append_val(candidates,
                           g_array_index(all, struct ranked, i).candidate);
    core->market.work += matches->len;
    return candidates;
}

/* Notes that the first `count` candidates were of no use. */
static void note_dead_end(struct offer *offer, const GArray *candidates,
                          size_t count, bool idle)
{
    const struct stock *stock = offer_pick(offer, 0)->stock;
    struct dead_end *end = (struct dead_end *)offer->dead_ends->data;
    int seen = 0;
    guint i = 0;

    for (size_t j = 0; j < count; j++)
        seen += g_array_index(candidates, struct candidate, j).device->stock ==
                stock;
    while (i < offer->dead_ends->len && end[i].stock != stock)
        i++;
    if (i == offer->dead_ends->len)
        g_array_append_vals(offer->dead_ends, &(struct dead_end){stock, -1, -1},
                            1);
    end = &g_array_index(offer->dead_ends, struct dead_end, i);
    *(idle ? &end->idle : &end->all) = seen;
}

static bool try_choice(struct core *core, struct offer *offer,
                       const GArray *candidates, size_t count, bool idle)
{
    struct choice choice = offer_choice(offer);
    struct err err;

    choice.candidates = (struct candidate *)candidates->data;
    choice.candidate_count = count;
    if (count < choice.pick_count)
        return false;
    if (wishes_choose(core, &choice, &err))
        return true;
    text_set(&offer->lack, err.text);
    note_dead_end(offer, candidates, count, idle);
    return false;
}

bool supply_choose(struct core *core, struct offer *offer)
{
    g_autoptr(GArray) candidates = list_candidates(core, offer);
    size_t idle = 0;

    while (idle < candidates->len &&
           !g_array_index(candidates, struct candidate, idle).ends)
        idle++;
    offer->expected = 0;
    text_set(&offer->lack, nullptr);
    if (try_choice(core, offer, candidates, idle, true))
        return true;
    if (offer->run ||
        !try_choice(core, offer, candidates, candidates->len, false))
        return false;
    for (guint i = 0; i < offer->picks->len; i++)
        offer->expected =
            MAX(offer->expected, busy_until(offer_pick(offer, i)->device));
    return true;
}

static struct source *source_of(GHashTable *sources,
                                const struct device *device)
{
    const struct source key = {device->stock, device_only_host(device),
                               .place = G_MAXUINT};
    struct source *source = g_hash_table_lookup(sources, &key);

    if (!source)
        g_hash_table_add(sources, source = g_memdup2(&key, sizeof(key)));
    return source;
}

static guint hash_source(const void *data)
{
    const struct source *source = data;

    return g_direct_hash(source->stock) * 31 + g_direct_hash(source->host);
}

static gboolean equal_sources(const void *left, const void *right)
{
    const struct source *a = left;
    const struct source *b = right;

    return a->stock == b->stock && a->host == b->host;
}

static int compare_sources(const void *left, const void *right)
{
    const struct source *a = left;
    const struct source *b = right;

    return (a->place > b->place) - (a->place < b->place);
}

static void hide_dead_end(struct dead_end *end, const GList *sources)
{
    int idle = 0;
    int all = 0;

    for (const GList *i = sources; i; i = i->next) {
        const struct source *source = i->data;

        idle += source->stock == end->stock ? source->idle : 0;
        all += source->stock == end->stock ? source->all : 0;
    }
    end->idle = idle > end->idle ? -1 : idle;
    end->all = all > end->all ? -1 : all;
    for (const GList *i = sources; i; i = i->next) {
        struct source *source = i->data;

        if (source->stock == end->stock && end->idle >= 0)
            source->idle = source->uncounted = 0;
        if (source->stock == end->stock && end->all >= 0)
            source->all = 0;
    }
}

static json_t *list_sources(const struct core *core, const struct offer *offer,
                            GHashTable *table)
{
    g_autoptr(GList) sources =
        g_list_sort(g_hash_table_get_keys(table), compare_sources);
    json_t *list = json_array();

    for (guint i = 0; i < offer->dead_ends->len; i++)
        hide_dead_end(&g_array_index(offer->dead_ends, struct dead_end, i),
                      sources);
    for (const GList *i = sources; i && json_array_size(list) < SOURCES_MAX;
         i = i->next) {
        const struct source *s = i->data;

        json_array_append_new(
            list,
            json_pack("{s:s, s:s, s:s*, s:i, s:i, s:i}", "fabric",
                      s->stock->domain->conf->section.name, "type",
                      core->conf->types[s->stock->type].section.name, "node",
                      s->host ? s->host->node->name : nullptr, "idle", s->idle,
                      "all", s->all, "uncounted", s->uncounted));
    }
    return list;
}

static void give_reason(struct offer *offer, const int *counts)
{
    const int total = counts[IDLE] + counts[BUSY] + counts[AHEAD] + counts[OUT];
    g_autofree char *reason = g_strdup_printf(
        "%d of the pool's devices match: %d idle, %d in jobs, %d kept for "
        "jobs ahead, %d out of service%s%s",
        total, counts[IDLE], counts[BUSY], counts[AHEAD], counts[OUT],
        offer->lack ? "; " : "", offer->lack ? offer->lack : "");

    text_set(&offer->reason, reason);
}

json_t *supply_describe(struct core *core, struct offer *offer)
{
    const GArray *matches = wishes_matches(core, offer->wishes);
    g_autoptr(GHashTable) sources =
        g_hash_table_new_full(hash_source, equal_sources, g_free, nullptr);
    int counts[STANDINGS] = {};

    for (guint i = 0; i < matches->len; i++) {
        const struct device *device =
            g_array_index(matches, struct candidate, i).device;

        if (!wishes_pass_guards(offer->wishes, device))
            continue;
        const enum standing standing = standing_of(core, offer, device);
        counts[standing]++;
        if (standing > BUSY)
            continue;
        struct source *source = source_of(sources, device);
        source->all++;
        source->idle += standing == IDLE;
        source->uncounted +=
            standing == IDLE && (device->offer || wish_guards(device));
        source->place =
            MIN(source->place, standing == IDLE ? i : matches->len + i);
    }
    core->market.work += matches->len;
    give_reason(offer, counts);
    return list_sources(core, offer, sources);
}
