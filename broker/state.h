/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the core's files offer each other. All of it runs on the main thread. */
#pragma once

#include "broker/objects.h"

/* A message's handler; see core_receive(). */
struct handler {
    const char *op;
    bool (*handle)(struct core *core, struct peer *peer, json_t *message,
                   struct err *err);
};

/* task.c */
void task_wake(struct core *core, struct task *task);
/* Whether the time has come. If not, the task will be woken then. */
bool task_due(struct core *core, struct task *task, int64_t when);
void task_cancel(struct core *core, struct task *task);
/* Runs steps until none is left to run, and returns when the next is due. */
int64_t task_run_all(struct core *core);

/* text.c */
/* Keeps a valid, bounded copy, and tells whether the field changed. */
bool text_set(char **field, const char *value);
/* The same for a text that many objects have: equal ones share their memory,
 * until the last field is set to NULL. */
void text_share(const char **field, const char *value);
const char *text_of(const json_t *object, const char *key);
json_int_t number_of(const json_t *object, const char *key);
/* Its keys are compared without regard to letter case. */
GHashTable *text_table_new(GDestroyNotify free_key);
/* The index of the word in a list that ends with NULL, or -1. */
int text_find(const char *const *words, const char *word);

/* peer.c */
void peer_send(struct core *core, struct peer *peer, json_t *message);
void peer_flush(struct core *core, struct peer *peer);
bool peer_unpack(json_t *message, struct err *err, const char *format, ...);

/* core.c */
struct domain *domain_find(struct core *core, const char *name);
struct node *node_find(struct core *core, const char *name);
struct host *host_find(const struct node *node, const struct domain *domain);
int64_t core_attach_timeout(const struct core *core);

/* persist.c */
/* Takes the row. */
void persist_row(struct core *core, enum store_table table, bool remove,
                 json_t *row);
void persist_domain(struct core *core, const struct domain *domain);
void persist_host(struct core *core, const struct host *host);
void persist_device(struct core *core, struct device *device);
void persist_hold(struct core *core, struct hold *hold);
void persist_release(struct core *core, struct hold *hold);
/* Whether all that has changed is now durable. */
bool persist_commit(struct core *core);

/* inventory.c */
void domain_step(struct core *core, struct domain *domain);
void domain_read_back(struct core *core, struct domain *domain);
/* Takes it that a call may be out for any device, from before this core. */
void inventory_distrust(struct core *core);
/* The type that the configuration gives, else the fallback; -1 if ignored. */
int domain_type_of(const struct core *core, const struct domain *domain,
                   const char *id, int fallback);

/* device.c */
/* The name is kept unless it is NULL, taken or configured otherwise. */
struct device *device_new(struct core *core, struct stock *stock,
                          const char *id, const char *name);
void device_free(void *device);
/* Wakes all that depends on the device. Also call it before cutting a tie. */
void device_touch(struct core *core, struct device *device);
void device_set_uuid(struct core *core, struct device *device,
                     const char *uuid);
void device_set_parent(struct core *core, struct device *device);
void device_set_stock(struct core *core, struct device *device,
                      struct stock *stock);
void device_set_wiring(struct core *core, struct device *device,
                       enum wiring wiring, struct host *host);
void device_look_for(struct core *core, struct device *device);
void device_fail(struct core *core, struct device *device, const char *reason);
void device_blame(struct core *core, struct device *device, const char *reason,
                  bool refused);
void device_drop_aim(struct core *core, struct device *device,
                     const char *reason);

/* status.c */
bool host_is_up(const struct host *host);
/* NULL if there is none. `named` lets the text name a user and a command. */
const char *node_staleness(const struct node *node, bool named);
/* Why it is not up, if its fabric or its agent has said; else NULL. */
const char *host_problem(const struct host *host, bool named);
bool device_in_doubt(const struct device *device);
/* Why its host cannot be made to give it up, or NULL. */
const char *device_anchor(const struct device *device);
/* The device whose drain reaches this one, or NULL. */
const struct device *device_drainer(const struct device *device);
enum block device_block(const struct device *device, const char **reason);
bool device_is_idle(const struct core *core, const struct device *device);
bool device_is_ready(const struct device *device, const struct host *host);
bool device_is_granted(const struct device *device);
/* The offer that has it or a rival set aside, or NULL. */
const struct offer *device_claimant(const struct device *device);
/* Whether a lease of a job without wishes may have it, if only as its last
 * resort. */
bool device_is_for_all(const struct device *device);
/* The host that it is pinned to, unless it is failed or drained. */
struct host *device_pin(const struct device *device);
/* Where it should be wired, or NULL. */
struct host *device_target(const struct device *device);
/* The devices that cannot be plugged in while this one is. */
struct device *const *device_rivals(const struct device *device, size_t *count);
/* The best of that rank on the stock's shelf, or NULL. */
struct device *device_first_of_rank(const struct stock *stock,
                                    enum shelf_rank rank);
/* Brings its state, its place on the shelf and its mirror up to date. */
void device_derive(struct core *core, struct device *device);

/* move.c */
/* Whether a device without a UUID could be sent there at once. */
bool node_takes_stranger(const struct node *node);
void device_step(struct core *core, struct device *device);

/* identify.c */
void identify_all(struct core *core, struct node *node);
bool identify_may_be(const struct core *core, const struct sighting *sighting,
                     const struct device *device);
void identify_forget(struct core *core, struct sighting *sighting);

/* introduce.c */
bool introduce_is_due(const struct device *device);
bool introduce_is_visiting(const struct device *device);
/* Each sends a stranger on its visit wherever one can be received. */
void introduce_to(struct core *core, struct host *host);
void introduce_all(struct core *core, const struct domain *domain);
void introduce_review(struct core *core, struct device *device);

/* agent.c */
extern const struct handler agent_handlers[];
void agent_leave(struct core *core, struct node *node);
void agent_eject(struct core *core, struct node *node,
                 struct sighting *sighting);
struct sighting *sighting_find(const struct node *node, const char *address);
void sighting_free(void *sighting);

/* node.c */
void node_step(struct core *core, struct node *node);

/* fence.c */
/* For a node whose agent has not synced. */
void fence_step(struct core *core, struct node *node);
/* Calls that a failing store has held back are about to be made. */
void fence_doubt(struct core *core);
/* Its agent has connected. */
void fence_lift(struct node *node);
/* The peer is the administrator who says so, or NULL for fence_command. */
void fence_node(struct core *core, struct node *node, const struct peer *peer);

/* reconcile.c */
bool reconcile_request(struct core *core, struct peer *peer, json_t *message,
                       struct err *err);
/* Takes each listing before it is applied; NULL for one that failed. */
void reconcile_listed(struct core *core, struct domain *domain,
                      const struct fabric_inventory *inventory);
void reconcile_forget(struct core *core, struct peer *peer);

/* wish.c */
/* Something has changed that a wish may read of a device. */
void wish_redescribe(struct core *core);
/* Whether the device is only for jobs with some wish. */
bool wish_guards(const struct device *device);

/* offer.c */
void offers_step(struct core *core);
/* Has the waiting jobs looked at again. */
void offers_wake(struct core *core);
/* Whether slurmctld may count on its devices. */
bool offer_is_binding(const struct offer *offer);
/* The offer that decides the lease's device, or NULL. */
struct offer *lease_offer(const struct lease *lease);
void offer_serve(struct core *core, struct offer *offer, struct lease *lease);
/* Why the run's wishes keep it from its grant, or NULL. */
const char *offer_obstacle(struct core *core, struct run *run);
/* Its run is granted, or never will be. These two take NULL. */
void offer_close(struct core *core, struct offer *offer);
void offer_free(struct core *core, struct offer *offer);

/* ask.c */
bool ask_request(struct core *core, struct peer *peer, json_t *message,
                 struct err *err);
bool ask_withdraw(struct core *core, struct peer *peer, json_t *message,
                  struct err *err);
/* Takes a `run` message, once the run has its holds. */
void ask_start(struct core *core, struct run *run, json_t *message);
/* Drops what earlier connections of slurmctld asked for. */
void ask_forget_stale(struct core *core);
json_t *ask_report(struct core *core, struct peer *peer, json_int_t job);

/* match.c: each fails with the cause for the client. */
json_t *match_check(struct core *core, json_t *message, struct err *err);
bool match_list(struct core *core, struct peer *peer, json_t *message,
                struct err *err);

/* lease.c */
/* The fabric that is likeliest to serve the type, when no run has named one. */
struct host *lease_likely_host(const struct node *node, int type);
struct lease *lease_find(const struct node *node, int slot);
/* Joins the lease on the want's slot, and opens it if there is none. */
void lease_join(struct core *core, struct hold *hold, struct want *want);
bool lease_admits(const struct lease *lease, const struct hold *hold,
                  const struct want *want);
void lease_leave(struct core *core, struct hold *hold, struct want *want);
void lease_bind(struct core *core, struct lease *lease, struct device *device);
void lease_unbind(struct core *core, struct lease *lease, const char *trouble);
/* The device is no longer there for the lease: its runs fail if granted. */
void lease_lose(struct core *core, struct lease *lease, const char *cause);
void lease_review(struct core *core, struct lease *lease);
bool lease_is_granted(const struct lease *lease);
bool lease_is_ending(const struct lease *lease);
bool lease_wants_device(const struct lease *lease);

/* place.c */
void place_on_node(struct core *core, struct node *node);
int place_spare_room(const struct host *host);
void place_make_room(struct core *core, struct host *host);
/* Where the device would be after the trials. */
const struct host *place_after(const GList *trials,
                               const struct device *device);
/* Adds a trial. Returns the device that would leave to make room, or NULL. */
const struct device *place_try(GList **trials, const struct trial *trial);
void stock_step(struct core *core, struct stock *stock);

/* run.c */
struct run *run_get(struct core *core, const char *name, json_int_t job,
                    json_int_t uid);
void run_fail(struct core *core, struct run *run, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
void run_deny(struct core *core, struct run *run, const char *reason);
bool run_awaits_grant(const struct run *run);
void run_end(struct core *core, struct run *run);
void run_free(struct core *core, struct run *run);
void run_step(struct core *core, struct run *run);

/* hold.c */
struct hold *hold_find(const struct node *node, const struct run *run);
struct hold *hold_get(struct core *core, struct run *run, struct node *node);
/* Finds or adds the want for a slot. It is valid until the next is added. */
struct want *hold_want(struct hold *hold, int slot, int type,
                       struct host *host);
/* Whether the other is of the same job, or of one that goes on. */
bool hold_may_share(const struct hold *hold, const struct hold *other);
void hold_leave_leases(struct core *core, struct hold *hold);
void hold_end(struct core *core, struct hold *hold);
void hold_free(struct core *core, struct hold *hold);
void hold_tell_agent(struct core *core, struct hold *hold);

static inline struct want *hold_at(const struct hold *hold, size_t index)
{
    return &g_array_index(hold->wants, struct want, index);
}

/* controller.c */
extern const struct handler controller_handlers[];
void controller_leave(struct core *core);

/* mirror.c */
void mirror_note_domain(struct core *core, struct domain *domain);
void mirror_note_host(struct core *core, struct host *host);
void mirror_note_device(struct core *core, struct device *device);
void mirror_publish(struct core *core);

/* privacy.c */
enum secret {
    SECRET_JOBS,
    SECRET_USAGE,
};
void privacy_learn(struct core *core, const json_t *hello);
/* Whether the peer may see the jobs or usage of the user `owner`, or of an
 * unknown user if that is -1. Whatever shows a job or a user asks here. */
bool privacy_allows(const struct core *core, struct peer *peer,
                    enum secret secret, json_int_t owner);

/* metrics.c */
void metrics_observe(struct histogram *histogram, int64_t duration);

/* report.c */
extern const char *const report_states[STATES];
json_t *report_device(const struct core *core, struct peer *peer,
                      const struct device *device);
void report_sort(struct core *core);
/* The same, with what is too long for a list of the whole pool. */
json_t *report_in_full(const struct core *core, struct peer *peer,
                       const struct device *device);
json_t *report_info(const struct core *core);
void report_all_devices(struct core *core, struct peer *peer, bool brief);

/* admin.c */
extern const struct handler admin_handlers[];
void order_step(struct core *core, struct order *order);
void order_free(void *order);
