/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Answers `hotgres reconcile`: where the records differ from a fresh listing of
 * each fabric, from the agents and from Slurm. Mending them is the core's
 * everyday work; the listing that a dry run asks for is left out of it. */
#include "broker/state.h"

enum {
    DIFFERENCES_MAX = 500 /* in an answer, so that it fits one message */
};

struct review {
    struct peer *peer;
    int64_t serial; /* listings that began before it are too old */
    bool *listed;   /* by fabric */
    json_t *differences;
    int total;
};

G_GNUC_PRINTF(5, 6)
static void note(struct review *review, const char *source, const char *subject,
                 const char *remedy, const char *format, ...)
{
    g_autofree char *bounded = nullptr;
    va_list args;

    if (review->total++ >= DIFFERENCES_MAX)
        return;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    text_set(&bounded, text);
    json_array_append_new(review->differences,
                          json_pack("{s:s, s:s, s:s, s:s}", "source", source,
                                    "subject", subject, "difference", bounded,
                                    "remedy", remedy));
}

static const char *place(const struct host *host)
{
    return host ? host->node->name : "no node";
}

static void compare_entry(const struct core *core, struct review *review,
                          const struct domain *domain,
                          const struct fabric_device *listed)
{
    const struct device *device =
        g_hash_table_lookup(domain->devices, listed->id);
    const struct host *host =
        listed->host ? g_hash_table_lookup(domain->hosts, listed->host)
                     : nullptr;
    const bool foreign = listed->host && !host;

    if (!device) {
        if (!foreign &&
            domain_type_of(core, domain, listed->id,
                           conf_find_pci_id(core->conf, listed->pci_id)) >= 0)
            note(review, "fabric", listed->id, "adopt it",
                 "not recorded, and wired to %s", place(host));
    } else if (device_in_doubt(device)) {
        note(review, "fabric", device->name, "wait for the call or its bound",
             "a call has an unknown outcome");
    } else if (foreign) {
        note(review, "fabric", device->name, "leave it alone",
             "wired to %s, which no [hosts] section has", listed->host);
    } else if (host != device->host && !device->calling &&
               device->call_serial < domain->list_serial) {
        note(review, "fabric", device->name,
             device_is_granted(device) ? "follow it, and requeue its job"
                                       : "follow it",
             "recorded on %s, but wired to %s", place(device->host),
             place(host));
    }
}

static void compare_fabric(const struct core *core, struct review *review,
                           const struct domain *domain,
                           const struct fabric_inventory *inventory)
{
    g_autoptr(GHashTable) ids = text_table_new(nullptr);

    if (!inventory) {
        note(review, "fabric", domain->conf->section.name, "wait for it",
             "it is down: %s", domain->problem);
        return;
    }
    FOR_EACH (struct fabric_device, listed, inventory->devices) {
        g_hash_table_add(ids, listed->id);
        compare_entry(core, review, domain, listed);
    }
    FOR_EACH (struct device, device, core->devices)
        if (device->stock->domain == domain &&
            !g_hash_table_contains(ids, device->id))
            note(review, "fabric", device->name, "give it to nobody",
                 "recorded, but missing from the fabric");
}

static void compare_node(struct review *review, const struct node *node)
{
    guint wired = 0;

    for (size_t i = 0; i < node->host_count; i++)
        FOR_EACH (struct device, device, node->hosts[i].wired) {
            wired++;
            if (node->synced && device->wiring == WIRING_PLUGGED &&
                !device->sighting)
                note(review, "agent", device->name,
                     device->anonymous ? "unplug it by hand"
                                       : "look for it, then unplug it",
                     "wired to %s, but not recognised there", node->name);
        }
    if (!node->synced && wired > 0)
        note(review, "agent", node->name,
             node->fenced ? "unplug them" : "wait for the agent, or a fence",
             "its agent is away, with %u of the pool's devices", wired);
    FOR_EACH (struct sighting, sighting, node->sightings)
        if (sighting->ghost)
            note(review, "agent", node->name, "eject it",
                 "it still has %s, which the fabric has taken",
                 sighting->address);
    FOR_EACH (struct hold, hold, node->holds)
        if (hold->ending)
            note(review, "slurm", node->name, "revoke them",
                 "job %lld has ended, and still has devices", hold->run->job);
        else if (!hold->generation || hold->run->failure)
            note(review, "slurm", node->name,
                 hold->run->failure ? "requeue it" : "attach them",
                 "job %lld runs, and lacks devices", hold->run->job);
}

void reconcile_forget(struct core *core, struct peer *peer)
{
    struct review *review = g_steal_pointer(&peer->review);

    if (!review)
        return;
    g_queue_remove(&core->reviews, review);
    json_decref(review->differences);
    g_free(review->listed);
    g_free(review);
}

static void answer_if_complete(struct core *core, struct review *review)
{
    for (size_t i = 0; i < core->conf->fabric_count; i++)
        if (!review->listed[i])
            return;
    for (size_t i = 0; i < core->conf->node_count; i++)
        compare_node(review, &core->nodes[i]);
    if (!core->synced)
        note(review, "slurm", "slurmctld", "keep every lease",
             "it is not connected");
    if (core->store_problem)
        note(review, "store", "store", "grant and move nothing",
             "it cannot be written: %s", core->store_problem);
    core->effects->send(review->peer->link,
                        json_pack("{s:s, s:O, s:i}", "op", "differences",
                                  "differences", review->differences, "total",
                                  review->total));
    reconcile_forget(core, review->peer);
}

static void ask_fabric(struct core *core, struct domain *domain, bool dry)
{
    const bool needed = domain->urgent || domain->listing || !domain->up;

    domain_read_back(core, domain);
    domain->looking = dry && !needed;
}

void reconcile_listed(struct core *core, struct domain *domain,
                      const struct fabric_inventory *inventory)
{
    for (GList *i = core->reviews.head, *next = nullptr; i; i = next) {
        struct review *review = i->data;

        next = i->next;
        if (review->listed[domain->index] ||
            domain->list_serial < review->serial)
            continue;
        review->listed[domain->index] = true;
        compare_fabric(core, review, domain, inventory);
        answer_if_complete(core, review);
    }
}

static void survey_agents(struct core *core)
{
    for (size_t i = 0; i < core->conf->node_count; i++)
        if (core->nodes[i].synced)
            peer_send(core, core->nodes[i].agent,
                      json_pack("{s:s, s:I}", "op", "survey", "serial",
                                (json_int_t)core->serial));
}

bool reconcile_request(struct core *core, struct peer *peer, json_t *message,
                       struct err *err)
{
    if (peer->review)
        return err_set(err, "the last one has not been answered");
    const bool dry = json_is_true(json_object_get(message, "dry_run"));
    struct review *review = peer->review = g_new(struct review, 1);
    *review = (struct review){
        .peer = peer,
        .serial = ++core->serial,
        .listed = g_new0(bool, core->conf->fabric_count + 1),
        .differences = json_array(),
    };
    g_queue_push_tail(&core->reviews, review);
    for (size_t i = 0; i < core->conf->fabric_count; i++)
        ask_fabric(core, &core->domains[i], dry);
    if (!dry)
        survey_agents(core);
    answer_if_complete(core, review);
    return true;
}
