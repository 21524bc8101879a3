/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A fabric's management API: what all vendors share, and what each supplies. */
#ifndef SIM_API_H
#define SIM_API_H

#include "fault.h"
#include "http.h"

struct front_end {
    const char *name;
    const char *driver; /* hotgres's, if it has another name */
    const char *base_path;
    const char
        *setting; /* a further KEY=VALUE that the driver needs, or NULL */
    bool acts;    /* answer() does its own rewiring */
    /* Optional: whether the request is let in without a password. */
    bool (*admits)(const struct fabric *fabric, const struct request *request);
    /* Returns the id by which the API knows a host. */
    char *(*host_id)(const struct adapter *adapter);
    /*
     * Says what a request is about, changing nothing. A valid attach or detach
     * is then carried out for the front end, before answer() is called,
     * unless it acts.
     */
    void (*classify)(const struct request *request, struct call *call);
    void (*answer)(const struct request *request, const struct call *call,
                   struct reply *reply);
    void (*refuse)(struct reply *reply, unsigned status, const char *message);
};

extern const struct front_end expether_front_end, redfish_front_end,
    redfish_patch_links_front_end, redfish_patch_endpoints_front_end,
    redfish_blocks_front_end, liqid_front_end, cdim_front_end,
    cdim_oss_front_end, switchboard_front_end;

bool api_start(struct fabric *fabric, GError **error);

/* Drops every connection, and the calls that have not yet rewired anything. */
void api_stop(struct fabric *fabric);

#endif
