/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The thread that answers the ranks, this one too. */
#pragma once

#include "contrib/libhotgres/port.h"

/* Sets a new invitation, for link_new(). */
struct service *service_new(struct fi_info *info, int ranks,
                            json_t **invitation, struct err *err);

/* Ends the thread when all ranks have hung up, or after so many seconds. */
void service_stop(struct service *service, int seconds);

/* Comes after service_stop(), and after withdrawing what was exposed. */
void service_free(struct service *service);

/* Only for port_expose(). */
struct port *service_port(const struct service *service);
