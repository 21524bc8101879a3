// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * A kernel module for the lab's guests, under which the stand-in device looks
 * to user space like a GPU of NVIDIA's or AMD's: the same PCI ids, device nodes
 * and files. As in NVIDIA's driver, memory is wiped at the last close, and a
 * removal waits without limit for the device's users. A node reads and writes
 * the device's memory.
 */
#include <linux/delay.h>
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/uaccess.h>

enum {
    GPUS_MAX = 64,
    MEMORY_BAR = 2,
    PLATE_SIZE = 64, /* the end of the memory holds the UUID */
    NVIDIA_MAJOR = 195,
    NVIDIA_CONTROL = 255,
    DRM_MAJOR = 226,
    RENDER_FIRST = 128,
    VRAM_TOTAL = 64 << 20,
};

#define AMDGPU_GEM_CREATE _IOWR('d', 0x40, u64[4])

struct gpu {
    struct pci_dev *pci;
    void __iomem *memory;
    size_t size;
    char uuid[PLATE_SIZE];
    int index, users;
    u64 allocated;
    struct proc_dir_entry *proc;
};

static char *poses_as = "nvidia";
static bool jam, hide_uuid, keep_memory, break_kfd;
module_param(poses_as, charp, 0444);
module_param(jam, bool, 0644);
module_param(hide_uuid, bool, 0644);
module_param(keep_memory, bool, 0644);
module_param(break_kfd, bool, 0644);
MODULE_PARM_DESC(poses_as, "nvidia or amdgpu");
MODULE_PARM_DESC(jam, "Removals hang");
MODULE_PARM_DESC(hide_uuid, "procfs does not know UUIDs yet");
MODULE_PARM_DESC(keep_memory, "As with RMDisableScrubOnFree=1");
MODULE_PARM_DESC(break_kfd, "A removal breaks /dev/kfd");

static DEFINE_MUTEX(lock);
static struct gpu *gpus[GPUS_MAX];
static struct proc_dir_entry *proc_gpus;
static struct class render_class = {.name = "stand_in"};
static bool amd, kfd_broken;

static int gpu_open(struct inode *inode, struct file *file)
{
    unsigned int index = iminor(inode) - (amd ? RENDER_FIRST : 0);
    struct gpu *gpu;

    if (!amd && index == NVIDIA_CONTROL)
        return 0;
    mutex_lock(&lock);
    gpu = index < GPUS_MAX ? gpus[index] : NULL;
    if (gpu)
        gpu->users++;
    mutex_unlock(&lock);
    file->private_data = gpu;
    return gpu ? 0 : -ENODEV;
}

static int gpu_release(struct inode *inode, struct file *file)
{
    struct gpu *gpu = file->private_data;

    if (!gpu)
        return 0;
    mutex_lock(&lock);
    if (gpu->users == 1 && !keep_memory)
        memset_io(gpu->memory, 0, PAGE_SIZE);
    if (gpu->users == 1)
        gpu->allocated = 0;
    gpu->users--;
    mutex_unlock(&lock);
    return 0;
}

/* A user has the first page. */
static ssize_t gpu_read(struct file *file, char __user *to, size_t count,
                        loff_t *at)
{
    struct gpu *gpu = file->private_data;

    return gpu ? simple_read_from_buffer(to, count, at,
                                         (void __force *)gpu->memory, PAGE_SIZE)
               : -EINVAL;
}

static ssize_t gpu_write(struct file *file, const char __user *from,
                         size_t count, loff_t *at)
{
    struct gpu *gpu = file->private_data;

    return gpu ? simple_write_to_buffer((void __force *)gpu->memory, PAGE_SIZE,
                                        at, from, count)
               : -EINVAL;
}

static long gpu_ioctl(struct file *file, unsigned int command,
                      unsigned long argument)
{
    struct gpu *gpu = file->private_data;
    u64 size;

    if (!amd || command != AMDGPU_GEM_CREATE)
        return -ENOTTY;
    if (get_user(size, (u64 __user *)argument))
        return -EFAULT;
    if (size > VRAM_TOTAL - gpu->allocated)
        return -ENOMEM;
    gpu->allocated += size;
    memset_io(gpu->memory, 0, PAGE_SIZE);
    return 0;
}

static const struct file_operations gpu_operations = {
    .owner = THIS_MODULE,
    .open = gpu_open,
    .release = gpu_release,
    .read = gpu_read,
    .write = gpu_write,
    .unlocked_ioctl = gpu_ioctl,
};

static int shared_open(struct inode *inode, struct file *file)
{
    return kfd_broken ? -EINVAL : 0;
}

static const struct file_operations shared_operations = {
    .owner = THIS_MODULE,
    .open = shared_open,
};

/* Stands for loading the module of that name. */
static int load_uvm(const char *value, const struct kernel_param *parameter)
{
    return min(register_chrdev(0, "nvidia-uvm", &shared_operations), 0);
}

static const struct kernel_param_ops uvm_operations = {.set = load_uvm};
module_param_cb(uvm, &uvm_operations, NULL, 0200);

static int show_information(struct seq_file *file, void *unused)
{
    const struct gpu *gpu = file->private;

    seq_puts(file, "Model: \t\t Stand-in\n");
    if (!hide_uuid)
        seq_printf(file, "GPU UUID: \t %s\n", gpu->uuid);
    seq_printf(file, "Bus Location: \t %s\nDevice Minor: \t %d\n",
               pci_name(gpu->pci), gpu->index);
    seq_puts(file, "GPU Excluded:\t No\n");
    return 0;
}

static int show_parameters(struct seq_file *file, void *unused)
{
    seq_printf(file, "ModifyDeviceFiles: 0\nRegistryDwords: \"%s\"\n",
               keep_memory ? "RMDisableScrubOnFree=1" : "");
    return 0;
}

static ssize_t unique_id_show(struct device *device,
                              struct device_attribute *attribute, char *text)
{
    const struct gpu *gpu = dev_get_drvdata(device);

    return sysfs_emit(text, "%.8s%.8s\n", gpu->uuid + 4, gpu->uuid + 28);
}

static ssize_t mem_info_vram_total_show(struct device *device,
                                        struct device_attribute *attribute,
                                        char *text)
{
    return sysfs_emit(text, "%d\n", VRAM_TOTAL);
}

static ssize_t mem_info_vram_used_show(struct device *device,
                                       struct device_attribute *attribute,
                                       char *text)
{
    const struct gpu *gpu = dev_get_drvdata(device);

    return sysfs_emit(text, "%llu\n", gpu->allocated);
}

static DEVICE_ATTR_RO(unique_id);
static DEVICE_ATTR_RO(mem_info_vram_total);
static DEVICE_ATTR_RO(mem_info_vram_used);
static struct attribute *amd_attrs[] = {
    &dev_attr_unique_id.attr,
    &dev_attr_mem_info_vram_total.attr,
    &dev_attr_mem_info_vram_used.attr,
    NULL,
};
ATTRIBUTE_GROUPS(amd);

static bool take_lowest_index(struct gpu *gpu)
{
    mutex_lock(&lock);
    while (gpu->index < GPUS_MAX && gpus[gpu->index])
        gpu->index++;
    if (gpu->index < GPUS_MAX)
        gpus[gpu->index] = gpu;
    mutex_unlock(&lock);
    return gpu->index < GPUS_MAX;
}

static int probe(struct pci_dev *pci, const struct pci_device_id *id)
{
    struct gpu *gpu = devm_kzalloc(&pci->dev, sizeof(*gpu), GFP_KERNEL);

    if (!gpu || pcim_enable_device(pci))
        return -ENODEV;
    gpu->pci = pci;
    gpu->size = pci_resource_len(pci, MEMORY_BAR);
    gpu->memory = pcim_iomap(pci, MEMORY_BAR, 0);
    if (!gpu->memory || !take_lowest_index(gpu))
        return -ENODEV;
    memcpy_fromio(gpu->uuid, gpu->memory + gpu->size - PLATE_SIZE,
                  PLATE_SIZE - 1);
    pci_set_drvdata(pci, gpu);
    if (amd) {
        device_create(&render_class, &pci->dev,
                      MKDEV(DRM_MAJOR, RENDER_FIRST + gpu->index), NULL,
                      "dri!renderD%d", RENDER_FIRST + gpu->index);
        return 0;
    }
    gpu->proc = proc_mkdir(pci_name(pci), proc_gpus);
    proc_create_single_data("information", 0444, gpu->proc, show_information,
                            gpu);
    return 0;
}

static void remove(struct pci_dev *pci)
{
    struct gpu *gpu = pci_get_drvdata(pci);

    mutex_lock(&lock);
    while (gpu->users || READ_ONCE(jam)) {
        mutex_unlock(&lock);
        msleep(100);
        mutex_lock(&lock);
    }
    if (amd)
        device_destroy(&render_class,
                       MKDEV(DRM_MAJOR, RENDER_FIRST + gpu->index));
    proc_remove(gpu->proc);
    gpus[gpu->index] = NULL;
    kfd_broken |= break_kfd;
    mutex_unlock(&lock);
}

static struct pci_device_id ids[2];
static struct pci_driver driver = {
    .id_table = ids,
    .probe = probe,
    .remove = remove,
};

/* This runs before the kernel announces the device. */
static int disguise(struct notifier_block *block, unsigned long action,
                    void *device)
{
    struct pci_dev *pci = to_pci_dev((struct device *)device);

    if (action == BUS_NOTIFY_ADD_DEVICE && pci->vendor == 0x1af4 &&
        pci->device == 0x1110) {
        pci->vendor = ids[0].vendor;
        pci->device = ids[0].device;
    }
    return NOTIFY_OK;
}

static struct notifier_block notifier = {.notifier_call = disguise};

static int start_amd(void)
{
    ids[0] = (struct pci_device_id){PCI_DEVICE(0x1002, 0x740f)};
    driver.dev_groups = amd_groups;
    return class_register(&render_class)
               ?: register_chrdev(DRM_MAJOR, "drm", &gpu_operations)
               ?: min(register_chrdev(0, "kfd", &shared_operations), 0);
}

static int start_nvidia(void)
{
    struct proc_dir_entry *top = proc_mkdir("driver/nvidia", NULL);

    ids[0] = (struct pci_device_id){PCI_DEVICE(0x10de, 0x20b0)};
    proc_gpus = proc_mkdir("gpus", top);
    proc_create_single("params", 0444, top, show_parameters);
    return register_chrdev(NVIDIA_MAJOR, "nvidia", &gpu_operations);
}

/* It cannot be unloaded, and a guest in which it fails does not boot. */
static int __init start(void)
{
    struct pci_dev *pci = NULL;
    int error;

    amd = strcmp(poses_as, "amdgpu") == 0;
    driver.name = poses_as;
    error = amd ? start_amd() : start_nvidia();
    while ((pci = pci_get_device(PCI_ANY_ID, PCI_ANY_ID, pci)))
        disguise(NULL, BUS_NOTIFY_ADD_DEVICE, &pci->dev);
    return error
               ?: bus_register_notifier(&pci_bus_type, &notifier)
               ?: pci_register_driver(&driver);
}
module_init(start);

MODULE_DESCRIPTION("A stand-in for a GPU's driver");
MODULE_LICENSE("GPL");
