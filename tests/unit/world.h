/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Everything around the broker's core, simulated: a fabric, nodes with agents,
 * slurmctld, an administrator, a disk and a clock. The world judges for itself,
 * and fails the test when the broker breaks one of its promises. Nothing
 * happens in it unless the test, or world_run(), makes it happen. */
#pragma once

#include "broker/core.h"
#include "common/paths.h"
#include "daemon/channel.h"
#include "tests/unit/main.h"

enum {
    NODES = 3,
    UNITS_MAX = 8,
    NOWHERE = -1,
    ELSEWHERE = NODES, /* a host that is not configured */
    A100 = 0x10de20b0,
    H100 = 0x10de2330,
    ATTACH_TIMEOUT = 12000,
    CALL_TIMEOUT = 3000,
};

/* Unlike Check's own, this costs nothing while it holds. */
#define REQUIRE(condition, ...)                                                \
    do {                                                                       \
        if (!(condition))                                                      \
            world_abort(__VA_ARGS__);                                          \
    } while (0)

/* A physical device. Unit N has the id dN, and is discovered as gpuN. */
struct unit {
    uint32_t pci_id;
    char uuid[16]; /* empty if it carries no identity */
    int wired, port, parent;
    int user;    /* whose data is in it, or 0 */
    bool shared; /* its lease has had several runs, who trust each other */
    bool present, let_go, clean, arrived;
    bool unlisted, unseen, needs_rescan, refused, held, stuck, broken;
    bool slow_to_clear; /* an order to clear it has no end */
};

struct link {
    struct peer *peer; /* NULL while disconnected */
    GQueue to_broker, from_broker;
    bool root;
};

struct machine {
    struct link link;
    json_t *grants, *denials; /* by run */
    int boot, rescans, recalls;
    bool lender, lent;      /* it is a home; and says that it lends */
    bool fencing, off;      /* fence_command has begun; has cut the power */
    bool returned;          /* its agent has connected since that began */
    bool paused, lingering; /* the agent is stopped; steps outlive a revoke */
};

struct call {
    struct core_call request;
    int unit, node;
    struct fabric_inventory *snapshot;
    bool sent, landed, answered;
    int64_t bound; /* once it is abandoned, it lands before this or never */
};

struct world {
    struct conf *conf;
    struct core *core;
    int64_t now, next, term;
    char context[64]; /* named in failures */

    json_t *disk[STORE_TABLES];
    bool disk_full;
    int saves;
    int fuse; /* how many effects still happen; negative for all */

    struct unit units[UNITS_MAX];
    int unit_count, limit, width, attaches, detaches;
    GPtrArray *calls;
    bool fabric_down, fabric_stalled;
    bool no_ports, portless; /* the second: and its listings say so */

    struct machine nodes[NODES];
    struct link controller, client;
    json_t *runs, *failures, *mirror, *drains, *reply;
    json_t *asks, *offers; /* the last of each job, by its number */
    int serial;
    json_int_t epoch;
    bool deaf; /* slurmctld sends neither `ack` nor `handled` */
};

extern struct world world;

[[noreturn]] void world_abort(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* All units are free A100s. The lines are added to the [fabric] section. */
void world_create(int units, int limit, const char *lines);
void world_destroy(void);

/* Kills the broker if there is one, and starts it with nobody connected. */
void world_start_broker(void);
void world_connect_all(void);
void world_settle(void);

/* Lets everything happen, without faults, for that many milliseconds. */
void world_run(int64_t duration);
/* Lets time pass, with only what cannot wait. */
void world_wait(int64_t duration);

/* Shorthands that also let the consequences happen. */
void world_begin(void);
void begin(int units, int limit);
void run_job(int job, unsigned n1, unsigned n2, unsigned n3);
void end_job(int job);

/* Formats JSON, in which ' stands for ". */
json_t *json_of(const char *format, ...) G_GNUC_PRINTF(1, 2);
const char *text_at(const json_t *object, const char *key);
int number_at(const json_t *object, const char *key);

/* Each of these does one thing, if there is one to do, and says so. */
bool link_deliver(struct link *link);
bool link_take(struct link *link);

void link_open(struct link *link);
void link_close(struct link *link);
void link_say(struct link *link, json_t *message);

/* Starts job N as run "rN" of user 100 + N, on A100 slots given as masks. */
void slurm_start(int job, unsigned n1, unsigned n2, unsigned n3);
void slurm_announce(json_t *run);
void slurm_say(const char *op, int job);
void slurm_connect(void);
/* Asks under a new serial for `count` A100s on a node that meet the expression;
 * of two jobs, the lower number is ahead. */
void slurm_ask(int job, const char *require, int node, int count);
/* The same for any wishes, which it takes. */
void slurm_wish(int job, json_t *wishes, int node, int count);
/* The devices of the promise that answers the job's last ask, or NULL. */
json_t *slurm_promise(int job);
/* Starts the job on that promise. */
void slurm_accept(int job, int node, unsigned slots);
bool slurm_sees_usable(int unit);

/* Sends a request as root, and returns the borrowed reply once there is one. */
json_t *ask(json_t *request);
/* A field of the unit's record; "null" for null. */
const char *listed(int unit, const char *key);

/* world_fabric.c */
void fabric_take_call(const struct core_call *request);
void call_free(void *call);
/* Takes the call one stage further; false if it has no stage left. */
bool call_advance(struct call *call);
void call_fail(struct call *call, enum fabric_error code);
void call_abandon(struct call *call);
void unit_rewire(int unit, int node);
int wired_count(int node);

/* world_node.c */
void machine_connect(int node);
void machine_tell_loan(int node);
void machine_obey(int node, json_t *message);
void machine_release(int node);
void machine_reboot(int node);
void machine_power_off(int node);
/* Ends fence_command, if it runs. When it works, the node is off. */
void machine_end_fence(int node, bool works);
bool unit_arrive(int unit, bool rescan);
void unit_report(int unit);
void unit_leave(int unit, bool ejected);
bool unit_is_granted(int unit);
/* The unit in that slot of the job's grant, or NOWHERE. */
int granted_unit(int job, int node, int slot);
