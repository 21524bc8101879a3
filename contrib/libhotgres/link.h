/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A rank's requests to the services. One thread at a time may call. */
#pragma once

#include "contrib/libhotgres/meeting.h"
#include "contrib/libhotgres/messages.h"
#include "contrib/libhotgres/port.h"

enum {
    LINK_DATA_SIZE = 256 * 1024,
};

/* Connects to every rank's service, given their invitations. */
struct link *link_new(struct fi_info *info, const struct meeting *meeting,
                      const json_t *invitations, struct err *err);
void link_free(struct link *link);

/* What link_read() has read, and the patches for link_merge(). */
void *link_data(const struct link *link);

/* Once one of these has lost a rank, all fail with that cause. */
bool link_read(struct link *link, int rank, struct window from, size_t size,
               struct err *err);
bool link_merge(struct link *link, int rank, size_t patches, struct err *err);
bool link_lock(struct link *link, int lock, struct err *err);
bool link_unlock(struct link *link, int lock, struct err *err);

/* Collective. Returns all ranks' votes, which last until the next call. It
 * fails in every rank unless all are in the same collective call. */
const struct vote *link_gather(struct link *link, struct vote vote,
                               struct err *err);
