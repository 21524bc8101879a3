/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Hosts that see nothing and hold nothing, for testing a driver by itself. */
#include "world.h"

static bool open_hosts(struct world *world, GKeyFile *, GError **)
{
    world->loopback = true;
    return true;
}

static void ignore(struct world *, struct device *)
{
}

static bool holds(struct world *, struct device *)
{
    return false;
}

static void describe(const struct device *, json_t *)
{
}

const struct hardware no_hardware = {
    .name = "none",
    .open = open_hosts,
    .plug = ignore,
    .holds = holds,
    .unplug = ignore,
    .faults_changed = ignore,
    .describe = describe,
};
