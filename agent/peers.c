/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A verdict is true or false only on evidence, and null otherwise. As in the
 * kernel's drivers/pci/p2pdma.c, two devices have a direct path over PCIe if
 * they are below one switch and no bridge up to it redirects by ACS. */
#include "agent/peers.h"

#include "agent/device.h"
#include "agent/file.h"
#include "agent/work.h"
#include "common/paths.h"

enum {
    SWITCH_DEPTH = 2,    /* a root port, and the switch's upstream port */
    VENDOR_PATIENCE = 8, /* seconds; a step waits 10 past attach_timeout */
};

struct peers {
    struct inventory *inventory;
    json_t *verdicts;
    struct work *work;
    char *refusal;
    bool required;
};

struct members {
    size_t count;
    struct pci items[SLOT_MAX];
};

struct question {
    const struct vendor *vendor;
    struct members members;
    struct vendor_peers answer;
};

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* It takes both values. */
static void conclude(json_t *verdict, json_t *direct, json_t *reason)
{
    json_object_set_new(verdict, "direct", direct);
    json_object_set_new(verdict, "reason", reason);
}

/* A guest sees the ports that its hypervisor has made up. */
/* NOLINTBEGIN(clang-analyzer-unix.Stream): blind to g_autoptr */
static bool is_guest(const char *root)
{
    g_autofree char *path = g_strconcat(root, "/proc/cpuinfo", nullptr);
    g_autoptr(FILE) file = fopen(path, "re");
    char head[8192] = "";

    return file && fread(head, 1, sizeof(head) - 1, file) > 0 &&
           strstr(head, " hypervisor");
}
/* NOLINTEND(clang-analyzer-unix.Stream) */

/* Finds the depth of the lowest bridge that is above them all. */
static size_t shared_depth(char **const *chains, size_t count)
{
    for (size_t depth = 0;; depth++)
        for (size_t i = 0; i < count; i++)
            if (!chains[i][depth] ||
                strcmp(chains[i][depth], chains[0][depth]) != 0)
                return depth;
}

static const char *find_redirect(const char *root, char **const *chains,
                                 size_t count, size_t from)
{
    for (size_t i = 0; i < count; i++)
        for (char **bridge = chains[i] + from; *bridge; bridge++) {
            const struct pci pci = pci_at(root, *bridge);

            if (pci_redirects_peers(&pci))
                return *bridge;
        }
    return nullptr;
}

static void check_switch(const struct members *members, json_t *verdict)
{
    const char *root = members->items[0].root;
    char **chains[SLOT_MAX];

    for (size_t i = 0; i < members->count; i++)
        chains[i] = pci_bridges(&members->items[i]);
    const size_t depth = shared_depth(chains, members->count);
    const char *redirect =
        depth < SWITCH_DEPTH
            ? nullptr
            : find_redirect(root, chains, members->count, depth - 1);
    if (redirect)
        conclude(verdict, json_false(),
                 json_sprintf("ACS on bridge %s sends their traffic through "
                              "the root complex",
                              redirect));
    else if (depth >= SWITCH_DEPTH)
        conclude(verdict, json_true(),
                 json_sprintf("they are below switch %s, and ACS does not "
                              "redirect",
                              chains[0][depth - 1]));
    else if (depth == 0 && !is_guest(root))
        conclude(verdict, json_false(),
                 json_string("they are not below one PCIe switch"));
    for (size_t i = 0; i < members->count; i++)
        g_strfreev(chains[i]);
}

/* Finds the devices in the group of the place at `first`, if none is earlier.
 */
static void find_members(const char *root, const json_t *grant, size_t first,
                         struct members *members)
{
    const json_t *places = json_object_get(grant, "places");
    const json_t *slots = json_object_get(grant, "slots");
    const char *group = text_at(json_array_get(places, first), "peer_group");

    members->count = 0;
    for (size_t i = 0; group && i < MIN(json_array_size(slots), SLOT_MAX);
         i++) {
        if (g_strcmp0(text_at(json_array_get(places, i), "peer_group"), group))
            continue;
        if (i < first)
            return;
        members->items[members->count++] =
            pci_at(root, text_at(json_array_get(slots, i), "address"));
    }
}

static void judge(struct peers *peers)
{
    const json_t *verdict = json_array_get(peers->verdicts, 0);

    if (!peers->required || !json_is_false(json_object_get(verdict, "direct")))
        return;
    peers->refusal = g_strdup_printf(
        "--gpu-peer: the devices of peer group %s have no direct path: %s",
        text_at(verdict, "group"), text_at(verdict, "reason"));
    g_warning("%s", peers->refusal);
}

static bool ask_vendor(void *block, struct err *err)
{
    struct question *question = block;

    return question->vendor->peers(question->members.items,
                                   question->members.count, &question->answer,
                                   err);
}

/* A link of the vendor's own does not go through PCIe, so it outranks ACS. */
static void on_answer(void *owner, const void *block, const char *failure)
{
    struct peers *peers = owner;
    const struct vendor_peers *answer =
        &((const struct question *)block)->answer;
    json_t *verdict = json_array_get(peers->verdicts, 0);

    peers->work = nullptr;
    if (failure)
        g_message("peer group %s: %s", text_at(verdict, "group"), failure);
    else if (answer->obstacle[0])
        conclude(verdict, json_false(), json_string(answer->obstacle));
    else if (answer->linked)
        conclude(verdict, json_true(),
                 json_string("the driver has a link between each two"));
    else if (answer->unlinked &&
             g_strcmp0(text_at(verdict, "kind"), "nvlink") == 0)
        conclude(verdict, json_false(),
                 json_string("the driver has no link between two of them"));
    judge(peers);
    inventory_touch(peers->inventory);
}

static const struct work_kind vendor_work = {
    "asking for peer status", WORK_PROCESS, ask_vendor, on_answer};

/* The vendor of them all, or NULL. */
static const struct vendor *vendor_of(const struct members *members)
{
    const struct vendor *vendor = vendor_find(pci_id(&members->items[0]));

    for (size_t i = 1; i < members->count; i++)
        if (vendor_find(pci_id(&members->items[i])) != vendor)
            return nullptr;
    return vendor;
}

static void check_group(struct peers *peers, const json_t *place,
                        struct question *question)
{
    const char *kind = text_at(place, "peer_kind");
    json_t *verdict = json_pack("{s:s, s:s?, s:n, s:s}", "group",
                                text_at(place, "peer_group"), "kind", kind,
                                "direct", "reason", "the node cannot tell");

    json_array_append_new(peers->verdicts, verdict);
    if (g_strcmp0(kind, "switch") == 0)
        check_switch(&question->members, verdict);
    if (!peers->required || json_array_size(peers->verdicts) > 1 ||
        g_strcmp0(kind, "ring") == 0)
        return;
    question->vendor = vendor_of(&question->members);
    if (question->vendor && question->vendor->peers)
        peers->work = work_start(&vendor_work, question, sizeof(*question),
                                 VENDOR_PATIENCE, peers);
}

struct peers *peers_check(struct inventory *inventory, const json_t *grant)
{
    struct peers *peers = g_new(struct peers, 1);
    struct question question = {};
    json_t *place = nullptr;
    size_t i = 0;

    *peers = (struct peers){
        .inventory = inventory,
        .verdicts = json_array(),
        .required = json_is_true(json_object_get(grant, "peers_required")),
    };
    json_array_foreach (json_object_get(grant, "places"), i, place) {
        find_members(inventory->root, grant, i, &question.members);
        if (question.members.count > 1)
            check_group(peers, place, &question);
    }
    if (!peers->work)
        judge(peers);
    return peers;
}

void peers_free(struct peers *peers)
{
    if (!peers)
        return;
    if (peers->work)
        work_cancel(peers->work);
    json_decref(peers->verdicts);
    g_free(peers->refusal);
    g_free(peers);
}

bool peers_allow(const struct peers *peers)
{
    return !peers->work && !peers->refusal;
}

const char *peers_refusal(const struct peers *peers)
{
    return peers ? peers->refusal : nullptr;
}

json_t *peers_verdicts(const struct peers *peers)
{
    return peers->verdicts;
}
