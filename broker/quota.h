/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Shares out what anybody can ask of the broker: its time, its places for
 * peers that have not authenticated, and its log. Main thread only. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/err.h"

struct quota;

/* An unauthenticated peer's place. All zero is none. */
struct quota_seat {
    struct source *source;
    GList link;
};

struct quota *quota_new(size_t nodes);
void quota_free(struct quota *quota);

/* Whether the user may make one more request now. Afterwards, charge the user
 * for the time since a reading of quota_clock(). */
bool quota_admit(struct quota *quota, uid_t uid, struct err *err);
int64_t quota_clock(void);
void quota_charge(struct quota *quota, uid_t uid, int64_t began);

/* Seats the owner of a connected socket. Unseating twice does no harm. */
void quota_seat(struct quota *quota, struct quota_seat *seat, int fd,
                void *owner);
void quota_unseat(struct quota *quota, struct quota_seat *seat);

/* Who must go before another is seated, or NULL: the oldest of the address
 * that has the most seats. */
void *quota_surplus(const struct quota *quota);

/* Logs what anybody can cause, unless there has been too much of that. */
void quota_log(struct quota *quota, const char *format, ...)
    G_GNUC_PRINTF(2, 3);
