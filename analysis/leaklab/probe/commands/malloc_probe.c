/* Preloaded into a command: a thread that answers each byte on LEAKLAB_FD with malloc's totals. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Above the descriptors that a program uses or closes. It is kept across an exec. */
#define CHANNEL 1000
#define TEST_BYTES 65536

struct totals {
    size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};
static struct totals (*read_totals)(void);
static int (*mallctl)(const char *, void *, size_t *, void *, size_t);
static ino_t channel_inode;

struct account {
    size_t live, free;
};

static struct account ask_glibc(void) {
    struct totals heap = read_totals ? read_totals() : (struct totals){0};
    return (struct account){heap.uordblks + heap.hblkhd, heap.fordblks};
}

static size_t jemalloc_statistic(const char *name) {
    size_t value = 0, size = sizeof value;
    return mallctl && mallctl(name, &value, &size, NULL, 0) == 0 ? value : 0;
}

static struct account ask_jemalloc(void) {
    size_t epoch = 1; /* writing it renews the statistics */
    if (mallctl)
        mallctl("epoch", NULL, NULL, &epoch, sizeof epoch);
    size_t live = jemalloc_statistic("stats.allocated");
    size_t mapped = jemalloc_statistic("stats.mapped") + jemalloc_statistic("stats.retained");
    return (struct account){live, mapped - live};
}

/* The one whose count moves with malloc, or none. */
static struct account (*ask)(void);

static int sees_malloc(struct account (*candidate)(void)) {
    size_t before = candidate().live;
    void *volatile block = malloc(TEST_BYTES);
    int moved = candidate().live >= before + TEST_BYTES / 2;
    free(block);
    return moved;
}

static ino_t socket_inode(int descriptor) {
    struct stat status;
    return fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

static void *answer(void *unused) {
    char line[160];
    /* The program may have closed the descriptor, and opened something of its own there. */
    while (read(CHANNEL, line, 1) == 1 && socket_inode(CHANNEL) == channel_inode) {
        if (line[0] != '?')
            continue;
        struct account heap = ask ? ask() : (struct account){0};
        int length = snprintf(
            line, sizeof line,
            ask ? "{\"event\":\"step\",\"counters\":{\"heap_bytes\":%zu,\"free_heap_bytes\":%zu}}\n"
                : "{\"event\":\"step\",\"counters\":{\"allocator_unknown\":1}}\n",
            heap.live, heap.free);
        send(CHANNEL, line, length, MSG_NOSIGNAL);
    }
    return unused;
}

__attribute__((constructor)) static void start(void) {
    const char *given = getenv("LEAKLAB_FD");
    /* The main process leads its group, and its parent, the watchdog, leads the session. */
    if (!given || getpgrp() != getpid() || getppid() != getsid(0))
        return;
    read_totals = (struct totals (*)(void))dlsym(RTLD_DEFAULT, "mallinfo2");
    if (!socket_inode(CHANNEL) && socket_inode(atoi(given)))
        dup2(atoi(given), CHANNEL);
    channel_inode = socket_inode(CHANNEL);
    if (!channel_inode)
        return;
    mallctl = (int (*)(const char *, void *, size_t *, void *, size_t))dlsym(RTLD_DEFAULT, "mallctl");
    ask = sees_malloc(ask_glibc) ? ask_glibc : sees_malloc(ask_jemalloc) ? ask_jemalloc : NULL;
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, answer, NULL) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
