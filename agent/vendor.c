/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The list of vendors, and the table for a device of any other: its nodes are
 * those that sysfs shows, and its memory is its prefetchable BARs. An RDMA NIC
 * of any vendor is one of those, less the nodes that manage its network. */
#include "agent/vendor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    WORDS_PER_PAGE = 512,
    SAMPLES_MAX = 1 << 16,
    /* The fixed numbers of /dev/infiniband/uverbsN. */
    VERBS_MAJOR = 231,
    VERBS_FIRST = 192,
    VERBS_LAST = 223,
};

const struct vendor *vendor_find(uint32_t pci_id)
{
    static const struct vendor *const vendors[] = {&vendor_amd, &vendor_nvidia};

    for (size_t i = 0; i < G_N_ELEMENTS(vendors); i++)
        if (vendors[i]->id == pci_id >> 16)
            return vendors[i];
    return &vendor_other;
}

static bool read_facts(const struct pci *pci, struct facts *facts,
                       struct err *err)
{
    /* Virtual functions repeat the serial number of their card. */
    const uint64_t serial = pci_has(pci, "physfn") ? 0 : pci_serial(pci);

    if (serial)
        g_snprintf(facts->uuid, sizeof(facts->uuid),
                   "PCI-%08x-%016" G_GINT64_MODIFIER "x", pci_id(pci), serial);
    pci_find_nodes(pci, &facts->own);
    return facts->own.count > 0 ||
           err_set(err, "its driver has made no character device");
}

/* Writes are posted and may be dropped unseen, while reads are slow: so one
 * word of each page is read back, or in a large BAR of evenly spaced pages. */
static bool zero(volatile uint64_t *words, size_t count)
{
    const size_t stride = MAX(WORDS_PER_PAGE, count / SAMPLES_MAX);

    for (size_t i = 0; i < count; i++)
        words[i] = 0;
    atomic_thread_fence(memory_order_seq_cst);
    for (size_t i = 0; i < count; i += stride)
        if (words[i] != 0)
            return false;
    return true;
}

static bool overwrite_bar(const struct pci *pci, int index, const char *suffix,
                          size_t size, struct err *err)
{
    g_autofree char *name = g_strdup_printf("resource%d%s", index, suffix);
    g_autofree char *path = pci_path(pci, name);
    const int fd = open(path, O_RDWR | O_CLOEXEC);

    if (fd < 0)
        return err_set(err, "open %s: %s", name, strerror(errno));
    void *memory =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    const int cause = errno;
    close(fd);
    if (memory == MAP_FAILED)
        return err_set(err, "map %s: %s", name, strerror(cause));
    const bool zeroed = zero(memory, size / sizeof(uint64_t));
    munmap(memory, size);
    return zeroed || err_set(err, "BAR %d does not keep zeros", index);
}

static bool overwrite(const struct pci *pci, struct err *err)
{
    struct pci_bar bars[PCI_BARS];
    bool found = false;

    if (!pci_read_bars(pci, bars, err))
        return false;
    for (int i = 0; i < PCI_BARS; i++) {
        if (!bars[i].memory || !bars[i].prefetchable)
            continue;
        /* Combined writes fill whole packets, but not every kernel has them. */
        if (!overwrite_bar(pci, i, "_wc", bars[i].size, err) &&
            !overwrite_bar(pci, i, "", bars[i].size, err))
            return false;
        found = true;
    }
    return found || err_set(err, "it has no prefetchable BAR to overwrite; if "
                                 "it keeps nothing of its user's, set "
                                 "clear = none for its type");
}

const struct vendor vendor_other = {
    .read = read_facts,
    .overwrite = overwrite,
};

static bool read_nic(const struct pci *pci, struct facts *facts,
                     struct err *err)
{
    struct devnodes *own = &facts->own;
    size_t kept = 0;

    if (!read_facts(pci, facts, err))
        return false;
    for (size_t i = 0; i < own->count; i++)
        if (strstr(own->items[i].path, "/uverbs"))
            own->items[kept++] = own->items[i];
    own->count = kept;
    return kept > 0 || err_set(err, "its driver has made no verbs device");
}

const struct vendor *vendor_for(const struct conf_type *type)
{
    static const struct vendor nic = {
        .guard = {VERBS_MAJOR, VERBS_FIRST, VERBS_LAST},
        .read = read_nic,
    };

    return type->class == DEVICE_NIC ? &nic : vendor_find(type->pci_id);
}
