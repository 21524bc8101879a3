/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Sets devices aside for jobs with wishes, in order of priority.
 *
 * A device that is set aside, busy or not, leaves slurmctld's counts. It is
 * promised once it is idle, slurmctld has acknowledged that mirror, and every
 * run from an older one has its devices. A promise is taken back only when
 * slurmctld has acknowledged that too. */
#include "broker/offer.h"

enum {
    WORK_PER_MS = 1000, /* devices visited, for each ms of rest afterwards */
    WORK_PER_TURN = 32768,
};

void offers_wake(struct core *core)
{
    core->market.stirred = true;
    if (core->market.offers->len > 0)
        task_wake(core, &core->market.task);
}

bool offer_is_binding(const struct offer *offer)
{
    return offer->promised || offer->retracted || offer->run;
}

static void read_wishes(struct core *core, struct offer *offer)
{
    struct err err;

    offer->wishes = wishes_get(core, offer->texts, &err);
    text_set(&offer->never, offer->wishes ? nullptr : err.text);
}

struct offer *offer_new(struct core *core, json_int_t job, json_t *texts)
{
    struct offer *offer = g_new0(struct offer, 1);

    offer->job = job;
    offer->session = core->session;
    offer->texts = json_incref(texts);
    offer->picks = g_array_new(FALSE, FALSE, sizeof(struct pick));
    offer->dead_ends = g_array_new(FALSE, FALSE, sizeof(struct dead_end));
    offer->aside = g_ptr_array_new();
    read_wishes(core, offer);
    g_ptr_array_add(core->market.offers, offer);
    offers_wake(core);
    return offer;
}

static void give_back(struct core *core, struct offer *offer,
                      struct device *device)
{
    if (device->offer == offer)
        device->offer = nullptr;
    if (device->coveter == offer)
        device->coveter = nullptr;
    g_ptr_array_remove_fast(offer->aside, device);
    device_touch(core, device);
}

static bool is_picked(const struct offer *offer, const struct device *device)
{
    for (guint i = 0; i < offer->picks->len; i++)
        if (offer_pick(offer, i)->device == device)
            return true;
    return false;
}

static void keep_only_picks(struct core *core, struct offer *offer)
{
    for (guint i = offer->aside->len; i-- > 0;) {
        struct device *device = offer->aside->pdata[i];

        if (!is_picked(offer, device) ||
            (offer->firm ? device->coveter : device->offer) == offer)
            give_back(core, offer, device);
    }
}

static void forget_picks(struct core *core, struct offer *offer)
{
    for (guint i = 0; i < offer->picks->len; i++)
        offer_pick(offer, i)->device = nullptr;
    keep_only_picks(core, offer);
}

void offer_release(struct core *core, struct offer *offer)
{
    offer->promised = offer->retracted = false;
    if (!offer->wishes)
        return;
    FOR_WISHES (wish, offer->wishes, release)
        if (offer->held[wish])
            wish_kinds[wish]->release(core,
                                      g_steal_pointer(&offer->held[wish]));
}

void offer_free(struct core *core, struct offer *offer)
{
    if (!offer)
        return;
    g_ptr_array_remove(core->market.offers, offer);
    offer_release(core, offer);
    forget_picks(core, offer);
    wishes_put(core, offer->wishes);
    g_array_unref(offer->picks);
    g_array_unref(offer->dead_ends);
    g_ptr_array_unref(offer->aside);
    json_decref(offer->texts);
    json_decref(offer->told);
    g_free(offer->never);
    g_free(offer->lack);
    g_free(offer->reason);
    g_free(offer);
    offers_wake(core);
}

static void await_ack(struct core *core, struct offer *offer)
{
    offer->epoch = core->epoch + 1;
    offer->awaited = true;
    core->mirror_ack = true;
}

static bool awaits_ack(const struct core *core, const struct offer *offer)
{
    return offer->firm && core->acked < offer->epoch;
}

/* Sends what has changed. The supply is taken. */
static void tell(struct core *core, struct offer *offer, json_t *supply)
{
    json_t *devices = offer->promised ? json_object() : nullptr;

    for (guint i = 0; devices && i < offer->picks->len; i++) {
        const struct pick *pick = offer_pick(offer, i);
        const char *node = pick->host->node->name;

        if (!json_object_get(devices, node))
            json_object_set_new(devices, node, json_array());
        json_array_append_new(json_object_get(devices, node),
                              json_string(pick->device->name));
    }
    json_t *message =
        json_pack("{s:s, s:I, s:I, s:o, s:I, s:o*, s:s*}", "op", "offer", "job",
                  offer->job, "serial", offer->serial, "supply",
                  supply ? supply : json_array(), "expected",
                  (json_int_t)(offer->expected / SECOND), "devices", devices,
                  "never", offer->never);
    if (!json_equal(message, offer->told))
        peer_send(core, core->controller, json_incref(message));
    json_decref(offer->told);
    offer->told = message;
    offer->awaited = false;
}

static void retract(struct core *core, struct offer *offer)
{
    if (!offer->promised)
        return;
    offer->promised = false;
    offer->retracted = true;
    await_ack(core, offer);
    if (offer->session == core->session && core->synced)
        tell(core, offer, supply_describe(core, offer));
}

void offer_set_aside(struct core *core, struct offer *offer,
                     struct device *device)
{
    struct offer **holder = offer->firm ? &device->offer : &device->coveter;
    struct offer *rival = *holder;

    if (rival == offer)
        return;
    if (rival && (rival->run || (!offer->run && !offer_precedes(offer, rival))))
        return;
    if (rival && !offer->run && offer_is_binding(rival)) {
        retract(core, rival);
        return;
    }
    if (rival)
        give_back(core, rival, device);
    *holder = offer;
    if (!g_ptr_array_find(offer->aside, device, nullptr))
        g_ptr_array_add(offer->aside, device);
    if (offer->firm && !offer->run)
        await_ack(core, offer);
    device_touch(core, device);
}

static bool picks_hold(const struct core *core, const struct offer *offer)
{
    for (guint i = 0; i < offer->picks->len; i++)
        if (!supply_holds(core, offer, offer_pick(offer, i)))
            return false;
    return offer->picks->len > 0;
}

static bool lacks_device_of(const struct hold *hold, const struct offer *offer)
{
    for (guint i = 0; !hold->generation && i < hold->wants->len; i++) {
        const struct want *want = hold_at(hold, i);

        if (want->lease && !lease_wants_device(want->lease))
            continue;
        for (guint j = 0; j < offer->picks->len; j++) {
            const struct device *device = offer_pick(offer, j)->device;

            if (device->stock->type == want->type || device->parent ||
                device->functions)
                return true;
        }
    }
    return false;
}

/* Whether a run that was admitted on an older mirror may need its picks. */
static bool is_contested(const struct core *core, const struct offer *offer)
{
    const struct run *run = nullptr;
    GHashTableIter iter;

    g_hash_table_iter_init(&iter, core->runs);
    while (g_hash_table_iter_next(&iter, nullptr, (void **)&run))
        if (run->epoch < offer->epoch && !run->offer && !run->failure &&
            !run->denial)
            FOR_EACH (struct hold, hold, run->holds)
                if (lacks_device_of(hold, offer))
                    return true;
    return false;
}

static void promise(struct core *core, struct offer *offer)
{
    const struct choice choice = offer_choice(offer);
    struct err err;

    keep_only_picks(core, offer);
    FOR_WISHES (wish, offer->wishes, reserve)
        if (!wish_kinds[wish]->reserve(core, offer->wishes->values[wish],
                                       &choice, &offer->held[wish], &err)) {
            err_prefix(&err, "--%s: ", wish_options[wish].name);
            text_set(&offer->lack, err.text);
            offer_release(core, offer);
            return;
        }
    offer->promised = true;
}

/* An idle device may yet go to an older run, so the busy ones that it replaces
 * stay aside until it is promised. */
static bool choose(struct core *core, struct offer *offer)
{
    if (offer->picks->len == 0 || offer->never || !supply_choose(core, offer))
        return false;
    if (offer->expected || !offer->firm)
        keep_only_picks(core, offer);
    for (guint i = 0; i < offer->picks->len; i++)
        offer_set_aside(core, offer, offer_pick(offer, i)->device);
    return true;
}

static bool could_use_pick_of(const struct offer *rival,
                              const struct offer *offer)
{
    for (guint i = 0; i < offer->picks->len; i++) {
        const struct device *device = offer_pick(offer, i)->device;
        guint j = 0;

        while (j < rival->picks->len &&
               !pick_fits(offer_pick(rival, j), device))
            j++;
        if (j < rival->picks->len && wishes_allow(rival->wishes, device))
            return true;
    }
    return false;
}

/* A job ahead that waits for busy devices may not have seen the picks become
 * idle: it awaits an ack, or the round is paced. So it chooses now. */
static bool outlasts_rivals(struct core *core, const struct offer *offer)
{
    FOR_EACH (struct offer, rival, core->market.offers) {
        if (!rival->firm || !rival->expected || offer_is_binding(rival) ||
            !offer_precedes(rival, offer) || !could_use_pick_of(rival, offer))
            continue;
        if (!choose(core, rival))
            forget_picks(core, rival);
        if (!picks_hold(core, offer))
            return false;
    }
    return true;
}

static void review_waiting(struct core *core, struct offer *offer)
{
    if (!offer->wishes)
        read_wishes(core, offer);
    if (!offer->wishes) {
        tell(core, offer, nullptr);
        return;
    }
    if (awaits_ack(core, offer))
        return;
    if (!choose(core, offer))
        forget_picks(core, offer);
    if (awaits_ack(core, offer))
        return;
    if (offer->firm && picks_hold(core, offer) && !is_contested(core, offer) &&
        outlasts_rivals(core, offer))
        promise(core, offer);
    tell(core, offer, supply_describe(core, offer));
}

/* It keeps its picks unless there are others. */
static void review_started(struct core *core, struct offer *offer)
{
    if (!picks_hold(core, offer)) {
        g_autoptr(GArray) before = g_array_copy(offer->picks);

        if (!choose(core, offer)) {
            g_array_set_size(offer->picks, 0);
            g_array_append_vals(offer->picks, before->data, before->len);
            return;
        }
        offer_release(core, offer);
        FOR_EACH (struct hold, hold, offer->run->holds)
            task_wake(core, &hold->node->task);
    }
    if (offer->promised)
        return;
    promise(core, offer);
    if (offer->promised)
        task_wake(core, &offer->run->task);
}

void offer_review(struct core *core, struct offer *offer)
{
    if (offer->run)
        review_started(core, offer);
    else if (core->synced && !offer_is_binding(offer))
        review_waiting(core, offer);
}

/* Runs are placed before offers are reviewed, so one that follows in the same
 * turn could take the only device that matches. */
void offer_hurry(struct core *core, struct offer *offer)
{
    if (offer->firm && core->synced && core->market.work < WORK_PER_TURN &&
        !choose(core, offer))
        forget_picks(core, offer);
}

static int compare_offers(const void *left, const void *right)
{
    const struct offer *a = *(struct offer *const *)left;
    const struct offer *b = *(struct offer *const *)right;

    return offer_precedes(b, a) - offer_precedes(a, b);
}

/* Goes on with a round of all offers, or begins one if anything has changed. */
static void go_round(struct core *core, struct market *market)
{
    if ((!market->next && !market->stirred) ||
        !task_due(core, &market->task, market->rest_until))
        return;
    market->stirred = market->stirred && market->next;
    while (market->next < market->offers->len && market->work < WORK_PER_TURN)
        offer_review(core, market->offers->pdata[market->next++]);
    if (market->next >= market->offers->len)
        market->next = 0;
    market->rest_until = core->now + market->work / WORK_PER_MS;
    if (market->next || market->stirred)
        task_due(core, &market->task, MAX(market->rest_until, core->now + 1));
}

/* Promises are checked at once, and slurmctld's questions come next. The rest
 * is paced by its cost, so that jobs that wait in a large pool cannot take the
 * broker from those that start. */
void offers_step(struct core *core)
{
    struct market *market = &core->market;

    market->work = 0;
    g_ptr_array_sort(market->offers, compare_offers);
    FOR_EACH (struct offer, offer, market->offers) {
        if (offer->retracted && core->synced && core->acked >= offer->epoch) {
            offer_release(core, offer);
            market->stirred = true;
        }
        if (!offer->run && offer->promised && !picks_hold(core, offer))
            retract(core, offer);
    }
    go_round(core, market);
    FOR_EACH (struct offer, offer, market->offers) {
        if (offer->run || (offer->awaited && market->work < 2 * WORK_PER_TURN))
            offer_review(core, offer);
        else if (offer->awaited)
            task_due(core, &market->task, core->now + 1);
    }
    market->work = 0;
}

struct offer *lease_offer(const struct lease *lease)
{
    FOR_EACH (struct hold, hold, lease->holds)
        if (hold->run->offer && !lease_is_granted(lease))
            return hold->run->offer;
    return nullptr;
}

static bool has_picked(const struct offer *offer, const struct lease *lease)
{
    for (guint i = 0; i < offer->picks->len; i++)
        if (offer_pick(offer, i)->device == lease->device)
            return offer_pick(offer, i)->host == lease->host;
    return false;
}

void offer_serve(struct core *core, struct offer *offer, struct lease *lease)
{
    if (lease->device && !has_picked(offer, lease))
        lease_unbind(core, lease,
                     lease->device->stalled ? "it did not arrive in time"
                                            : nullptr);
    for (guint i = 0; !lease->device && i < offer->picks->len; i++) {
        const struct pick *pick = offer_pick(offer, i);

        if (pick->host == lease->host && pick->stock == lease->stock &&
            supply_holds(core, offer, pick) && !pick->device->lease)
            lease_bind(core, lease, pick->device);
    }
}

const char *offer_obstacle(struct core *core, struct run *run)
{
    const struct offer *offer = run->offer;
    const char *obstacle = nullptr;

    if (!offer || offer->picks->len == 0)
        return nullptr;
    if (!offer->promised)
        return offer->lack ? offer->lack : "no device that matches is free";
    FOR_WISHES (wish, offer->wishes, obstacle)
        if (!obstacle)
            obstacle = wish_kinds[wish]->obstacle(core, run, offer->held[wish]);
    return obstacle;
}

void offer_close(struct core *core, struct offer *offer)
{
    if (!offer || !g_ptr_array_remove(core->market.offers, offer))
        return;
    forget_picks(core, offer);
    g_array_set_size(offer->picks, 0);
    offers_wake(core);
}
