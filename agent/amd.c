/* SPDX-License-Identifier: GPL-2.0-or-later */
/* AMD GPUs under amdgpu. Jobs get the render node and /dev/kfd, which lets a
 * process reach only the GPUs whose render nodes it may open. */
#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "agent/file.h"
#include "agent/vendor.h"
#include "agent/vram.h"

enum {
    AMD = 0x1002,
    DRM_MAJOR = 226,
    RENDER_FIRST = 128,
    RENDER_LAST = 191,
};

/* Of the kernel's include/uapi/drm/amdgpu_drm.h. */
struct gem_create {
    uint64_t size, alignment, domains, flags;
};
#define GEM_CREATE _IOWR('d', 0x40, struct gem_create)
enum {
    DOMAIN_VRAM = 0x4,
    NO_CPU_ACCESS = 1 << 1,
    VRAM_CLEARED = 1 << 3,
};

enum {
    CHUNK_MAX = 1 << 30,
    CHUNK_MIN = 2 << 20,
};

static const struct devnode *find_render_node(const struct devnodes *nodes)
{
    for (size_t i = 0; i < nodes->count; i++)
        if (major(nodes->items[i].number) == DRM_MAJOR &&
            minor(nodes->items[i].number) >= RENDER_FIRST)
            return &nodes->items[i];
    return nullptr;
}

static uint64_t read_number(const struct pci *pci, const char *attribute)
{
    g_autofree char *text = pci_read(pci, attribute);

    return text ? strtoull(text, nullptr, 10) : 0;
}

static bool read_facts(const struct pci *pci, struct facts *facts,
                       struct err *err)
{
    g_autofree char *id = pci_read(pci, "unique_id");
    const uint64_t number = id ? strtoull(id, nullptr, 16) : 0;
    const int kfd = devnode_major(pci->root, "kfd");

    if (number)
        g_snprintf(facts->uuid, sizeof(facts->uuid),
                   "GPU-%016" G_GINT64_MODIFIER "x", number);
    /* The firmware keeps a little of it. */
    facts->vram_gb =
        (unsigned)((read_number(pci, "mem_info_vram_total") + (1U << 29)) >>
                   30);
    pci_find_nodes(pci, &facts->own);
    if (!find_render_node(&facts->own))
        return err_set(err, "amdgpu has made no render node");
    if (kfd < 0)
        return err_set(err, "amdgpu has not registered /dev/kfd");
    devnodes_add(&facts->shared, "kfd", makedev(kfd, 0));
    return true;
}

/* No parameter stops amdgpu from wiping a compute buffer at its release. */
static bool scrubs(const struct pci *pci, struct err *err)
{
    return pci_has(pci, "driver/module/drivers/pci:amdgpu") ||
           err_set(err, "its driver is not amdgpu");
}

static uint64_t unused_memory(const struct pci *pci)
{
    const uint64_t total = read_number(pci, "mem_info_vram_total");
    const uint64_t used = read_number(pci, "mem_info_vram_used");

    return total > used ? total - used : 0;
}

/* The driver would evict or fall back to system memory rather than refuse, so
 * its count of unused memory is the only sign of progress. */
static bool fill_memory(const struct pci *pci, int fd, struct err *err)
{
    uint64_t left = unused_memory(pci);

    if (left == 0)
        return err_set(err, "amdgpu shows no unused memory");
    while (left >= CHUNK_MIN) {
        struct gem_create request = {
            .size = MIN(left / CHUNK_MIN * CHUNK_MIN, CHUNK_MAX),
            .domains = DOMAIN_VRAM,
            .flags = NO_CPU_ACCESS | VRAM_CLEARED,
        };
        const uint64_t before = left;

        if (ioctl(fd, GEM_CREATE, &request) != 0)
            return err_set(err, "allocate its memory: %s", strerror(errno));
        left = unused_memory(pci);
        if (left >= before)
            return err_set(err, "%" G_GUINT64_FORMAT " MiB cannot be allocated",
                           left >> 20);
    }
    return true;
}

/* Its BAR holds the driver's own tables too, so the driver does the writing. */
static bool overwrite(const struct pci *pci, struct err *err)
{
    struct facts facts = {};

    if (!read_facts(pci, &facts, err))
        return false;
    const char *node = find_render_node(&facts.own)->path;
    g_autofree char *path = g_strconcat(pci->root, node, nullptr);
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return err_set(err, "open %s: %s", node, strerror(errno));
    const bool filled = fill_memory(pci, fd, err);
    close(fd);
    return filled;
}

static bool any_remains(const char *root)
{
    g_autoptr(GArray) all = pci_list(root);

    for (guint i = 0; i < all->len; i++) {
        const struct pci *pci = &g_array_index(all, struct pci, i);
        struct devnodes nodes = {};

        if (pci_id(pci) >> 16 == AMD)
            pci_find_nodes(pci, &nodes);
        if (find_render_node(&nodes))
            return true;
    }
    return false;
}

static bool survived(const char *root, struct err *err)
{
    g_autofree char *path = g_strconcat(root, "/dev/kfd", nullptr);

    if (!any_remains(root))
        return true;
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return err_set(err, "/dev/kfd no longer opens (%s): reload amdgpu",
                       strerror(errno));
    close(fd);
    return true;
}

const struct vendor vendor_amd = {
    .id = AMD,
    .guard = {DRM_MAJOR, RENDER_FIRST, RENDER_LAST},
    .read = read_facts,
    .memory_used = vram_amd,
    .scrubs = scrubs,
    .overwrite = overwrite,
    .survived = survived,
};
