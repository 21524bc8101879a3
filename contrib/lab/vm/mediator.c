// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * A kernel module for the lab's hypervisor, which splits QEMU's pci-testdev
 * into mediated devices. Each has its parent's PCI id, no interrupt, and 1 MiB
 * of its own as BAR 2. That memory stays as it is from one guest to the next.
 */
#include <linux/mdev.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/version.h>
#include <linux/vfio.h>
#include <linux/vmalloc.h>

enum {
    MEMORY_BAR = 2,
    MEMORY_SIZE = 1 << 20,
    REGION_SHIFT = 40, /* of a region's offset in the device's file */
    INSTANCES = 8,
};

struct share {
    struct vfio_device vfio;
    u8 config[PCI_CFG_SPACE_SIZE];
    u8 *memory;
};

static struct share *share_of(struct vfio_device *vfio)
{
    return container_of(vfio, struct share, vfio);
}

static u64 region_size(u64 index)
{
    if (index == VFIO_PCI_CONFIG_REGION_INDEX)
        return PCI_CFG_SPACE_SIZE;
    return index == MEMORY_BAR ? MEMORY_SIZE : 0;
}

/* NULL unless the bytes lie within one region. */
static u8 *locate(struct share *share, u64 position, size_t count)
{
    const u64 index = position >> REGION_SHIFT;
    const u64 offset = position & (BIT_ULL(REGION_SHIFT) - 1);

    if (offset >= region_size(index) || count > region_size(index) - offset)
        return NULL;
    return (index == MEMORY_BAR ? share->memory : share->config) + offset;
}

static ssize_t share_read(struct vfio_device *vfio, char __user *to,
                          size_t count, loff_t *position)
{
    const u8 *from = locate(share_of(vfio), *position, count);

    return !from || copy_to_user(to, from, count) ? -EFAULT : count;
}

/* QEMU keeps the BARs' registers itself, so only the command is writable. */
static ssize_t share_write(struct vfio_device *vfio, const char __user *from,
                           size_t count, loff_t *position)
{
    struct share *share = share_of(vfio);
    u8 *to = locate(share, *position, count);

    if (*position >> REGION_SHIFT != MEMORY_BAR &&
        to != &share->config[PCI_COMMAND])
        return count;
    return !to || copy_from_user(to, from, count) ? -EFAULT : count;
}

static int share_map(struct vfio_device *vfio, struct vm_area_struct *area)
{
    if (area->vm_pgoff != (u64)MEMORY_BAR << (REGION_SHIFT - PAGE_SHIFT))
        return -EINVAL;
    return remap_vmalloc_range(area, share_of(vfio)->memory, 0);
}

static long describe_device(void __user *user)
{
    const struct vfio_device_info info = {
        .argsz = offsetofend(struct vfio_device_info, num_irqs),
        .flags = VFIO_DEVICE_FLAGS_PCI,
        .num_regions = VFIO_PCI_CONFIG_REGION_INDEX + 1,
        .num_irqs = VFIO_PCI_NUM_IRQS,
    };

    return copy_to_user(user, &info, info.argsz) ? -EFAULT : 0;
}

static long describe_region(void __user *user)
{
    struct vfio_region_info info;

    if (copy_from_user(&info, user, sizeof(info)))
        return -EFAULT;
    info.offset = (u64)info.index << REGION_SHIFT;
    info.size = region_size(info.index);
    info.flags = VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE;
    if (info.index == MEMORY_BAR)
        info.flags |= VFIO_REGION_INFO_FLAG_MMAP;
    return copy_to_user(user, &info, sizeof(info)) ? -EFAULT : 0;
}

static long share_control(struct vfio_device *vfio, unsigned int command,
                          unsigned long argument)
{
    struct vfio_irq_info __user *interrupts = (void __user *)argument;

    switch (command) {
    case VFIO_DEVICE_GET_INFO:
        return describe_device((void __user *)argument);
    case VFIO_DEVICE_GET_REGION_INFO:
        return describe_region((void __user *)argument);
    case VFIO_DEVICE_GET_IRQ_INFO:
        return put_user(0, &interrupts->count);
    default:
        return -ENOTTY;
    }
}

static void share_release(struct vfio_device *vfio)
{
    vfree(share_of(vfio)->memory);
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0)
    vfio_free_device(vfio);
#endif
}

static const struct vfio_device_ops operations = {
    .name = "mediator",
    .release = share_release,
    .read = share_read,
    .write = share_write,
    .mmap = share_map,
    .ioctl = share_control,
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 6, 0)
    .bind_iommufd = vfio_iommufd_emulated_bind,
    .unbind_iommufd = vfio_iommufd_emulated_unbind,
    .attach_ioas = vfio_iommufd_emulated_attach_ioas,
    .detach_ioas = vfio_iommufd_emulated_detach_ioas,
#endif
};

static int share_probe(struct mdev_device *mdev)
{
    const struct pci_dev *pci = to_pci_dev(mdev->dev.parent);
    struct share *share =
        vfio_alloc_device(share, vfio, &mdev->dev, &operations);
    int error;

    if (IS_ERR(share))
        return PTR_ERR(share);
    memcpy(&share->config[PCI_VENDOR_ID], &pci->vendor, 2);
    memcpy(&share->config[PCI_DEVICE_ID], &pci->device, 2);
    share->config[PCI_CLASS_DEVICE + 1] = PCI_BASE_CLASS_MEMORY;
    share->config[PCI_BASE_ADDRESS_2] =
        PCI_BASE_ADDRESS_MEM_TYPE_64 | PCI_BASE_ADDRESS_MEM_PREFETCH;
    share->memory = vmalloc_user(MEMORY_SIZE);
    dev_set_drvdata(&mdev->dev, share);
    error = share->memory ? vfio_register_emulated_iommu_dev(&share->vfio)
                          : -ENOMEM;
    if (error)
        vfio_put_device(&share->vfio);
    return error;
}

static void share_remove(struct mdev_device *mdev)
{
    struct share *share = dev_get_drvdata(&mdev->dev);

    vfio_unregister_group_dev(&share->vfio);
    vfio_put_device(&share->vfio);
}

static struct mdev_driver shares = {
    .device_api = VFIO_DEVICE_API_PCI_STRING,
    .max_instances = INSTANCES,
    .probe = share_probe,
    .remove = share_remove,
    .driver = {.name = "mediator", .owner = THIS_MODULE},
};

/* There is one parent, which never leaves. */
static int parent_probe(struct pci_dev *pci, const struct pci_device_id *id)
{
    static struct mdev_type type = {.sysfs_name = "share"};
    static struct mdev_type *types[] = {&type};
    static struct mdev_parent parent;

    return mdev_register_parent(&parent, &pci->dev, &shares, types, 1);
}

static const struct pci_device_id ids[] = {{PCI_DEVICE(0x1b36, 0x0005)}, {}};
static struct pci_driver parents = {
    .name = "mediator",
    .id_table = ids,
    .probe = parent_probe,
};

static int __init start(void)
{
    return mdev_register_driver(&shares) ?: pci_register_driver(&parents);
}
module_init(start);

MODULE_DESCRIPTION("A stand-in for a driver that makes mediated devices");
MODULE_LICENSE("GPL");
