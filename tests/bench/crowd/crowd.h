/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Everything around a real broker at a size that no lab reaches: the fabric
 * managers, the agents and slurmctld. One thread plays them all, on GLib's
 * loop, over loopback. Whatever goes wrong ends the program. */
#pragma once

#include "daemon/channel.h"

enum {
    PORTS = 16,
    HOSTS_PER_FABRIC = 2048, /* an ExpEther fabric has under 4,096 groups */
    BROKER_PORT = 6830,
    MANAGER_PORT = 30500,
};

struct gpu {
    int number, fabric, port;
    struct host *host; /* NULL when unplugged */
    bool present;      /* its host has not let go of it */
    bool granted;
};

struct host {
    int number, fabric;
    char name[16];
    struct gpu *ports[PORTS];
    struct channel *agent;
    json_t *grants; /* by run */
    bool leasing;   /* the controller has a short run here */
};

struct crowd {
    struct host *hosts;
    struct gpu *gpus;
    int host_count, gpu_count, fabric_count;
    int synced, attaches;
    /* Optional. */
    void (*granted)(const char *run);
    void (*released)(const char *run);
};

extern struct crowd crowd;

[[noreturn]] void die(const char *format, ...) G_GNUC_PRINTF(1, 2);
const char *text_in(const json_t *message, const char *key);

/* Runs the loop while the condition holds. */
#define RUN_WHILE(condition)                                                   \
    for (const int64_t since = g_get_monotonic_time(); (condition);)           \
    crowd_turn(since, #condition)
void crowd_turn(int64_t since, const char *condition);

/* manager.c. Each host starts with that many GPUs, and the rest are free. */
void manager_start(int hosts, int gpus, int wired);
void manager_write_conf(const char *path, const char *state_dir);

/* agents.c */
struct channel *connect_broker(const struct channel_handlers *handlers,
                               void *data);
void agents_connect(void);
void agents_disconnect(void);
void agent_report(const struct gpu *gpu);

/* controller.c. It keeps a run on each host, on half of its share of GPUs. */
void controller_connect(void);
void controller_disconnect(void);
bool controller_is_waiting(void);
/* Starts short runs at a steady rate, and returns when all are released. The
 * result has each one's milliseconds from when it was due until its grant. */
GArray *controller_lease(int count, int per_second);
