/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Follows Linux's Documentation/ABI/testing/sysfs-bus-pci. */
#include "agent/pci.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/pci_regs.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/file.h"

#define BUS "/sys/bus/pci"

/* Of the kernel's include/linux/ioport.h. */
enum {
    IORESOURCE_MEM = 0x200,
    IORESOURCE_PREFETCH = 0x2000,
    IORESOURCE_DISABLED = 0x10000000,
    IORESOURCE_UNSET = 0x20000000,
};

enum {
    NODE_DEPTH_MAX = 3, /* as in nvme/nvme0/ng0n1 */
    POWER_TRIES = 50,
    POWER_RETRY_US = 100 * 1000,
};

bool pci_is_address(const char *text)
{
    int end = 0;

    return sscanf(text, "%*8[0-9a-f]:%*2[0-9a-f]:%*2[0-9a-f].%*1[0-7]%n",
                  &end) == 0 &&
           end > 0 && !text[end];
}

struct pci pci_at(const char *root, const char *address)
{
    struct pci pci = {.root = root};

    g_strlcpy(pci.address, address, sizeof(pci.address));
    return pci;
}

GArray *pci_list(const char *root)
{
    g_autofree char *path = g_strconcat(root, BUS "/devices", nullptr);
    g_autoptr(GDir) directory = g_dir_open(path, 0, nullptr);
    GArray *list = g_array_new(FALSE, FALSE, sizeof(struct pci));
    const char *name = nullptr;

    while (directory && (name = g_dir_read_name(directory))) {
        const struct pci pci = pci_at(root, name);

        if (pci_is_address(name))
            g_array_append_val(list, pci);
    }
    return list;
}

char *pci_path(const struct pci *pci, const char *attribute)
{
    return g_strdup_printf("%s" BUS "/devices/%s/%s", pci->root, pci->address,
                           attribute);
}

char *pci_read(const struct pci *pci, const char *attribute)
{
    g_autofree char *path = pci_path(pci, attribute);

    return file_read("%s", path);
}

bool pci_has(const struct pci *pci, const char *attribute)
{
    g_autofree char *path = pci_path(pci, attribute);

    return file_exists("%s", path);
}

uint32_t pci_id(const struct pci *pci)
{
    g_autofree char *vendor = pci_read(pci, "vendor");
    g_autofree char *device = pci_read(pci, "device");

    if (!vendor || !device)
        return 0;
    return strtoul(vendor, nullptr, 16) << 16 | strtoul(device, nullptr, 16);
}

/* sysfs does not use an inode number twice. */
uint64_t pci_instance(const struct pci *pci)
{
    g_autofree char *path = pci_path(pci, "");
    struct stat status;

    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static char *find_bridge(const struct pci *pci)
{
    g_autofree char *path = pci_path(pci, "..");
    g_autofree char *real = realpath(path, nullptr);
    const char *name = real ? strrchr(real, '/') + 1 : "";

    return pci_is_address(name) ? g_strdup(name) : nullptr;
}

char *pci_port(const struct pci *pci)
{
    g_autofree char *bridge = find_bridge(pci);

    return bridge ? g_strdup(strrchr(bridge, ':') + 1) : nullptr;
}

char **pci_bridges(const struct pci *pci)
{
    g_autofree char *path = pci_path(pci, "..");
    g_autofree char *real = realpath(path, nullptr);
    char **names = g_strsplit(real ? real : "", "/", 0);
    size_t kept = 0;

    for (char **name = names; *name; name++) {
        char *text = g_steal_pointer(name);

        if (pci_is_address(text))
            names[kept++] = text;
        else
            g_free(text);
    }
    return names;
}

bool pci_is_at_or_below(const struct pci *pci, const char *address)
{
    g_autofree char *path = pci_path(pci, "");
    g_autofree char *real = realpath(path, nullptr);

    return real && strstr(real, address);
}

bool pci_read_bars(const struct pci *pci, struct pci_bar bars[PCI_BARS],
                   struct err *err)
{
    g_autofree char *text = pci_read(pci, "resource");
    char *rest = text;

    memset(bars, 0, PCI_BARS * sizeof(*bars));
    if (!text)
        return err_set(err, "its BARs cannot be read from sysfs");
    for (int i = 0; i < PCI_BARS; i++) {
        const uint64_t start = strtoull(rest, &rest, 16);
        const uint64_t end = strtoull(rest, &rest, 16);
        const uint64_t flags = strtoull(rest, &rest, 16);

        bars[i] = (struct pci_bar){
            .start = start,
            .size = end ? end - start + 1 : 0,
            .memory = flags & IORESOURCE_MEM,
            .prefetchable = flags & IORESOURCE_PREFETCH,
            .assigned =
                start && !(flags & (IORESOURCE_UNSET | IORESOURCE_DISABLED)),
        };
    }
    return true;
}

uint64_t pci_memory_size(const struct pci *pci)
{
    struct pci_bar bars[PCI_BARS];
    struct err ignored;
    uint64_t size = 0;

    pci_read_bars(pci, bars, &ignored);
    for (int i = 0; i < PCI_BARS; i++)
        size += bars[i].memory && bars[i].prefetchable ? bars[i].size : 0;
    return size;
}

/* Returns how much of the configuration space was read. */
static size_t read_config(const struct pci *pci, uint32_t *words, size_t size)
{
    g_autofree char *path = pci_path(pci, "config");
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const ssize_t length = fd < 0 ? 0 : read(fd, words, size);

    if (fd >= 0)
        close(fd);
    for (ssize_t i = 0; i < length / 4; i++)
        words[i] = GUINT32_FROM_LE(words[i]);
    return length < 0 ? 0 : length;
}

/* When the kernel gives up on a BAR it may zero its whole line in `resource`.
 * The register's fixed type bits still tell that the BAR exists. */
static void find_dropped_bars(const struct pci *pci, struct pci_bar *bars)
{
    uint32_t header[PCI_BASE_ADDRESS_0 / 4 + PCI_BARS] = {};
    const uint32_t *registers = &header[PCI_BASE_ADDRESS_0 / 4];

    read_config(pci, header, sizeof(header));
    for (int i = 0; i < PCI_BARS; i++) {
        const uint32_t type = registers[i] & ~PCI_BASE_ADDRESS_MEM_MASK;

        if (!type || (type & PCI_BASE_ADDRESS_SPACE_IO))
            continue;
        bars[i].memory = true;
        bars[i].prefetchable = type & PCI_BASE_ADDRESS_MEM_PREFETCH;
        if (type & PCI_BASE_ADDRESS_MEM_TYPE_64)
            i++;
    }
}

static bool refuse_bar(const struct pci *pci, int index,
                       const struct pci_bar *bar, struct err *err)
{
    g_autofree char *bridge = find_bridge(pci);
    g_autofree char *size =
        bar->size ? g_strdup_printf("%" G_GUINT64_FORMAT "M",
                                    (bar->size + (1 << 20) - 1) >> 20)
                  : nullptr;

    return err_set(
        err,
        "BAR %d has no address: the %s window of bridge %s is too small; "
        "boot with pci=realloc,%s=SIZE, where SIZE covers all of the device's "
        "BARs%s%s, or reserve that much for the port in the firmware",
        index, bar->prefetchable ? "prefetchable memory" : "memory",
        bridge ? bridge : "(root)",
        bar->prefetchable ? "hpmmioprefsize" : "hpmmiosize",
        size ? " and this one needs " : "", size ? size : "");
}

bool pci_check_bars(const struct pci *pci, struct err *err)
{
    struct pci_bar bars[PCI_BARS];

    if (!pci_read_bars(pci, bars, err))
        return false;
    find_dropped_bars(pci, bars);
    for (int i = 0; i < PCI_BARS; i++)
        if (bars[i].memory && !bars[i].assigned)
            return refuse_bar(pci, i, &bars[i], err);
    return true;
}

static void add_node(const char *path, struct devnodes *nodes)
{
    if (!file_exists("%s/dev", path))
        return;
    g_autofree char *event = file_read("%s/uevent", path);
    g_autofree char *name = file_field(event, "DEVNAME=");
    g_autofree char *high = file_field(event, "MAJOR=");
    g_autofree char *low = file_field(event, "MINOR=");
    g_autofree char *type = file_field(event, "DEVTYPE=");
    const bool block =
        g_strcmp0(type, "disk") == 0 || g_strcmp0(type, "partition") == 0;

    if (name && high && low && !block)
        devnodes_add(
            nodes, name,
            makedev(strtoul(high, nullptr, 10), strtoul(low, nullptr, 10)));
}

static void find_nodes(const char *path, int depth, struct devnodes *nodes)
{
    g_autoptr(DIR) directory = opendir(path);
    const struct dirent *entry = nullptr;

    while (directory && (entry = readdir(directory))) {
        if (entry->d_type != DT_DIR || entry->d_name[0] == '.' ||
            pci_is_address(entry->d_name))
            continue;
        g_autofree char *below = g_build_filename(path, entry->d_name, nullptr);

        add_node(below, nodes);
        if (depth < NODE_DEPTH_MAX)
            find_nodes(below, depth + 1, nodes);
    }
}

void pci_find_nodes(const struct pci *pci, struct devnodes *nodes)
{
    g_autofree char *path = pci_path(pci, "");

    find_nodes(path, 1, nodes);
}

static uint32_t read_word(int fd, uint32_t offset)
{
    uint32_t word = 0;

    return pread(fd, &word, 4, offset) == 4 ? GUINT32_FROM_LE(word) : 0;
}

/* The two words after an extended capability's header, or 0. */
static uint64_t read_capability(const struct pci *pci, unsigned id)
{
    g_autofree char *path = pci_path(pci, "config");
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    uint32_t offset = PCI_CFG_SPACE_SIZE;
    uint64_t body = 0;

    if (fd < 0)
        return 0;
    /* The count ends a list that runs in a circle. */
    for (int left = PCI_CFG_SPACE_EXP_SIZE / 8;
         left > 0 && !body && offset >= PCI_CFG_SPACE_SIZE; left--) {
        const uint32_t header = read_word(fd, offset);

        if (PCI_EXT_CAP_ID(header) == id)
            body = (uint64_t)read_word(fd, offset + 8) << 32 |
                   read_word(fd, offset + 4);
        offset = PCI_EXT_CAP_NEXT(header);
    }
    close(fd);
    return body == UINT64_MAX ? 0 : body;
}

uint64_t pci_serial(const struct pci *pci)
{
    return read_capability(pci, PCI_EXT_CAP_ID_DSN);
}

bool pci_redirects_peers(const struct pci *pci)
{
    const uint64_t control =
        read_capability(pci, PCI_EXT_CAP_ID_ACS) >> 8 * (PCI_ACS_CTRL - 4);

    return control & (PCI_ACS_RR | PCI_ACS_CR | PCI_ACS_EC);
}

static uint64_t read_total(const struct pci *pci, const char *attribute,
                           const char *key)
{
    g_autofree char *text = pci_read(pci, attribute);
    g_autofree char *total = file_field(text, key);

    return total ? strtoull(total, nullptr, 10) : 0;
}

uint64_t pci_errors(const struct pci *pci)
{
    return read_total(pci, "aer_dev_fatal", "TOTAL_ERR_FATAL") +
           read_total(pci, "aer_dev_nonfatal", "TOTAL_ERR_NONFATAL");
}

/* A slot's name says nothing; its address is DOMAIN:BUS:DEVICE. */
static char *find_slot_power(const struct pci *pci)
{
    g_autofree char *slots = g_strconcat(pci->root, BUS "/slots", nullptr);
    g_autofree char *wanted =
        g_strndup(pci->address, strcspn(pci->address, "."));
    g_autoptr(GDir) directory = g_dir_open(slots, 0, nullptr);
    const char *name = nullptr;

    while (directory && (name = g_dir_read_name(directory))) {
        g_autofree char *address = file_read("%s/%s/address", slots, name);

        if (g_strcmp0(address, wanted) == 0 &&
            file_exists("%s/%s/power", slots, name))
            return g_strdup_printf("%s/%s/power", slots, name);
    }
    return nullptr;
}

static bool remove_function(const struct pci *pci, struct err *err)
{
    g_autofree char *path = pci_path(pci, "remove");

    return file_poke(path, "1", err);
}

/* A card leaves whole, so its sound and USB functions go first. Its twin, or
 * a virtual function, is a device in its own right. */
static bool remove_companions(const struct pci *pci, struct err *err)
{
    const uint32_t id = pci_id(pci);
    struct pci other = *pci;
    char *function = strchr(other.address, '.') + 1;

    if (*function != '0')
        return true;
    for (*function = '7'; *function > '0'; --*function) {
        const uint32_t other_id = pci_id(&other);

        if (other_id >> 16 == id >> 16 && other_id != id &&
            !pci_has(&other, "physfn") && !remove_function(&other, err))
            return false;
    }
    return true;
}

bool pci_remove(const struct pci *pci, struct err *err)
{
    /* The slot of a virtual function is that of the whole card. */
    if (pci_has(pci, "physfn"))
        return remove_function(pci, err);
    g_autofree char *power = find_slot_power(pci);
    const uint64_t instance = pci_instance(pci);
    for (int left = POWER_TRIES; power && left > 0; left--) {
        if (file_poke(power, "0", err))
            return true;
        /* For pciehp a slot is off until it has finished switching it on, well
         * after the device appears, and no event tells when. One whose device
         * a rescan has found stays off. */
        if (errno != ENODEV || pci_instance(pci) != instance)
            return false;
        g_usleep(POWER_RETRY_US);
    }
    return remove_companions(pci, err) && remove_function(pci, err);
}

bool pci_rescan(const char *root, struct err *err)
{
    g_autofree char *path = g_strconcat(root, BUS "/rescan", nullptr);

    return file_poke(path, "1", err);
}
