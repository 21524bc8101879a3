/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The one list of wishes that clients, slurmctld and the broker share. */
#include "common/wishes.h"

#include <string.h>

const struct wish_option wish_options[WISHES] = {
    [WISH_REQUIRE] = {.name = "gpu-require",
                      .argument = "EXPR",
                      .usage = "Wait for pool devices whose attributes meet "
                               "EXPR."},
    [WISH_RANK] = {.name = "gpu-rank",
                   .argument = "EXPR",
                   .usage = "Of the free pool devices, take those with the "
                            "highest EXPR."},
    [WISH_LENT] = {.name = "gpu-lent",
                   .usage = "Accept lent GPUs, and a requeue when an owner "
                            "returns.",
                   .widens = true},
    [WISH_PEER] = {.name = "gpu-peer",
                   .argument = "required|node|spread",
                   .usage =
                       "Wait for devices in one peer group, in one for each "
                       "node, or on separate uplinks."},
    [WISH_TOPOLOGY] = {.name = "fabric-topology",
                       .argument = "ring|torus:AxB|tree|full|@FILE",
                       .usage = "Join the job's devices by virtual circuits.",
                       .from_file = true},
    [WISH_BANDWIDTH] = {.name = "fabric-bandwidth",
                        .argument = "RATE",
                        .usage = "The rate of each virtual circuit."},
    [WISH_CLASS] = {.name = "class", .argument = "CLASS", .widens = true},
};

int wish_find(const char *name)
{
    for (int wish = 0; wish < WISHES; wish++)
        if (strcmp(wish_options[wish].name, name) == 0)
            return wish;
    return -1;
}
