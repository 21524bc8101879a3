/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The simulator's truth: which device is wired to which host, and whether a
 * rule was broken on the way. It knows no vendor's API and no kind of host.
 *
 * One lock guards everything reachable from a world. Every function of the
 * simulator that takes a world or a part of it expects that lock held, and
 * only world_wait() and its callers let go of it. Hosts, fabrics and devices
 * live as long as the process.
 */
#ifndef SIM_WORLD_H
#define SIM_WORLD_H

#include <glib.h>
#include <jansson.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

#define SIM_ERROR g_quark_from_static_string("hotgres-sim")

enum {
    MAX_FABRICS = 5,
    MAX_PORTS = 32, /* a PCI bus has that many device numbers */
    CLASS_GPU = 0x030200,
    CLASS_FPGA = 0x120000,
    CLASS_NIC = 0x020700,
    FOREVER = -1,
};

struct model {
    char *type;
    unsigned vendor_id, device_id, class_code;
};

/* Whether it is of a class that jobs can ask for. */
bool model_is_pooled(const struct model *model);

struct host {
    char *name;
    unsigned number;
    GArray *port_order;  /* of unsigned: tried before the lowest free one */
    GArray *minor_order; /* the same for device minors */
    void *hardware;      /* the back end's */
};

/* A host's connection to one fabric. */
struct adapter {
    struct host *host;
    struct fabric *fabric;
    unsigned zone; /* the fabric's number for this host; 0 before set-up */
    struct device *wired[MAX_PORTS];
    struct device *last[MAX_PORTS]; /* still set after the device has left */
};

struct device {
    char *name, *uuid;
    const struct model *model;
    struct fabric *fabric; /* NULL for a GPU that is built into its host */
    unsigned number;       /* unique in the world; ascends with the name */
    char *enclosure;       /* its serial number; NULL outside a fabric */
    struct host *host;     /* NULL when unplugged */
    unsigned port;
    bool dead;      /* its cable is out: wired or not, no host sees it */
    gint64 changed; /* milliseconds since 1970 */
    void *hardware; /* the back end's */
};

struct fabric {
    struct world *world;
    char *name, *user, *password;
    unsigned index, tcp_port, host_limit;
    unsigned enclosure_size, gpus; /* GPUs to an enclosure, and so far */
    const struct front_end *front_end;
    GPtrArray *adapters;
    struct MHD_Daemon *server;
    bool stopping, paused;
    bool expired;         /* the next request with a password is refused */
    GHashTable *sessions; /* their paths, by token */
    GPtrArray *batches;   /* all that were run in the background */
    void *state;          /* the front end's */
};

/* What plays the hosts' side. The world calls it for live devices only. */
struct hardware {
    const char *name;
    /* Prepares every host, from the configuration's [hardware] group. */
    bool (*open)(struct world *world, GKeyFile *config, GError **error);
    /* Presents the device to device->host, at device->port. */
    void (*plug)(struct world *world, struct device *device);
    /* Tells whether the host has yet to let go of the device. */
    bool (*holds)(struct world *world, struct device *device);
    /* Takes the device away, whatever the host thinks. */
    void (*unplug)(struct world *world, struct device *device);
    /* Called for each plugged device after a fault was set or cleared. */
    void (*faults_changed)(struct world *world, struct device *device);
    /* Adds what the host knows of a plugged device to a JSON object. */
    void (*describe)(const struct device *device, json_t *view);
};

extern const struct hardware no_hardware;

struct world {
    GMutex lock;
    GCond changed;
    const struct hardware *hardware;
    GPtrArray *hosts, *fabrics, *models, *devices;
    GArray *faults;
    GPtrArray *violations; /* of messages */
    char *gpu_id; /* VENDOR:DEVICE, or NULL for ids that fit the types */
    int attach_ms, detach_ms;
    unsigned enclosures;
    unsigned attaches, detaches, calls, calls_in_flight;
    unsigned transactions, logins, strikes;
    bool loopback; /* the APIs listen there only */
};

enum outcome {
    OUTCOME_DONE,
    OUTCOME_HOST_FULL,
    OUTCOME_ABORTED, /* the API was stopped first; nothing changed */
};

/* Builds the world that a configuration file describes. */
struct world *world_load(const char *path, GError **error);

/* These return NULL when there is none. */
struct host *world_host(const struct world *world, const char *name);
struct fabric *world_fabric(const struct world *world, const char *name);
struct device *world_device(const struct world *world, const char *name);
struct adapter *fabric_adapter(const struct fabric *fabric,
                               const struct host *host);

/* Makes a GPU: in a fabric's pool, or else built into a host. */
struct device *world_add_gpu(struct world *world, const char *type,
                             struct fabric *fabric, struct host *host);
struct device *world_add_card(struct fabric *fabric, const char *name,
                              const struct model *model);

/*
 * Waits for ms, or FOREVER. Returns earlier when the fault with that id (0 for
 * none) is cleared, and false as soon as *abort (optional) is set.
 */
bool world_wait(struct world *world, int ms, unsigned fault, const bool *abort);

/*
 * A fabric call: takes the fabric's own time, then rewires and is judged.
 * A NULL host detaches.
 */
enum outcome world_call(struct device *device, struct host *host,
                        const bool *abort);

/* The same in two parts, for a caller that takes the time between them. */
void world_judge_pull(struct device *device);
enum outcome world_call_now(struct device *device, struct host *host);

/* Rewires at once and unjudged, as a person would in the vendor's tool. */
enum outcome world_rewire(struct device *device, struct host *host);

/* Brings devices and waiting calls in line with the list of faults. */
void world_faults_changed(struct world *world);

json_t *world_view(const struct world *world, bool verbose);

#endif

/* 0 for an invented model. */
unsigned world_vram_gb(const struct model *model);
