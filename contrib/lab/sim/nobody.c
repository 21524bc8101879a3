/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Hosts that see nothing and hold nothing, for testing a driver by itself. */
#include "world.h"

static bool open_hosts(struct world *world, GKeyFile *config G_GNUC_UNUSED,
                       GError **error G_GNUC_UNUSED)
{
    world->loopback = true;
    return true;
}

static void ignore(struct world *world G_GNUC_UNUSED,
                   struct device *device G_GNUC_UNUSED)
{
}

static bool holds(struct world *world G_GNUC_UNUSED,
                  struct device *device G_GNUC_UNUSED)
{
    return false;
}

static void describe(const struct device *device G_GNUC_UNUSED,
                     json_t *view G_GNUC_UNUSED)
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
