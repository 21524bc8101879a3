/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A device is lent only while its home's agent is connected and says so. That
 * is not stored: a new broker lends nothing until it has heard it again. Jobs
 * that already run outlast a short silence, such as a restart. */
#include "broker/lend.h"

#include "broker/history.h"

enum {
    SILENCE = 30 * SECOND
};

enum loan {
    LOAN_UNKNOWN,
    LOAN_OPEN,
    LOAN_CLOSED,
};

struct lender {
    const struct conf_lender *conf;
    GPtrArray *devices;
    enum loan loan;
    enum loan known;    /* the last that was not unknown */
    char *reason;       /* why it is not open */
    int64_t silent;     /* since when the agent has been away, or 0 */
    struct peer *asker; /* whose `consent` the agent has not answered */
};

static struct lender *lender_of(const struct device *device)
{
    return device->home ? device->home->node->lender : nullptr;
}

static void set_loan(struct core *core, struct lender *lender, enum loan loan,
                     const char *reason)
{
    const enum loan was = lender->loan;
    const enum loan known = lender->known;

    text_set(&lender->reason, reason);
    lender->loan = loan;
    if (loan == was)
        return;
    if (loan != LOAN_UNKNOWN)
        lender->known = loan;
    FOR_EACH (struct device, device, lender->devices) {
        if (known != LOAN_UNKNOWN && known != lender->known)
            history_device(core,
                           loan == LOAN_OPEN ? ACTION_LENT : ACTION_RECLAIMED,
                           device, reason);
        device_touch(core, device);
    }
}

void lend_expect(struct core *core, const struct conf_device *named)
{
    struct node *node = node_find(core, named->home);

    if (!node || node->lender)
        return;
    node->lender = g_new0(struct lender, 1);
    node->lender->conf = core->conf->nodes[node - core->nodes].lender;
    node->lender->devices = g_ptr_array_new();
}

void lend_adopt(struct core *core, struct device *device)
{
    const struct domain *domain = device->stock->domain;
    const struct conf_device *named =
        g_hash_table_lookup(domain->named, device->id);
    struct node *node = named ? node_find(core, named->home) : nullptr;

    if (!node)
        return;
    device->home = host_find(node, domain);
    device->fixed = conf_is_fixed(domain->conf);
    g_ptr_array_add(node->lender->devices, device);
    task_wake(core, &node->task);
}

void lend_free(struct lender *lender)
{
    if (!lender)
        return;
    g_ptr_array_unref(lender->devices);
    g_free(lender->reason);
    g_free(lender);
}

static bool is_seen_owned(const struct device *device)
{
    return device->sighting && device->sighting->state == SIGHTING_OWNED;
}

const char *lend_refusal(const struct device *device)
{
    const struct lender *lender = lender_of(device);

    if (lender && lender->loan != LOAN_OPEN)
        return lender->reason ? lender->reason : "its home's agent is away";
    return is_seen_owned(device) ? "its owner has it" : nullptr;
}

struct host *lend_homing(const struct device *device)
{
    return device->home &&
                   (device->fixed || (lender_of(device)->loan == LOAN_CLOSED &&
                                      !device->unwanted))
               ? device->home
               : nullptr;
}

bool lend_is_returned(const struct device *device)
{
    return is_seen_owned(device) ||
           (device->home && lender_of(device)->loan != LOAN_OPEN &&
            !device->home->node->synced);
}

const char *lend_owner(const struct device *device)
{
    return device->home ? lender_of(device)->conf->owner : nullptr;
}

static char *explain(const struct device *device)
{
    return g_strdup_printf("%s goes back to its owner: %s", device->name,
                           lend_refusal(device));
}

static void end_runs(struct core *core, const struct device *device)
{
    g_autofree char *reason = explain(device);

    FOR_EACH (struct hold, hold, device->lease->holds)
        if (!hold->ending)
            run_fail(core, hold->run, "%s", reason);
}

void lend_step(struct core *core, struct node *node)
{
    struct lender *lender = node->lender;

    if (!node->synced && lender->loan != LOAN_CLOSED) {
        if (!lender->silent)
            lender->silent = core->now;
        if (task_due(core, &node->task, lender->silent + SILENCE))
            set_loan(core, lender, LOAN_CLOSED, nullptr);
    } else if (node->synced && lender->loan == LOAN_UNKNOWN) {
        set_loan(core, lender, LOAN_CLOSED,
                 "its home's hotgres.conf has no such [lender]");
    }
    FOR_EACH (struct device, device, lender->devices)
        if (device->lease && lender->loan == LOAN_CLOSED)
            end_runs(core, device);
}

void lend_recall(struct core *core, struct hold *hold)
{
    for (guint i = 0; hold->generation && i < hold->wants->len; i++) {
        const struct device *device = hold_at(hold, i)->lease->device;
        const struct lender *lender = device ? lender_of(device) : nullptr;

        if (hold->recall_sent || !lender || lender->loan != LOAN_CLOSED)
            continue;
        g_autofree char *reason = explain(device);
        hold->recall_sent = true;
        peer_send(core, hold->node->agent,
                  json_pack("{s:s, s:s, s:s, s:i}", "op", "recall", "run",
                            hold->run->name, "reason", reason, "grace",
                            lender->conf->grace));
    }
}

static void answer(struct core *core, struct lender *lender, json_t *message)
{
    lender->asker->asked = nullptr;
    peer_send(core, g_steal_pointer(&lender->asker), message);
}

bool lend_on_lending(struct core *core, struct peer *peer, json_t *message,
                     struct err *err)
{
    struct lender *lender = peer->node->lender;
    int lent = 0;

    if (!peer_unpack(message, err, "{s:b}", "lent", &lent))
        return false;
    if (!lender)
        return true;
    lender->silent = 0;
    set_loan(core, lender, lent ? LOAN_OPEN : LOAN_CLOSED,
             text_of(message, "reason"));
    task_wake(core, &peer->node->task);
    if (lender->asker && json_is_true(json_object_get(message, "asked")))
        answer(core, lender, json_incref(message));
    return true;
}

static const char *why_not_ask(const struct core *core, const struct peer *peer,
                               const struct node *node)
{
    if (!node || !node->lender)
        return "no [device] section has that node as its home";
    if (!core->effects->permits(peer->link, CORE_ROLE_ADMIN) &&
        !(peer->vouched &&
          conf_is_root_or(node->lender->conf->owner, peer->uid)))
        return "permission denied: only its owner, root and the admins of "
               "hotgres.conf may";
    if (!node->synced)
        return "its agent is not connected";
    return node->lender->asker || peer->asked ? "another request is under way"
                                              : nullptr;
}

bool lend_on_consent(struct core *core, struct peer *peer, json_t *message,
                     struct err *err)
{
    g_autofree char *name = nullptr;
    const char *given = nullptr;
    int allow = 0;

    if (!peer_unpack(message, err, "{s:s, s:b}", "node", &given, "allow",
                     &allow))
        return false;
    text_set(&name, given);
    struct node *node = node_find(core, name);
    const char *obstacle = why_not_ask(core, peer, node);
    if (obstacle) {
        core->effects->send(
            peer->link,
            json_pack("{s:s, s:o}", "op", "error", "message",
                      json_sprintf("cannot %s the devices of %s: %s",
                                   allow ? "lend" : "reclaim", name,
                                   obstacle)));
        return true;
    }
    node->lender->asker = peer;
    peer->asked = node;
    peer_send(core, node->agent,
              json_pack("{s:s, s:b}", "op", "consent", "allow", allow));
    return true;
}

void lend_forget(struct core *core, struct peer *peer)
{
    struct lender *lender = peer->node ? peer->node->lender : nullptr;

    if (peer->asked)
        peer->asked->lender->asker = nullptr;
    if (!lender)
        return;
    if (lender->loan == LOAN_OPEN)
        set_loan(core, lender, LOAN_UNKNOWN, nullptr);
    text_set(&lender->reason, nullptr);
    if (lender->asker)
        answer(core, lender,
               json_pack("{s:s, s:s}", "op", "error", "message",
                         "the node's agent left without an answer"));
}
