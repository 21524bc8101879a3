/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where a fabric names no ports, devices of unknown UUID can reach a node only
 * one at a time, each in a transaction of its own. So that no job has to wait
 * for that, each such stranger visits an idle node beforehand, and leaves once
 * it is ready there. It gets one visit in a broker's life, and any other use of
 * it ends the visit. No more visitors are on the move than the fabric moves in
 * the time of one, because a job's changes wait for theirs. */
#include "broker/state.h"

enum {
    POSTPONEMENT = 10 * SECOND
};

bool introduce_is_due(const struct device *device)
{
    return device->stock->domain->portless && device->visit == VISIT_NONE &&
           !device->uuid && !device->host && !device->home && !device->aim &&
           !device->parent && !device->functions;
}

bool introduce_is_visiting(const struct device *device)
{
    return device->visit == VISIT_COMING || device->visit == VISIT_GOING;
}

/* A node keeps a visitor that has failed, so a bad node costs one device. */
static bool can_receive(const struct host *host)
{
    if (!host_is_up(host) || host->node->lender || host->suspect ||
        host->node->holds->len > 0 || host->inbound->len > 0 ||
        place_spare_room(host) <= 0 || !node_takes_stranger(host->node))
        return false;
    FOR_EACH (struct device, device, host->wired)
        if (device->visit == VISIT_COMING)
            return false;
    return true;
}

static struct device *next_stranger(const struct core *core,
                                    const struct domain *domain)
{
    for (size_t i = 0; i < core->conf->type_count; i++) {
        const struct stock *stock = &domain->stocks[i];
        struct device *device = device_first_of_rank(stock, RANK_STRANGER);

        if (device && !stock->waiting.head && !device->lease &&
            introduce_is_due(device))
            return device;
    }
    return nullptr;
}

/* Each listing is followed by introduce_all(), so a pause needs no timer. */
static bool can_send(const struct core *core, const struct domain *domain)
{
    return domain->strangers > 0 && domain->up &&
           domain->visits_resume <= core->now &&
           (!domain->width || domain->travellers < domain->width);
}

void introduce_to(struct core *core, struct host *host)
{
    struct device *device = can_send(core, host->domain) && can_receive(host)
                                ? next_stranger(core, host->domain)
                                : nullptr;

    if (!device)
        return;
    device->visit = VISIT_COMING;
    device->aim = host;
    device_touch(core, device);
    device_derive(core, device);
    introduce_review(core, device);
}

void introduce_all(struct core *core, const struct domain *domain)
{
    struct host *host = nullptr;
    GHashTableIter iter;

    g_hash_table_iter_init(&iter, domain->hosts);
    while (can_send(core, domain) &&
           g_hash_table_iter_next(&iter, nullptr, (void **)&host))
        introduce_to(core, host);
}

static enum visit next_stage(const struct device *device)
{
    if (device->lease || device->move || device->pin || device->hinted)
        return VISIT_OVER;
    /* Its host may also have kept it, or somebody else have moved it. */
    if (device->visit == VISIT_GOING)
        return device->unwanted ? VISIT_GOING : VISIT_OVER;
    if (device->host || device->aim)
        return device->proven ? VISIT_GOING : VISIT_COMING;
    /* A visit that has failed through no fault of the device does not count. */
    return device->strikes > 0 || device->failure ? VISIT_OVER : VISIT_NONE;
}

static void review_visit(struct core *core, struct device *device)
{
    const enum visit stage = next_stage(device);

    if (stage == device->visit)
        return;
    device->visit = stage;
    if (stage == VISIT_GOING)
        device->unwanted = true;
    if (stage == VISIT_NONE)
        device->stock->domain->visits_resume = core->now + POSTPONEMENT;
    device_touch(core, device);
}

void introduce_review(struct core *core, struct device *device)
{
    struct domain *domain = device->stock->domain;

    if (introduce_is_visiting(device))
        review_visit(core, device);
    const bool usable = device->block == BLOCK_NONE;
    const bool visiting = usable && introduce_is_visiting(device);
    const bool stranger =
        visiting || (usable && introduce_is_due(device) && !device->strikes &&
                     !wish_guards(device));
    const bool traveller = visiting && (device->visit == VISIT_GOING ||
                                        device->wiring != WIRING_PLUGGED);

    domain->strangers += stranger - device->stranger;
    device->stranger = stranger;
    if (device->traveller && !traveller && domain->width && !device->lease)
        task_wake(core, &domain->task);
    domain->travellers += traveller - device->traveller;
    device->traveller = traveller;
}
