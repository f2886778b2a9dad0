/* Copy the touched pages of another process, and read words of the copy by their addresses. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

typedef uint64_t word;
#define PAGE 4096
#define PAGEMAP_BATCH 4096

/* An array that grows. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *at;                                                                                  \
        size_t count, room;                                                                        \
    }
#define ADD(list, ...)                                                                             \
    do {                                                                                           \
        if (list.count == list.room)                                                               \
            list.at = need(realloc(list.at, (list.room = 2 * list.room + 64) * sizeof *list.at));  \
        list.at[list.count++] = (__typeof__(*list.at)){__VA_ARGS__};                               \
    } while (0)

static void *need(void *pointer) {
    if (!pointer || pointer == MAP_FAILED)
        exit(1);
    return pointer;
}

/* Mappings that adjoin are one region. */
struct region {
    word start, end;
    int is_main_heap;
    word *copy;
    char *is_touched; /* for each page */
};
static LIST(struct region) regions;

static FILE *open_in_proc(const char *pid, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%s/%s", pid, name);
    return need(fopen(path, "r"));
}

/* Reading a device's mapping can have effects. */
static int is_a_device(const char *name) {
    if (!strncmp(name, "/dev/", 5))
        return strncmp(name, "/dev/zero", 9) && strncmp(name, "/dev/shm/", 9);
    return !strncmp(name, "anon_inode:", 11) || !strncmp(name, "[v", 2);
}

static void list_regions(const char *pid) {
    FILE *maps = open_in_proc(pid, "maps");
    char *line = NULL, mode[5];
    size_t room = 0;
    while (getline(&line, &room, maps) > 0) {
        word start, end;
        int name_at = 0;
        if (sscanf(line, "%lx-%lx %4s %*s %*s %*s %n", &start, &end, mode, &name_at) < 3)
            continue;
        const char *name = line + name_at;
        if (mode[0] != 'r' || (mode[1] != 'w' && *name) || is_a_device(name))
            continue;
        int is_main_heap = !strncmp(name, "[heap]", 6);
        struct region *last = regions.count ? &regions.at[regions.count - 1] : NULL;
        if (last && last->end == start && last->is_main_heap == is_main_heap)
            last->end = end;
        else
            ADD(regions, start, end, is_main_heap);
    }
}

/* The page map's two top bits say that a page is in RAM, or swapped out. */
static void find_touched(struct region *region, int pagemap) {
    static word entries[PAGEMAP_BATCH];
    size_t pages = (region->end - region->start) / PAGE;
    region->is_touched = need(calloc(pages + 1, 1));
    for (size_t first = 0; first < pages; first += PAGEMAP_BATCH) {
        size_t count = pages - first < PAGEMAP_BATCH ? pages - first : PAGEMAP_BATCH;
        if (pread(pagemap, entries, count * 8, (region->start / PAGE + first) * 8) < 0)
            exit(1);
        for (size_t at = 0; at < count; at++)
            if (entries[at] >> 62)
                region->is_touched[first + at] = 1;
    }
}

static void copy_memory(const char *pid) {
    int pagemap = fileno(open_in_proc(pid, "pagemap"));
    list_regions(pid);
    for (struct region *region = regions.at; region < regions.at + regions.count; region++) {
        size_t size = region->end - region->start, pages = size / PAGE;
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        /* A page more lets a look at a block's first words pass the region's end. */
        region->copy = need(mmap(NULL, size + PAGE, PROT_READ | PROT_WRITE, flags, -1, 0));
        madvise(region->copy, size, MADV_NOHUGEPAGE); /* which would fill what is untouched */
        find_touched(region, pagemap);
        for (size_t first = 0, end; first < pages; first = end + 1) {
            for (end = first; region->is_touched[end] && end - first < 1 << 16;)
                end++;
            size_t wanted = (end - first) * PAGE, offset = first * PAGE;
            struct iovec to = {(char *)region->copy + offset, wanted};
            struct iovec from = {(char *)region->start + offset, wanted};
            /* With a root missing, what it holds would pass for lost. */
            if (wanted && process_vm_readv(atoi(pid), &to, 1, &from, 1, 0) != (ssize_t)wanted)
                exit(1);
            end -= region->is_touched[end];
        }
    }
}

static struct region *region_of(word address) {
    size_t low = 0, high = regions.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(regions.at[middle].start <= address ? &low : &high) = middle;
    }
    struct region *region = &regions.at[low];
    return region->start <= address && address < region->end ? region : NULL;
}

static word *words_at(const struct region *region, word address) {
    return region->copy + (address - region->start) / 8;
}

/* The word at an address, or 0 where there is none. */
static word peek(word address) {
    struct region *region = region_of(address);
    return region ? *words_at(region, address) : 0;
}
