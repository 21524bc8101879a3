/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How agents, slurmctld and the commands find the broker that acts, and notice
 * that it has stopped. Any thread may call. */
#pragma once

#include "common/conf.h"
#include "common/wire.h"

/* Where the brokers are. It is a copy, and outlives its configuration. */
struct seek {
    char hosts[2][256]; /* the second is empty without a standby */
    int port;
};

struct seek seek_from(const struct conf_broker *broker);

/* As net_connect(). With a standby it calls both hosts until one greets, which
 * only a broker that acts does, and so waits out a failover. */
int seek_connect(const struct seek *seek, int64_t deadline, struct err *err);

/* The same, and sets *host to the index of the host that it has reached. */
int seek_find(const struct seek *seek, int64_t deadline, int *host,
              struct err *err);

/* Fails when there is a standby to turn to and the broker has fallen silent.
 * For slurmctld and agents, which get its beats; call it twice a second. */
bool seek_check(const struct seek *seek, const struct wire *wire,
                struct err *err);
