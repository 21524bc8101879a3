/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where a fabric names no ports, devices of unknown UUID can reach a node only
 * one at a time, each in a transaction of its own. So that no job has to wait
 * for that, each such stranger visits an idle node beforehand, and leaves once
 * it is ready there. It gets one visit in a broker's life, and any other use of
 * it ends the visit. */
#include "broker/state.h"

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
        place_spare_room(host) <= 0)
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
    return NULL;
}

void introduce_to(struct core *core, struct host *host)
{
    const struct domain *domain = host->domain;
    struct device *device =
        domain->strangers > 0 && domain->up && can_receive(host)
            ? next_stranger(core, domain)
            : NULL;

    if (!device)
        return;
    device->visit = VISIT_COMING;
    device->aim = host;
    device_touch(core, device);
    device_derive(core, device);
}

void introduce_all(struct core *core, const struct domain *domain)
{
    struct host *host = NULL;
    GHashTableIter iter;

    g_hash_table_iter_init(&iter, domain->hosts);
    while (domain->strangers > 0 &&
           g_hash_table_iter_next(&iter, NULL, (void **)&host))
        introduce_to(core, host);
}

static void review_visit(struct core *core, struct device *device)
{
    if (device->lease || device->move || device->pin || device->hinted ||
        (!device->host && !device->aim)) {
        device->visit = VISIT_OVER;
        device_touch(core, device);
    } else if (device->visit == VISIT_COMING && device->proven) {
        device->visit = VISIT_GOING;
        device->unwanted = true;
        device_touch(core, device);
    }
}

void introduce_review(struct core *core, struct device *device)
{
    if (introduce_is_visiting(device))
        review_visit(core, device);
    const bool stranger =
        device->block == BLOCK_NONE &&
        (introduce_is_due(device) || introduce_is_visiting(device));

    device->stock->domain->strangers += stranger - device->stranger;
    device->stranger = stranger;
}
