/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The objects that make up the core's state.
 *
 * Each object has a task whose step compares what is with what should be, and
 * may run at any time. Whoever changes an object wakes the tasks that depend on
 * it, so the work for an event does not grow with the pool. The core owns every
 * object; only runs, holds, leases, sightings, orders and peers die before it.
 */
#pragma once

#include "broker/core.h"
#include "common/layout.h"
#include "common/paths.h"

#define FOR_EACH(type, item, array)                                            \
    for (type **item##_cursor = (type **)(array)->pdata,                       \
              **item##_end = item##_cursor ? item##_cursor + (array)->len      \
                                           : nullptr,                          \
              *item = nullptr;                                                 \
         item##_cursor != item##_end && (item = *item##_cursor);               \
         item##_cursor++)

enum {
    SECOND = 1000,
    TEXT_MAX = 400,               /* bytes kept of a reason or a name */
    DEVICES_PER_MESSAGE = 80,     /* fits even if all their texts are longest */
    CONTROLLER_WAIT = 5 * SECOND, /* for `ack` and for `handled` */
    EPOCH_BITS = 36, /* of an epoch or a serial; the term is above them */
};

/* In order of priority. So every host has taken its own warm devices before a
 * stock gives any away, and a run is judged when all else is at rest. */
enum task_kind {
    TASK_NODE,
    TASK_DEVICE,
    TASK_STOCK,
    TASK_MARKET,
    TASK_RUN,
    TASK_ELEMENT,
    TASK_ORDER,
    TASK_DOMAIN,
    TASK_KINDS
};

/* The first member of its object. */
struct task {
    enum task_kind kind;
    GList link; /* data is set while it is queued */
    GSequenceIter *timer;
    int64_t due;
};

enum device_state {
    STATE_FREE,
    STATE_ATTACHING,
    STATE_BUSY,
    STATE_WARM,
    STATE_DETACHING,
    STATE_DRAINED,
    STATE_FAILED,
    STATE_OWNED,
    STATES
};

/* What the history tells of. */
enum action {
    ACTION_LEASED,
    ACTION_RELEASED,
    ACTION_ABORTED,
    ACTION_ATTACHED,
    ACTION_DETACHED,
    ACTION_FAILED,
    ACTION_BACK,
    ACTION_DRAINED,
    ACTION_RESUMED,
    ACTION_MOVED,
    ACTION_PINNED,
    ACTION_UNPINNED,
    ACTION_FENCED,
    ACTION_LENT,
    ACTION_RECLAIMED,
    ACTIONS
};

enum {
    HISTOGRAM_BOUNDS = 13
};

struct histogram {
    long long within[HISTOGRAM_BOUNDS], count, sum;
};

/* Counts for the metrics, since the core was made. */
struct tally {
    int64_t events[ACTIONS];
    struct histogram attaches, grants;
};

/* One fabric's devices of one type. */
struct stock {
    struct task task;
    struct domain *domain;
    int type;
    GSequence *shelf;         /* idle devices, the best to give away first */
    GQueue waiting;           /* leases that want a device, the oldest first */
    struct site_index *index; /* see site.c */
    GArray *hints;            /* struct hint */
    int total, releasing, states[STATES];
};

struct hint {
    struct host *host;
    int count;
};

/* What the broker knows of one fabric. */
struct domain {
    struct task task;
    int index;
    const struct conf_fabric *conf;
    struct stock *stocks;                          /* one per type */
    GHashTable *devices, *hosts, *named, *ignored; /* by id */
    bool known, up, tried, changed;
    bool serial;    /* devices without a UUID go to a host one at a time */
    bool portless;  /* and by its listing, they always must */
    int strangers;  /* usable devices whose visit is to come, or under way */
    int travellers; /* those of them that the fabric is moving */
    int width;      /* as in its listing */
    int64_t visits_resume;
    char *problem;
    int64_t errors; /* of attach and detach calls */
    bool listing, urgent;
    bool looking; /* the next listing is only for a dry run */
    int64_t list_serial, list_began, list_ended;
    int64_t took[2]; /* the last two listings, so one stall is not a trend */
};

/* A node's place in one fabric. */
struct host {
    struct node *node;
    struct domain *domain;
    const char *id;
    GPtrArray *wired;   /* devices that are, or may be, wired to it */
    GPtrArray *inbound; /* devices that are to come */
    int capacity;       /* 0 until the fabric has listed it */
    int foreign;        /* wired devices that are not the pool's */
    int counted;        /* the same, in the listing being read */
    int64_t listed;     /* serial of the last listing that had it */
    char *problem;
    const struct device *suspect; /* failed here since the last success */
    bool blind;                   /* so did another: the host is at fault */
    bool changed, shown_up;
    int shown_limit;
};

enum sighting_state {
    SIGHTING_ARRIVING,
    SIGHTING_READY,
    SIGHTING_HELD,
    SIGHTING_EJECTING,
    SIGHTING_STUCK,
    SIGHTING_BROKEN,
    SIGHTING_OWNED,
};

/* A PCI device as its agent last reported it. */
struct sighting {
    char *address, *port, *uuid, *reason;
    uint32_t pci_id;
    enum sighting_state state;
    bool clean, arrived;
    char *link; /* JSON, which is far smaller as text */
    float link_width, link_gts, vram_gb; /* 0 where unknown */
    struct device *device;               /* NULL until it is identified */
    bool ghost; /* the fabric has taken its device elsewhere */
    bool clear_sent, eject_sent;
    bool eject_unsure; /* the order may have lapsed */
    bool eject_failed; /* it broke instead of leaving */
};

struct node {
    struct task task;
    const char *name;
    struct host *hosts;
    size_t host_count;
    struct peer *agent;
    bool synced, answered;
    bool met; /* its agent has connected to this core */
    char *boot;
    char *drain; /* a reason that slurmctld has yet to hear */
    char *stale; /* why its agent wants nothing plugged in, or NULL */
    GPtrArray *sightings, *leases;
    GPtrArray *holds; /* the oldest first */
    int64_t away;     /* since when its agent has been, or its last fencing */
    bool fencing;     /* fence_command is running */
    bool returned;    /* its agent has connected since that began */
    bool fenced;      /* its devices may be unplugged without its agent */
    struct lender *lender; /* NULL unless it is a device's home */
    bool needs_rescan;
    int64_t rescanned;
    int64_t surveyed; /* the serial of the last survey answered */
};

enum wiring {
    WIRING_UNPLUGGED,
    WIRING_ATTACHING, /* the call is out, or its outcome unknown */
    WIRING_PLUGGED,
    WIRING_LEAVING, /* from `eject` until the fabric confirms */
};

enum block {
    BLOCK_NONE,
    BLOCK_DRAINED,
    BLOCK_DOUBT, /* it may serve only the host that it was last sent to */
    BLOCK_TOTAL,
};

/* The order of a shelf. */
enum shelf_rank {
    RANK_FREE,
    RANK_STRANGER, /* free, but see introduce.c */
    RANK_LEAVING,
    RANK_WARM,
    RANK_STRUCK, /* it has failed before */
    RANK_KEPT,   /* drained or pinned */
};

/* To a node, only to be identified. */
enum visit {
    VISIT_NONE,
    VISIT_COMING,
    VISIT_GOING,
    VISIT_OVER,
};

/* A device's record in the mirror. */
struct shown {
    const struct stock *stock;
    const struct host *host;
    int slot;
    bool usable, pinned;
};

struct device {
    struct task task;
    char *name, *id, *uuid, *parent_id, *enclosure;
    struct stock *stock;
    struct device *parent;
    GPtrArray *functions; /* NULL if it has none */
    int64_t listed;

    const struct conf_device *section; /* or NULL */
    json_t *attributes;                /* see attribute.c */

    /* Where it is. */
    bool unplaced; /* not known, so to find it is no event */
    enum wiring wiring;
    struct host *host;
    char *port, *address, *boot;
    struct sighting *sighting;
    bool ours;      /* hotgres attached it, rather than found it there */
    bool watched;   /* and its agent has been connected since */
    bool suspected; /* it may be one of its host's unidentified devices */
    bool anonymous; /* and not all of those can be ejected to find out */
    bool let_go;    /* its agent has said `gone` */
    bool proven;    /* it has been ready on this host */
    int64_t look_until, rescan_at; /* while its agent has not seen it */
    int rescans;
    int64_t survey; /* the serial of one that asks after it, or 0 */

    /* Where it sits in the fabric: see site.c. */
    struct spot spot;
    struct site_path *path; /* while it is leased */
    struct site_count *counted;
    int64_t window; /* the last in which placement has seen it */

    /* Calls to the fabric. */
    bool calling;
    bool unread; /* nothing is known until the next listing */
    int doubts;  /* calls that may yet take effect, the current one included */
    int64_t doubt_until, call_serial, rest_until;
    int64_t attach_began; /* 0 unless this broker made the call */

    /* Where it should be. */
    struct lease *lease;
    struct offer *offer;   /* that has it set aside */
    struct offer *coveter; /* that would like it later */
    struct order *move;
    struct host *aim;     /* of a move or a hint */
    struct host *heading; /* whose inbound list has it */
    struct host *pin;     /* see device_pin() */
    int64_t pin_epoch;
    struct host *home; /* of an owned device; see lend.h */
    bool fixed;        /* it never leaves its home */
    bool unwanted;     /* to be unplugged */
    bool hinted;       /* moved on a hint since its last lease */
    enum visit visit;

    /* Its health. */
    bool dirty;
    bool stalled;  /* its move has taken too long */
    bool vanished; /* the failure is a surprise removal */
    int strikes;
    char *drain, *failure;
    char *problem; /* according to the listing */
    int64_t drain_epoch;
    struct bench *bench; /* NULL until it is measured */

    /* What has been derived from the above. */
    enum device_state state;
    enum block block;
    int64_t since, used;
    GSequenceIter *shelved;
    int shelf_rank;
    int64_t shelf_time;
    struct shown shown;
    bool releasing, stranger, traveller, changed, unsaved;
};

/* A node's slot, bound to a device for the holds that share it. */
struct lease {
    struct host *host;
    struct stock *stock;
    int slot;
    struct device *device;
    GPtrArray *holds;
    GList link;    /* in its stock's queue while data is set */
    int64_t epoch; /* of the run that opened it */
    int64_t ended; /* when the last of its holds began to end */
    char *address; /* from an agent's grant, until its device is identified */
    char *trouble; /* why its last device was given up */
    bool moved;    /* its device was brought for it */
    bool lost, overdue;
};

struct want {
    int slot, type;
    struct host *host; /* NULL leaves the fabric to the broker */
    struct lease *lease;
};

/* A run's part on one node. */
struct hold {
    struct run *run;
    struct node *node;
    GArray *wants;
    int64_t generation;    /* 0 until it is granted */
    int64_t born, renewed; /* serials of `run` messages */
    int64_t began;         /* to wait, and from its grant on, to hold */
    bool ending, unsaved;
    bool grant_sent, deny_sent, revoke_sent; /* to the present agent */
    bool recall_sent;
};

struct run {
    struct task task;
    char *name;
    json_int_t job, uid, epoch;
    const char *account; /* see text_share() */
    GPtrArray *holds;
    int64_t deadline;    /* to be granted, or once failed, to be denied */
    int64_t session;     /* of the last controller that named it */
    int64_t told;        /* of the last controller that heard of its failure */
    int64_t ends;        /* by its time limit, or 0 */
    struct offer *offer; /* NULL unless it has wishes */
    char *failure, *denial;
    struct plan *plan; /* its circuits, or NULL */
    bool ended;
};

/* An administrator's change that has not been answered. */
struct order {
    struct task task;
    struct peer *peer; /* NULL once it has left */
    struct device *device;
    struct host *target; /* of a move */
    int64_t epoch, began;
    bool acked;
    char *failure;
};

enum peer_kind {
    PEER_NEW,
    PEER_CLIENT,
    PEER_AGENT,
    PEER_SWITCH,
    PEER_CONTROLLER,
};

/* Where a dry run has left a device. */
struct trial {
    const struct device *device;
    const struct host *host; /* NULL if it was displaced */
    bool pinned;
};

struct peer {
    void *link;
    enum peer_kind kind;
    struct node *node;
    struct element *element; /* that it programs with circuits */
    json_t *outbox;
    GList talking; /* in the core's queue while data is set */
    int listings;
    GList *trials;         /* of struct trial: one for a device, oldest first */
    struct review *review; /* a `reconcile` that has not been answered */
    struct node *asked;    /* the same for a `consent` */
    uid_t uid;
    bool vouched;          /* its uid is known */
    bool ranked, sees_all; /* the second is known once the first is set */
};

/* The jobs with wishes that wait, or have started and are not granted. */
struct market {
    struct task task;
    GPtrArray *offers;
    guint next;   /* in the present round of them, or 0 */
    bool stirred; /* since that began */
    int64_t work, rest_until;
};

struct core {
    const struct conf *conf;
    const struct core_effects *effects;
    void *data;
    int64_t now;
    int64_t term, began; /* as it was made */
    bool forgetful;      /* an earlier broker knew what the store does not */
    bool started;        /* the restored state has been settled once */
    int64_t serial;      /* orders events, and numbers generations */
    GQueue ready[TASK_KINDS];
    GSequence *timers;

    struct layout *layout; /* its `load` takes other traffic too */
    struct site *site;
    int64_t windows;

    struct domain *domains;
    struct node *nodes;
    struct host *hosts;
    struct circuits *circuits;
    GPtrArray *devices, *orders;
    bool sorted;
    GHashTable *names;   /* to the device; to NULL for one that is reserved */
    GHashTable *by_uuid; /* devices */
    GHashTable *runs;
    unsigned next_number[DEVICE_CLASSES];
    int agents;
    int degraded; /* devices */

    struct peer *controller;
    bool synced, mirror_afresh, mirror_ack;
    int64_t session, epoch, acked;
    unsigned public; /* a bit for each enum secret that all may see */
    GPtrArray *changed_domains, *changed_hosts, *changed_devices,
        *hinted_stocks;

    struct market market;
    GHashTable *wishes;     /* by their key */
    int64_t described;      /* rises when an attribute changes */
    json_t *attribute_uses; /* a count for each name */
    json_t *attribute_sets; /* that devices share, by their text */
    GHashTable *configured; /* attributes, by [type] or [device] section */

    json_t *waiting; /* slurmctld's last word on pending jobs, or NULL */
    GQueue events;   /* the oldest first */
    struct tally tally;

    GArray *changes; /* struct store_change */
    GPtrArray *unsaved_devices, *unsaved_holds;
    char *store_problem;
    bool standby_known, standby_up;
    int64_t save_after;
    GQueue reviews;
    GArray *calls;  /* these wait for the next save, */
    GQueue talking; /* and so do these peers' messages */
};
