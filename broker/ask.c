/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Takes down what slurmctld says of jobs with wishes. Offers are not stored:
 * slurmctld asks again, and a run names the devices that it was promised. */
#include "broker/offer.h"

static struct offer *find(const struct core *core, json_int_t job)
{
    FOR_EACH (struct offer, offer, core->market.offers)
        if (!offer->run && offer->job == job && offer->session == core->session)
            return offer;
    return nullptr;
}

static size_t count_waiting(const struct core *core)
{
    size_t count = 0;

    FOR_EACH (struct offer, offer, core->market.offers)
        count += !offer->run;
    return count;
}

static void add_pick(struct offer *offer, struct host *host, int type)
{
    const struct pick pick = {host, &host->domain->stocks[type], nullptr};

    g_array_append_val(offer->picks, pick);
}

/* It names no type: slurmctld may yet choose another. */
static struct wish_size size_of(const struct offer *offer)
{
    struct wish_size size = {
        .devices = (int)offer->picks->len, .exact = true, .type = -1};
    int here = 0;

    for (guint i = 0; i < offer->picks->len; i++) {
        const bool first = i == 0 || offer_pick(offer, i)->host->node !=
                                         offer_pick(offer, i - 1)->host->node;

        here = first ? 1 : here + 1;
        size.nodes += first;
        size.node_devices = MAX(size.node_devices, here);
    }
    return size;
}

static bool read_demand(struct core *core, struct offer *offer,
                        const json_t *demand, struct err *err)
{
    const json_t *entry = nullptr;
    size_t i = 0;

    json_array_foreach (demand, i, entry) {
        const int type = conf_find_type(core->conf, text_of(entry, "type"));
        const json_int_t count = CLAMP(number_of(entry, "count"), 0, SLOT_MAX);
        struct host *host =
            host_find(node_find(core, text_of(entry, "node")),
                      domain_find(core, text_of(entry, "fabric")));

        if (type < 0 || !host)
            return err_set(err, "the broker's %s differs from slurmctld's",
                           core->conf->path);
        if (offer->picks->len + count > WISH_DEVICES_MAX)
            return err_set(err, "a job with wishes may have %d devices",
                           WISH_DEVICES_MAX);
        for (json_int_t n = 0; n < count; n++)
            add_pick(offer, host, type);
    }
    const struct wish_size size = size_of(offer);
    return size.devices == 0 || wishes_check(core, offer->wishes, &size, err);
}

static int64_t time_of(const json_t *message, const char *key)
{
    return CLAMP(number_of(message, key), 0, UINT32_MAX) * SECOND;
}

bool ask_request(struct core *core, struct peer *, json_t *message,
                 struct err *err)
{
    json_int_t job = 0;
    json_int_t serial = 0;
    json_t *texts = nullptr;
    struct err lack;

    if (!peer_unpack(message, err, "{s:I, s:I, s:o}", "job", &job, "serial",
                     &serial, "wishes", &texts))
        return false;
    struct offer *offer = find(core, job);
    if (!offer && count_waiting(core) >= 2 * WISH_JOBS_MAX)
        return err_set(err, "more than %d jobs", WISH_JOBS_MAX);
    if (!offer)
        offer = offer_new(core, job, texts);
    offer->uid = number_of(message, "uid");
    offer->priority = number_of(message, "priority");
    offer->submitted = number_of(message, "submitted");
    offer->lasts = time_of(message, "seconds");
    offers_wake(core);
    if (serial == offer->serial)
        return true;
    offer_release(core, offer);
    offer->serial = serial;
    offer->awaited = true;
    offer->begins = time_of(message, "begins");
    offer->firm = !offer->begins;
    g_array_set_size(offer->picks, 0);
    if (offer->wishes)
        text_set(
            &offer->never,
            read_demand(core, offer, json_object_get(message, "demand"), &lack)
                ? nullptr
                : lack.text);
    offer_hurry(core, offer);
    return true;
}

bool ask_withdraw(struct core *core, struct peer *, json_t *message,
                  struct err *err)
{
    json_int_t job = 0;

    if (!peer_unpack(message, err, "{s:I}", "job", &job))
        return false;
    offer_free(core, find(core, job));
    return true;
}

void ask_forget_stale(struct core *core)
{
    for (guint i = core->market.offers->len; i-- > 0;) {
        struct offer *offer = core->market.offers->pdata[i];

        if (!offer->run && offer->session != core->session)
            offer_free(core, offer);
    }
}

static void take_named(struct core *core, struct offer *offer,
                       const struct node *node, const char *name)
{
    struct device *device =
        name ? g_hash_table_lookup(core->names, name) : nullptr;

    for (guint i = 0; device && i < offer->picks->len; i++) {
        struct pick *pick = offer_pick(offer, i);

        if (!pick->device && pick->host->node == node &&
            pick->stock == device->stock && device->offer != offer) {
            pick->device = device;
            offer_set_aside(core, offer, device);
        }
    }
}

static void pick_for_run(struct core *core, struct offer *offer,
                         const json_t *named)
{
    FOR_EACH (struct hold, hold, offer->run->holds) {
        const json_t *name = nullptr;
        size_t i = 0;

        for (guint j = 0; j < hold->wants->len; j++) {
            struct want *want = hold_at(hold, j);

            if (!want->host)
                want->host = lease_likely_host(hold->node, want->type);
            add_pick(offer, want->host, want->type);
        }
        json_array_foreach (json_object_get(named, hold->node->name), i, name)
            take_named(core, offer, hold->node, json_string_value(name));
    }
}

static struct offer *find_promise(const struct core *core, json_int_t serial)
{
    FOR_EACH (struct offer, offer, core->market.offers)
        if (!offer->run && offer->serial == serial &&
            offer->session == core->session &&
            (offer->promised || offer->retracted))
            return offer;
    return nullptr;
}

/* Without its offer, the run picks at once: other runs may want the same. */
void ask_start(struct core *core, struct run *run, json_t *message)
{
    json_t *texts = json_object_get(message, "wishes");

    run->ends = time_of(message, "ends");
    if (!texts || run->offer || run->failure)
        return;
    FOR_EACH (struct hold, hold, run->holds)
        if (hold->born != core->serial)
            return;
    struct offer *offer = find_promise(core, number_of(message, "offer"));
    const bool promised = offer;

    run->offer = offer = promised ? offer : offer_new(core, run->job, texts);
    offer->run = run;
    offer->firm = true;
    offer->promised = promised;
    offer->retracted = false;
    if (!offer->wishes) {
        run_fail(core, run, "%s", offer->never);
        offer_close(core, offer);
        return;
    }
    if (!promised)
        pick_for_run(core, offer, json_object_get(message, "devices"));
    offer_review(core, offer);
}

json_t *ask_report(struct core *core, struct peer *peer, json_int_t job)
{
    const struct offer *offer = find(core, job);
    json_t *report = json_pack("{s:s}", "op", "wished");

    if (!offer || !privacy_allows(core, peer, SECRET_JOBS, offer->uid))
        return report;
    json_t *kept = json_array();
    for (guint i = 0; offer->firm && i < offer->picks->len; i++)
        if (offer_pick(offer, i)->device)
            json_array_append_new(
                kept, json_string(offer_pick(offer, i)->device->name));
    json_object_set_new(report, "kept", kept);
    json_object_set_new(report, "never", json_string(offer->never));
    json_object_set_new(report, "reason", json_string(offer->reason));
    return report;
}
