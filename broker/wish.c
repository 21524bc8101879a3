/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Applies a job's wishes through their rows. Equal wishes are parsed once, and
 * the pool is matched against them once for each change of its attributes. */
#include "broker/wish.h"

static bool has_owner(const struct device *device)
{
    return device->home != nullptr;
}

static const struct wish_kind wish_lent = {.guards = has_owner};

static const struct wish_kind wish_class = {};

const struct wish_kind *const wish_kinds[WISHES] = {
    [WISH_REQUIRE] = &wish_require,   [WISH_RANK] = &wish_rank,
    [WISH_PEER] = &wish_peer,         [WISH_LENT] = &wish_lent,
    [WISH_TOPOLOGY] = &wish_topology, [WISH_BANDWIDTH] = &wish_bandwidth,
    [WISH_CLASS] = &wish_class,
};

static void wishes_free(struct wishes *wishes)
{
    FOR_WISHES (wish, wishes, free)
        if (wishes->values[wish])
            wish_kinds[wish]->free(wishes->values[wish]);
    g_array_unref(wishes->matches);
    json_decref(wishes->texts);
    free(wishes->key);
    g_free(wishes);
}

static bool parse(struct core *core, struct wishes *wishes, struct err *err)
{
    const char *name = nullptr;
    const json_t *text = nullptr;

    json_object_foreach (wishes->texts, name, text) {
        const int wish = wish_find(name);

        if (wish < 0 || !wish_kinds[wish] || !json_is_string(text))
            return err_set(err, "the broker knows no such wish");
        wishes->has[wish] = true;
    }
    const int class =
        class_find(text_of(wishes->texts, wish_options[WISH_CLASS].name));
    for (size_t type = 0; type < core->conf->type_count; type++)
        if (class < 0 || (int)core->conf->types[type].class == class)
            wishes->judged |= UINT64_C(1) << type;
    FOR_WISHES (wish, wishes, parse)
        if (!wish_kinds[wish]->parse(
                core, text_of(wishes->texts, wish_options[wish].name), wishes,
                &wishes->values[wish], err))
            return err_prefix(err, "--%s: ", wish_options[wish].name);
    return true;
}

struct wishes *wishes_get(struct core *core, json_t *texts, struct err *err)
{
    g_autofree char *key = json_dumps(texts, JSON_COMPACT | JSON_SORT_KEYS);

    if (!json_is_object(texts) || strlen(key) > WISHES_MAX) {
        err_set(err, "the wishes are no object of at most %d bytes",
                WISHES_MAX);
        return nullptr;
    }
    struct wishes *wishes = g_hash_table_lookup(core->wishes, key);
    if (!wishes) {
        wishes = g_new0(struct wishes, 1);
        wishes->key = g_steal_pointer(&key);
        wishes->texts = json_incref(texts);
        wishes->matches = g_array_new(FALSE, FALSE, sizeof(struct candidate));
        wishes->described = -1;
        if (!parse(core, wishes, err)) {
            wishes_free(wishes);
            return nullptr;
        }
        g_hash_table_insert(core->wishes, wishes->key, wishes);
    }
    wishes->users++;
    return wishes;
}

void wishes_put(struct core *core, struct wishes *wishes)
{
    if (!wishes || --wishes->users > 0)
        return;
    g_hash_table_remove(core->wishes, wishes->key);
    wishes_free(wishes);
}

void wish_redescribe(struct core *core)
{
    core->described++;
    offers_wake(core);
}

/* With no wishes, whether any guard holds. */
static bool is_guarded(const struct wishes *wishes, const struct device *device)
{
    for (int wish = 0; wish < WISHES; wish++)
        if (wish_kinds[wish] && wish_kinds[wish]->guards &&
            !(wishes && wishes->has[wish]) && wish_kinds[wish]->guards(device))
            return true;
    return false;
}

bool wish_guards(const struct device *device)
{
    return is_guarded(nullptr, device);
}

bool wishes_pass_guards(const struct wishes *wishes,
                        const struct device *device)
{
    return !is_guarded(wishes, device);
}

bool wishes_judge(const struct wishes *wishes, const struct device *device)
{
    return wishes->judged >> device->stock->type & 1;
}

static bool admit(const struct wishes *wishes, const struct device *device)
{
    if (!wishes_judge(wishes, device))
        return true;
    FOR_WISHES (wish, wishes, admits)
        if (!wish_kinds[wish]->admits(wishes->values[wish], device))
            return false;
    return true;
}

bool wishes_allow(const struct wishes *wishes, const struct device *device)
{
    return wishes_pass_guards(wishes, device) && admit(wishes, device);
}

static int compare_ranks(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;

    return (a->rank < b->rank) - (a->rank > b->rank);
}

const GArray *wishes_matches(struct core *core, struct wishes *wishes)
{
    if (wishes->described == core->described)
        return wishes->matches;
    wishes->described = core->described;
    g_array_set_size(wishes->matches, 0);
    report_sort(core);
    FOR_EACH (struct device, device, core->devices) {
        struct candidate match = {.device = device};

        if (!admit(wishes, device))
            continue;
        FOR_WISHES (wish, wishes, rank)
            match.rank += wish_kinds[wish]->rank(wishes->values[wish], device);
        g_array_append_val(wishes->matches, match);
    }
    g_array_sort(wishes->matches, compare_ranks); /* which is stable */
    core->market.work += core->devices->len * 4L;
    return wishes->matches;
}

bool wishes_check(struct core *core, struct wishes *wishes,
                  const struct wish_size *size, struct err *err)
{
    FOR_WISHES (wish, wishes, check)
        if (!wish_kinds[wish]->check(core, wishes, size, err))
            return err_prefix(err, "--%s: ", wish_options[wish].name);
    return true;
}

bool wishes_choose(struct core *core, struct choice *choice, struct err *err)
{
    for (size_t i = 0; i < choice->pick_count; i++)
        choice->picks[i].device = nullptr;
    FOR_WISHES (wish, choice->wishes, choose)
        return wish_kinds[wish]->choose(core, choice->wishes->values[wish],
                                        choice, err) ||
               err_prefix(err, "--%s: ", wish_options[wish].name);
    return wish_choose_best(choice, err);
}

const struct host *device_only_host(const struct device *device)
{
    if (device->pin)
        return device->pin;
    return device->stock->domain->up ? nullptr : device->host;
}

bool pick_fits(const struct pick *pick, const struct device *device)
{
    const struct host *only = device_only_host(device);

    return device->stock == pick->stock && (!only || only == pick->host);
}

static const struct host *favourite(const struct device *device)
{
    const struct host *only = device_only_host(device);

    return only ? only : device_target(device);
}

/* How much it is worth to have the device on the host. */
static int affinity(const struct device *device, const struct host *host)
{
    return favourite(device) != host ? 0 : 1 + !!device_only_host(device);
}

/* A device goes where it is or must be, and one with less claim to that place
 * moves on. */
static bool seat(struct choice *choice, struct device *device)
{
    struct pick *empty = nullptr;
    struct pick *home = nullptr;

    for (struct pick *pick = choice->picks;
         pick < choice->picks + choice->pick_count; pick++) {
        const int claim = affinity(device, pick->host);

        if (pick->stock != device->stock)
            continue;
        if (!pick->device && (!empty || claim))
            empty = pick;
        else if (pick->device && claim > affinity(pick->device, pick->host))
            home = pick;
    }
    if (empty && home && !affinity(device, empty->host) &&
        pick_fits(empty, home->device)) {
        empty->device = home->device;
        empty = home;
    }
    if (!empty || !pick_fits(empty, device))
        return false;
    empty->device = device;
    return true;
}

bool wish_choose_best(struct choice *choice, struct err *err)
{
    size_t seated = 0;

    for (size_t i = 0;
         i < choice->candidate_count && seated < choice->pick_count; i++)
        seated += seat(choice, choice->candidates[i].device);
    return seated == choice->pick_count ||
           err_set(err, "too few of the devices that match can be had");
}
