/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A function is linked into /sys/bus/pci only while its files are complete. */
#include "tree.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/pci_regs.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
    NVIDIA_MAJOR = 195,
    NVIDIA_CONTROL_MINOR = 255,
    UVM_MAJOR = 61, /* dynamic in truth; this one is reserved for local use */
    UIO_MAJOR = 62, /* the same */
    INFINIBAND_MAJOR = 231,
    RESOURCE_LINES = 13,
    RESOURCE_MEM32 = 0x40200,
    RESOURCE_MEM64_PREFETCH = 0x14220c,
    RESOURCE_UNSET = 0x20000000,
    LARGE_BAR = 1,
};

/* A data-centre GPU's BARs. Each bus gets its own window. */
static const struct bar {
    guint64 base, size, flags;
} bars[RESOURCE_LINES] = {
    [0] = {0x10000000, 16 << 20, RESOURCE_MEM32},
    [LARGE_BAR] = {0x200000000000, 0x1000000000, RESOURCE_MEM64_PREFETCH},
    [3] = {0x380000000000, 32 << 20, RESOURCE_MEM64_PREFETCH},
};

static void must(bool ok, const char *path)
{
    if (!ok)
        g_error("%s: %s", path, g_strerror(errno));
}

static void make_dir(const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(dir, name, nullptr);

    must(!g_mkdir_with_parents(path, 0755), path);
}

static void put_bytes(const char *dir, const char *name, const void *data,
                      size_t size)
{
    g_autofree char *path = g_build_filename(dir, name, nullptr);

    must(g_file_set_contents_full(path, data, (gssize)size,
                                  G_FILE_SET_CONTENTS_NONE, 0444, nullptr),
         path);
}

G_GNUC_PRINTF(3, 4)
static void put(const char *dir, const char *name, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    put_bytes(dir, name, text, strlen(text));
}

/* Links FROM/NAME to TO as sysfs does: relatively. Both are below /sys. */
static void put_link(const char *tree, const char *from, const char *name,
                     const char *to)
{
    g_autofree char *path = tree_file(tree, from, name);
    g_autoptr(GString) target = g_string_new(nullptr);

    for (const char *c = from; *c; c++)
        if (*c == '/')
            g_string_append(target, "../");
    g_string_append(target, to + 1);
    must(!symlink(target->str, path), path);
}

/* The host's root may have deleted it already. */
static void drop(const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(dir, name, nullptr);

    must(!remove(path) || errno == ENOENT, path);
}

static void drop_dir(const char *path)
{
    g_autoptr(GDir) dir = g_dir_open(path, 0, nullptr);

    for (const char *name; dir && (name = g_dir_read_name(dir));)
        drop(path, name);
    drop(path, nullptr);
}

char *tree_file(const char *tree, const char *path, const char *name)
{
    return g_build_filename(tree, "sys", path, name, nullptr);
}

const char *tree_address(const char *path)
{
    return strrchr(path, '/') + 1;
}

void tree_make_trigger(const char *file, bool hangs)
{
    g_autofree char *fresh = g_strconcat(file, "~", nullptr);

    must(!mknod(fresh, (hangs ? S_IFIFO : S_IFREG) | 0220, 0), fresh);
    must(!rename(fresh, file), file);
}

/* The character devices of other cards than GPUs. */
static const struct child {
    unsigned class_code;
    const char *class, *dir, *name;
    unsigned major, first;
} children[] = {
    {CLASS_FPGA, "uio", "", "uio", UIO_MAJOR, 0},
    {CLASS_NIC, "infiniband_verbs", "infiniband/", "uverbs", INFINIBAND_MAJOR,
     192},
    {CLASS_NIC, "infiniband_mad", "infiniband/", "umad", INFINIBAND_MAJOR, 0},
};

void tree_create(const char *tree)
{
    make_dir(tree, "sys/bus/pci/devices");
    make_dir(tree, "sys/bus/pci/slots");
    make_dir(tree, "sys/bus/pci/drivers/nvidia");
    make_dir(tree, "sys/bus/pci/drivers/other");
    make_dir(tree, "driver/nvidia/gpus");
}

/* Writes "resource", and the BAR registers into the configuration header. */
static void put_resources(const char *dir, const struct model *model,
                          guint64 bus, enum bar_state state, guint32 *header)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    guint32 *registers = header + PCI_BASE_ADDRESS_0 / sizeof *header;

    for (unsigned i = 0; i < RESOURCE_LINES; i++) {
        struct bar bar = {};

        if (model->class_code == CLASS_GPU && bars[i].size) {
            bool placed = i != LARGE_BAR || state == BAR_ASSIGNED;

            bar = bars[i];
            bar.base = placed ? bar.base + bus * bar.size : 0;
            registers[i] = GUINT32_TO_LE(bar.base | (bar.flags & 0xf));
            registers[i + 1] = GUINT32_TO_LE(bar.base >> 32);
            if (!placed)
                bar.flags |= RESOURCE_UNSET;
            if (!placed && state == BAR_ZEROED)
                bar = (struct bar){};
        }
        g_string_append_printf(
            text, "0x%016llx 0x%016llx 0x%016llx\n",
            (unsigned long long)bar.base,
            (unsigned long long)(bar.size ? bar.base + bar.size - 1 : 0),
            (unsigned long long)bar.flags);
    }
    put_bytes(dir, "resource", text->str, text->len);
}

void tree_add_function(const char *tree, const char *path,
                       const struct model *model, enum bar_state state)
{
    const char *address = tree_address(path);
    g_autofree char *dir = tree_file(tree, path, nullptr);
    guint32 header[PCI_STD_HEADER_SIZEOF / sizeof(guint32)] = {
        GUINT32_TO_LE(model->device_id << 16 | model->vendor_id),
        0,
        GUINT32_TO_LE(model->class_code << 8),
    };

    make_dir(dir, nullptr);
    put(dir, "vendor", "0x%04x\n", model->vendor_id);
    put(dir, "device", "0x%04x\n", model->device_id);
    put(dir, "class", "0x%06x\n", model->class_code);
    put(dir, "numa_node", "-1\n");
    put(dir, "current_link_width", "8\n");
    put(dir, "current_link_speed", "8.0 GT/s PCIe\n");
    put(dir, "max_link_width", "16\n");
    put(dir, "max_link_speed", "16.0 GT/s PCIe\n");
    put(dir, "uevent", "PCI_CLASS=%X\nPCI_ID=%04X:%04X\nPCI_SLOT_NAME=%s\n",
        model->class_code, model->vendor_id, model->device_id, address);
    put_resources(dir, model,
                  g_ascii_strtoull(strchr(address, ':') + 1, nullptr, 16),
                  state, header);
    put_bytes(dir, "config", header, sizeof header);
    put_link(tree, path, "subsystem", "/bus/pci");
    put_link(tree, "/bus/pci/devices", address, path);
}

void tree_remove_function(const char *tree, const char *path)
{
    g_autofree char *links = tree_file(tree, "/bus/pci/devices", nullptr);
    g_autofree char *dir = tree_file(tree, path, nullptr);

    drop(links, tree_address(path));
    drop_dir(dir);
}

static void make_node(const char *tree, const char *name, unsigned major,
                      unsigned minor)
{
    g_autofree char *path = g_build_filename(tree, "dev", name, nullptr);

    must(!mknod(path, S_IFCHR | 0666, makedev(major, minor)) || errno == EEXIST,
         path);
}

static char *driver_dir(const char *tree, const char *path)
{
    return g_build_filename(tree, "driver/nvidia/gpus", tree_address(path),
                            nullptr);
}

static void place_child(const char *tree, const char *path,
                        const struct child *child, unsigned number, bool there)
{
    g_autofree char *class = tree_file(tree, path, child->class);
    g_autofree char *dir =
        g_strdup_printf("%s/%s%u", class, child->name, number);
    g_autofree char *node =
        g_strdup_printf("%s%s%u", child->dir, child->name, number);
    g_autofree char *dev = g_build_filename(tree, "dev", nullptr);
    g_autofree char *file = g_build_filename(dev, node, nullptr);
    const unsigned minor = child->first + number;

    if (!there) {
        drop_dir(dir);
        drop(class, nullptr);
        drop(file, nullptr);
        return;
    }
    make_dir(dev, child->dir);
    must(!mknod(file, S_IFCHR | 0600, makedev(child->major, minor)) ||
             errno == EEXIST,
         file);
    make_dir(dir, nullptr);
    put(dir, "uevent", "MAJOR=%u\nMINOR=%u\nDEVNAME=%s\n", child->major, minor,
        node);
    put(dir, "dev", "%u:%u\n", child->major, minor);
}

static void place_children(const char *tree, const char *path,
                           const struct model *model, unsigned number,
                           bool there)
{
    for (size_t i = 0; i < G_N_ELEMENTS(children); i++)
        if (children[i].class_code == model->class_code)
            place_child(tree, path, &children[i], number, there);
}

static void bind_gpu(const char *tree, const char *path,
                     const struct model *model, const char *uuid,
                     unsigned minor)
{
    g_autofree char *dir = driver_dir(tree, path);
    g_autofree char *node = g_strdup_printf("nvidia%u", minor);
    g_autofree char *product = g_ascii_strup(model->type, -1);
    g_autofree char *uuid_line =
        uuid ? g_strdup_printf("GPU UUID: \t %s\n", uuid) : g_strdup("");

    make_node(tree, "nvidiactl", NVIDIA_MAJOR, NVIDIA_CONTROL_MINOR);
    make_node(tree, "nvidia-uvm", UVM_MAJOR, 0);
    make_node(tree, node, NVIDIA_MAJOR, minor);
    make_dir(dir, nullptr);
    put(dir, "information",
        "Model: \t\t NVIDIA %s\nIRQ:   \t\t %u\n%sBus Type: \t PCIe\n"
        "Bus Location: \t %s\nDevice Minor: \t %u\nGPU Excluded:\t No\n",
        product, 100 + minor, uuid_line, tree_address(path), minor);
}

static const char *driver_of(const struct model *model)
{
    return model->class_code == CLASS_GPU ? "/bus/pci/drivers/nvidia"
                                          : "/bus/pci/drivers/other";
}

void tree_bind(const char *tree, const char *path, const struct model *model,
               const char *uuid, unsigned minor)
{
    if (model->class_code == CLASS_GPU)
        bind_gpu(tree, path, model, uuid, minor);
    place_children(tree, path, model, minor, true);
    put_link(tree, driver_of(model), tree_address(path), path);
    put_link(tree, path, "driver", driver_of(model));
}

void tree_unbind(const char *tree, const char *path, const struct model *model,
                 unsigned minor)
{
    g_autofree char *function = tree_file(tree, path, nullptr);
    g_autofree char *driver = tree_file(tree, driver_of(model), nullptr);
    g_autofree char *dir = driver_dir(tree, path);
    g_autofree char *node = g_strdup_printf("dev/nvidia%u", minor);

    drop(function, "driver");
    drop(driver, tree_address(path));
    drop_dir(dir);
    drop(tree, node);
    place_children(tree, path, model, minor, false);
}
