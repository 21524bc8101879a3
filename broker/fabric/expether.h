/* SPDX-License-Identifier: GPL-2.0-or-later */
/* NEC's ExpEther Manager. A host's board is an "eesv", the bridge before a
 * device an "eeio", and the two are connected while they share a group. */
#pragma once

#include "broker/fabric/driver.h"
#include "broker/fabric/reply.h"

extern const struct fabric_driver expether_driver;

enum {
    EXPETHER_GROUP_FREE = 4093,
    EXPETHER_GROUP_UNSET = 4094,
};

/* A card's record. It borrows from the JSON. */
struct expether_card {
    const json_t *record;
    const char *id;
    bool is_host;
    int group;
};

/* Fails with FABRIC_ERROR_DOWN when id, status or group_id makes no sense. */
bool expether_card_read(struct expether_card *card, const json_t *record,
                        GError **error);

/* Why the card cannot be used now, as new text, or NULL. */
char *expether_card_problem(const struct expether_card *card);

/* How many devices a host takes. */
int expether_card_limit(const struct expether_card *host);

/* Whether a device says that its link to a host is "up" or "down". A record
 * without the field says neither. */
bool expether_card_link_is(const struct expether_card *device,
                           const char *status);

/* Whether the host is the one that the device names as its link's other end. */
bool expether_card_linked(const struct expether_card *device,
                          const struct expether_card *host);

/* The port on which the host has the device up, as new text, or NULL. */
char *expether_card_port(const struct expether_card *device,
                         const struct expether_card *host);

/* Fills an inventory from the records of GET /devices/detail, in any order.
 * Finishing tells each device its host, and frees the listing. */
struct expether_listing *
expether_listing_new(struct fabric_inventory *inventory);
bool expether_listing_add(void *listing, const json_t *record, GError **error);
void expether_listing_finish(struct expether_listing *listing);
