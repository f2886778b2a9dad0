/* List the live blocks of glibc's malloc and of Python's small-object allocator.
 *
 * The layouts are those of malloc.c, arena.c and obmalloc.c on 64-bit Linux. Memory that does not
 * fit them belongs to no allocator, and all that it points to counts as reachable.
 */
#include "memory.h"

#define CHUNK_HEADER 16
#define SMALLEST_CHUNK 32
#define PREV_INUSE 1
#define IS_MMAPPED 2
/* A thread's heap starts at a multiple of its greatest size. The first has the arena's state. */
#define THREAD_HEAP (1 << 26)
#define ARENA_STATE 2208
#define POOL_HEADER 48

struct block {
    word start, size;
    word *words;
};
/* Both are sorted. What is managed includes the allocators' free blocks and headers. */
static LIST(struct block) blocks, managed;
static word malloc_bytes;

/* What a block costs: malloc's have a word of header, which their size shows. */
static word cost_of(const struct block *block) {
    return block->size + (block->size % 16 && block->start % 16 == 0 ? 8 : 0);
}

/* Each chunk's header has its size, and says whether the chunk before it is in use. */
static word walk_heap(struct region *region, word start, word end) {
    word chunk = start;
    while (chunk + SMALLEST_CHUNK <= end) {
        word *header = words_at(region, chunk), size = header[1] & ~15ul;
        if (size < SMALLEST_CHUNK || size > end - chunk)
            break;
        /* The last chunk is the free top of the heap. A block has a word of the next chunk. */
        if (chunk + size + CHUNK_HEADER <= end && header[size / 8 + 1] & PREV_INUSE) {
            ADD(blocks, chunk + CHUNK_HEADER, size - 8, header + 2);
            malloc_bytes += size;
        }
        chunk += size;
    }
    ADD(managed, start, chunk - start + (chunk < end ? 8 : 0));
    return chunk;
}

/* Each of these takes a page, and returns where to look next if it starts there, or else 0. */

static word thread_heap(struct region *region, word page) {
    word *head = words_at(region, page), arena = head[0], size = head[2];
    word header = arena % THREAD_HEAP;
    if (page % THREAD_HEAP || arena < THREAD_HEAP || (header != 32 && header != 48))
        return 0;
    if (!size || size % PAGE || size > THREAD_HEAP || size > region->end - page)
        return 0;
    walk_heap(region, page + header + (arena == page + header ? ARENA_STATE : 0), page + size);
    return page + size;
}

static word mapped_chunk(struct region *region, word page) {
    word *head = words_at(region, page), size = head[1] - IS_MMAPPED;
    if (head[0] || !size || size % PAGE || size > region->end - page)
        return 0;
    ADD(blocks, page + CHUNK_HEADER, size - CHUNK_HEADER, head + 2);
    ADD(managed, page, size);
    malloc_bytes += size;
    return page + size;
}

static word python_pool(struct region *region, word page) {
    word *head = words_at(region, page);
    word size_class = head[4] >> 32, next_offset = (uint32_t)head[5], last_offset = head[5] >> 32;
    /* Pools have had 16 KiB since Python 3.10, and the classes were 8 bytes apart before 3.7.4. */
    word size = (size_class + 1) * 16, pool = last_offset + size;
    if (pool != 1 << 14 && pool != 1 << 12)
        pool = last_offset + (size /= 2);
    if ((pool != 1 << 14 && pool != 1 << 12) || size > 512 || page % pool)
        return 0;
    if (next_offset <= POOL_HEADER || next_offset > pool || pool > region->end - page)
        return 0;
    ADD(managed, page, pool);
    char is_free[(1 << 14) / 8] = {0};
    for (word at = head[1] - page; at < pool && !is_free[at / 8]; at = head[at / 8] - page)
        is_free[at / 8] = 1;
    for (word at = POOL_HEADER; (uint32_t)head[0] && at + size <= next_offset; at += size)
        if (!is_free[at / 8])
            ADD(blocks, page + at, size, head + at / 8);
    return page + pool;
}

static void list_blocks(void) {
    for (struct region *region = regions.at; region < regions.at + regions.count; region++) {
        if (region->is_main_heap) {
            walk_heap(region, region->start, region->end);
            continue;
        }
        for (word page = region->start, next; page < region->end; page = next ?: page + PAGE) {
            next = 0;
            if (region->is_touched[(page - region->start) / PAGE])
                next = thread_heap(region, page)    ?: mapped_chunk(region, page)
                       ?: python_pool(region, page);
        }
    }
}
