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

struct totals {
    size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};
static struct totals (*read_totals)(void);
static ino_t channel_inode;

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
        struct totals heap = read_totals();
        int length = snprintf(
            line, sizeof line,
            "{\"event\":\"step\",\"counters\":{\"heap_bytes\":%zu,\"free_heap_bytes\":%zu}}\n",
            heap.uordblks + heap.hblkhd, heap.fordblks);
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
    if (!read_totals || !channel_inode)
        return;
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, answer, NULL) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
