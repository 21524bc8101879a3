/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The kernel rebroadcasts a uevent that root sends it, as its own and with a
 * SEQNUM added, to the sender's network namespace (uevent_net_rcv).
 */
#include "uevent.h"

#include "tree.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

int uevent_open(const char *netns, GError **error)
{
    int home = open("/proc/thread-self/ns/net", O_RDONLY);
    int away = open(netns, O_RDONLY);
    int fd = -1;

    if (home >= 0 && away >= 0 && !setns(away, CLONE_NEWNET)) {
        fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_KOBJECT_UEVENT);
        if (setns(home, CLONE_NEWNET))
            g_error("cannot leave %s: %s", netns, g_strerror(errno));
    }
    if (fd < 0)
        g_set_error(error, SIM_ERROR, 0, "cannot open a socket in %s: %s",
                    netns, g_strerror(errno));
    close(home);
    close(away);
    return fd;
}

void uevent_send(int socket, const char *action, const char *path,
                 const struct model *model)
{
    g_autofree char *text = g_strdup_printf(
        "%s@%s\nACTION=%s\nDEVPATH=%s\nSUBSYSTEM=pci\n%sPCI_CLASS=%X\n"
        "PCI_ID=%04X:%04X\nPCI_SLOT_NAME=%s\n",
        action, path, action, path,
        g_str_equal(action, "bind") ? "DRIVER=nvidia\n" : "", model->class_code,
        model->vendor_id, model->device_id, tree_address(path));
    size_t size = strlen(text);
    struct nlmsghdr header = {.nlmsg_len = NLMSG_LENGTH(size),
                              .nlmsg_type = NLMSG_MIN_TYPE,
                              .nlmsg_flags = NLM_F_REQUEST};
    struct iovec parts[] = {{&header, NLMSG_HDRLEN}, {text, size}};
    struct msghdr message = {.msg_iov = parts,
                             .msg_iovlen = G_N_ELEMENTS(parts)};

    for (size_t i = 0; i < size; i++)
        if (text[i] == '\n')
            text[i] = '\0';
    if (sendmsg(socket, &message, 0) < 0)
        g_error("cannot send a uevent: %s", g_strerror(errno));
}
