/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Uses the memory of a guest's stand-in device, as a job would.
 *
 *   memory fill FILE CHARACTER   writes it to every byte
 *   memory count FILE CHARACTER  prints how many bytes have it
 *   memory watch FILE            keeps only a mapping, and prints each new
 *                                letter that its first byte shows
 *   memory poke FILE WORD        sets, and prints, the register of an NVMe
 *   memory peek FILE             function that has its admin queue's address
 *
 * FILE is a plain file, or /dev/uioN. The kernel offers the latter's memory in
 * sysfs and to root alone, so this runs set-uid, and maps it for whoever may
 * open the node. */
#include <ctype.h>
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MEMORY_BAR = 2,
    SIZE = 1 << 20,
    NVME_ASQ = 0x28,
    GLANCE_US = 100 * 1000,
};

static int open_memory(const char *path, int bar)
{
    char resource[64];
    const uid_t owner = geteuid();

    if (seteuid(getuid()) != 0)
        err(1, "seteuid");
    const int fd = open(path, O_RDWR);
    if (fd < 0 || strncmp(path, "/dev/uio", strlen("/dev/uio")) != 0)
        return fd;
    close(fd);
    const int number = (int)strtol(path + strlen("/dev/uio"), nullptr, 10);
    snprintf(resource, sizeof(resource),
             "/sys/class/uio/uio%d/device/resource%d", number, bar);
    return seteuid(owner) == 0 ? open(resource, O_RDWR) : -1;
}

static volatile void *map(const char *path, int bar, size_t size)
{
    const int fd = open_memory(path, bar);

    if (fd < 0)
        err(1, "%s", path);
    void *memory =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        err(1, "map %s", path);
    close(fd);
    return memory;
}

[[noreturn]] static void watch(const volatile char *memory)
{
    setlinebuf(stdout);
    for (char last = 0;; usleep(GLANCE_US)) {
        const char now = memory[0];

        if (now != last && isalpha((unsigned char)now))
            printf("%c\n", now);
        last = now;
    }
}

static int use_register(const char *path, const char *word)
{
    volatile uint32_t *registers = map(path, 0, getpagesize());

    if (word)
        registers[NVME_ASQ / 4] = strtoul(word, nullptr, 16);
    printf("%x\n", registers[NVME_ASQ / 4]);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "watch") == 0)
        watch(map(argv[2], MEMORY_BAR, SIZE));
    if (argc >= 3 && (!strcmp(argv[1], "poke") || !strcmp(argv[1], "peek")))
        return use_register(argv[2], argv[3]);
    if (argc != 4)
        errx(2, "usage: memory COMMAND FILE [VALUE]");
    volatile char *memory = map(argv[2], MEMORY_BAR, SIZE);
    const int fills = strcmp(argv[1], "fill") == 0;
    int count = 0;
    for (int i = 0; i < SIZE; i++) {
        if (fills)
            memory[i] = argv[3][0];
        count += memory[i] == argv[3][0];
    }
    printf("%d\n", count);
    return 0;
}
