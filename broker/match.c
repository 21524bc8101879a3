/* SPDX-License-Identifier: GPL-2.0-or-later */
/* --gpu-require and --gpu-rank, and the answers that clients get about wishes.
 * A device that lacks an attribute meets no comparison, and ranks last. */
#include <math.h>

#include "broker/expr.h"
#include "broker/wish.h"

enum {
    MATCHES_MAX = 1000 /* in an answer */
};

static bool parse(struct core *core, const char *text, const struct wishes *,
                  void **value, struct err *err)
{
    return (*value = expr_new(core, text, err)) != nullptr;
}

static bool parse_rank(struct core *core, const char *text,
                       const struct wishes *wishes, void **value,
                       struct err *err)
{
    return parse(core, text, wishes, value, err) &&
           (!expr_gives_text(*value, nullptr) ||
            err_set(err, "it gives text, and must give a number"));
}

static bool admits(void *expr, const struct device *device)
{
    double value = 0;

    return expr_evaluate(expr, device, &value) && value != 0;
}

static double rank(void *expr, const struct device *device)
{
    double value = 0;

    return expr_evaluate(expr, device, &value) ? value : -INFINITY;
}

const struct wish_kind wish_require = {
    .parse = parse, .free = expr_free, .admits = admits};
const struct wish_kind wish_rank = {
    .parse = parse_rank, .free = expr_free, .rank = rank};

static bool knows_all_devices(const struct core *core)
{
    for (size_t i = 0; i < core->conf->fabric_count; i++)
        if (!core->domains[i].known)
            return false;
    return true;
}

static bool is_sometimes_unknown(const struct core *core, struct expr *expr)
{
    double value = 0;

    FOR_EACH (struct device, device, core->devices)
        if (!expr_evaluate(expr, device, &value))
            return true;
    return false;
}

/* Drained and failed devices count, as they may return. */
static bool has_enough(struct core *core, struct wishes *wishes, int needed,
                       int type, struct err *err)
{
    if (!wishes->has[WISH_REQUIRE] || !knows_all_devices(core))
        return true;
    const GArray *matches = wishes_matches(core, wishes);
    const char *name = type < 0 ? "" : core->conf->types[type].section.name;
    int count = 0;
    int guarded = 0;
    int others = 0; /* of the job's other classes */

    for (guint i = 0; i < matches->len; i++) {
        const struct device *device =
            g_array_index(matches, struct candidate, i).device;

        if (!wishes_judge(wishes, device))
            others++;
        else if (type < 0 || device->stock->type == type)
            ++*(wishes_pass_guards(wishes, device) ? &count : &guarded);
    }
    if (count > 0 && count + others >= needed)
        return true;
    const char *hint =
        guarded ? "; others need --gpu-lent"
        : is_sometimes_unknown(core, wishes->values[WISH_REQUIRE])
            ? "; some lack an attribute that it reads: see hotgres match true"
            : "";
    if (count == 0)
        return err_set(err,
                       "--gpu-require: no %s%sdevice of the pool meets it%s",
                       name, *name ? " " : "", hint);
    return err_set(err,
                   "--gpu-require: the job needs %d devices, and only %d can "
                   "meet it%s",
                   needed, count + others, hint);
}

/* An attribute's type is each device's own. Those without a rank come last. */
static bool ranks_by_number(struct core *core, struct wishes *wishes,
                            struct err *err)
{
    if (!wishes->has[WISH_RANK])
        return true;
    const GArray *matches = wishes_matches(core, wishes);

    for (guint i = matches->len; i-- > 0;) {
        const struct candidate *match =
            &g_array_index(matches, struct candidate, i);

        if (match->rank > -INFINITY)
            break;
        if (wishes_judge(wishes, match->device) &&
            expr_gives_text(wishes->values[WISH_RANK], match->device))
            return err_set(
                err, "--gpu-rank: it gives text for %s, and must give a number",
                match->device->name);
    }
    return true;
}

static int bounded(const json_t *message, const char *key)
{
    return (int)CLAMP(number_of(message, key), 0, INT32_MAX);
}

json_t *match_check(struct core *core, json_t *message, struct err *err)
{
    const struct wish_size size = {
        bounded(message, "nodes"), bounded(message, "devices"),
        bounded(message, "node_devices"),
        json_is_true(json_object_get(message, "exact")),
        conf_find_type(core->conf, text_of(message, "type"))};
    struct wishes *wishes =
        wishes_get(core, json_object_get(message, "wishes"), err);
    const bool ok = wishes && wishes_check(core, wishes, &size, err) &&
                    has_enough(core, wishes, size.devices, size.type, err) &&
                    ranks_by_number(core, wishes, err);

    wishes_put(core, wishes);
    return ok ? json_pack("{s:s}", "op", "possible") : nullptr;
}

static json_t *report_match(const struct core *core, struct peer *peer,
                            const struct wishes *wishes,
                            const struct candidate *match)
{
    json_t *record = report_device(core, peer, match->device);

    if (wishes->has[WISH_RANK])
        json_object_set_new(record, "rank",
                            isfinite(match->rank) ? json_real(match->rank)
                                                  : json_null());
    return record;
}

bool match_list(struct core *core, struct peer *peer, json_t *message,
                struct err *err)
{
    struct wishes *wishes =
        wishes_get(core, json_object_get(message, "wishes"), err);

    if (!wishes || !ranks_by_number(core, wishes, err)) {
        wishes_put(core, wishes);
        return false;
    }
    const GArray *matches = wishes_matches(core, wishes);
    const guint count =
        MIN(matches->len, CLAMP(number_of(message, "first"), 0, MATCHES_MAX));
    guint next = 0;
    do {
        const guint end = MIN(next + DEVICES_PER_MESSAGE, count);
        json_t *records = json_array();

        for (; next < end; next++)
            json_array_append_new(
                records,
                report_match(core, peer, wishes,
                             &g_array_index(matches, struct candidate, next)));
        core->effects->send(peer->link,
                            json_pack("{s:s, s:o, s:i, s:b}", "op", "matches",
                                      "matches", records, "total",
                                      (int)matches->len, "more", next < count));
    } while (next < count);
    wishes_put(core, wishes);
    return true;
}
