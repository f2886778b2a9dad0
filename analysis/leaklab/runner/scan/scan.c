/* scan PID TYPE LIST: mark the blocks of a process that its roots lead to, and add up the rest.
 *
 * TYPE and LIST are the addresses of Python's `type` and `list` in it, or 0. It prints the lost
 * bytes, the lost blocks, the live bytes and malloc's part of those. Any word that looks like a
 * pointer into a block counts as one.
 */
#define _GNU_SOURCE
#include "blocks.h"

#define ADDRESS_BITS 47
#define TABLE_BITS 30
#define TABLE_PAGES ((1 << TABLE_BITS) / PAGE)
#define LONG_BLOCK 2048
#define LARGE_BLOCK (1 << 20)
#define MOST_REFERENCES (1ul << 22)
#define INT_DIGIT_BITS 30

static word type_type, list_type;
static char *is_marked;
/* Long blocks are followed last, by when it is known which of them are the items of a list. */
static LIST(size_t) pending, pending_long;
/* For each page: the number of the first block in it, plus one. */
static uint32_t *first_in_page[1 << (ADDRESS_BITS - TABLE_BITS)];

/* Stale words point into a large block by chance, and whoever can free it knows its start. So only
 * a pointer into its first part counts, which leaves room for any header and alignment. */
static word reach_of(const struct block *block) {
    return block->size > LARGE_BLOCK ? LARGE_BLOCK / 8 : block->size;
}

static void index_blocks(void) {
    for (size_t at = 0; at < blocks.count; at++) {
        word start = blocks.at[at].start, last = start + reach_of(&blocks.at[at]) - 1;
        for (word page = start / PAGE; page <= last / PAGE; page++) {
            uint32_t **table = &first_in_page[page / TABLE_PAGES];
            *table = *table ?: need(calloc(TABLE_PAGES, sizeof **table));
            (*table)[page % TABLE_PAGES] = (*table)[page % TABLE_PAGES] ?: at + 1;
        }
    }
}

static struct block *block_of(word address) {
    uint32_t *table = address >> ADDRESS_BITS ? NULL : first_in_page[address >> TABLE_BITS];
    if (!table || !table[address / PAGE % TABLE_PAGES])
        return NULL;
    size_t at = table[address / PAGE % TABLE_PAGES] - 1;
    if (at + 1 < blocks.count && blocks.at[at + 1].start <= address) {
        /* The blocks in a page are often of one size, which gives a good guess. */
        at += 1 + (address - blocks.at[at + 1].start) / (blocks.at[at + 1].size + 8);
        at = at < blocks.count ? at : blocks.count - 1;
        while (at + 1 < blocks.count && blocks.at[at + 1].start <= address)
            at++;
        while (blocks.at[at].start > address)
            at--;
    }
    return address - blocks.at[at].start < reach_of(&blocks.at[at]) ? &blocks.at[at] : NULL;
}

static void mark(word address) {
    struct block *block = block_of(address);
    if (!block || is_marked[block - blocks.at])
        return;
    is_marked[block - blocks.at] = 1;
    if (block->size > LONG_BLOCK)
        ADD(pending_long, block - blocks.at);
    else
        ADD(pending, block - blocks.at);
}

static void mark_words(const word *words, size_t count) {
    for (size_t at = 0; at < count; at++)
        if (words[at] >= PAGE)
            mark(words[at]);
}

/* The same for a range that may have pages that were never touched. */
static void mark_range(const struct region *region, word start, word end) {
    for (word next; start < end; start = next) {
        next = (start | (PAGE - 1)) + 1;
        if (region->is_touched[(start - region->start) / PAGE])
            mark_words(words_at(region, start), ((next < end ? next : end) - start) / 8);
    }
}

static int is_a_type(word address) {
    static word known[1024];
    word *slot = &known[address / 16 % 1024];
    if (address < PAGE || address % 8 || address >> ADDRESS_BITS)
        return 0;
    if (*slot != address && peek(peek(address + 8) + 8) == type_type)
        *slot = address;
    return *slot == address;
}

/* The collector lists every container in a ring, which keeps none of them alive. Its header is two
 * links, with up to two more words in old Pythons, and new ones put up to four words before it.
 * Return the object, if the block has one behind links at that word. */
static word *container_in(const struct block *block, size_t links) {
    word *words = block->words + links;
    if (words[0] < PAGE || words[1] < PAGE)
        return NULL;
    for (size_t at = 2; at <= 4 && links + at + 2 <= block->size / 8; at++)
        if (words[at] < MOST_REFERENCES && is_a_type(words[at + 1]))
            return (peek(words[0] + 8) & ~3ul) == block->start + links * 8 ? words + at : NULL;
    return NULL;
}

/* A list keeps the addresses of items that were popped, and new blocks get those. */
static void clear_spare_room(const word *list) {
    word length = list[2];
    struct block *items = block_of(list[3]);
    if (items && items->start == list[3] && length <= items->size / 8)
        memset(items->words + length, 0, items->size - length * 8);
}

static void mark_from(const struct block *block) {
    word *words = block->words;
    /* A chunk that was free still points to its own header, in the end of the block before it. */
    for (size_t at = 0; at < 4 && at < block->size / 8; at++)
        if (words[at] == block->start - CHUNK_HEADER && block->size % 16)
            words[at] = 0;
    /* ctypes keeps addresses in ints. They count their digits plainly, or times 8 since 3.12. */
    if (block->size >= 32 && block->size <= 48) {
        if (words[2] == 1 || words[2] == 8)
            mark((uint32_t)words[3]);
        if (words[2] == 2 || words[2] == 16)
            mark((uint32_t)words[3] | words[3] >> 32 << INT_DIGIT_BITS);
    }
    for (size_t links = 0; type_type && links <= 4 && links + 4 <= block->size / 8; links += 2) {
        word *object = container_in(block, links);
        if (object) {
            if (object[1] == list_type)
                clear_spare_room(object);
            mark_words(words, links);
            mark_words(object, words + block->size / 8 - object);
            return;
        }
    }
    if (block->size > 4 * PAGE)
        mark_range(region_of(block->start), block->start, block->start + block->size);
    else
        mark_words(words, block->size / 8);
}

static void mark_roots(void) {
    struct block *next = managed.at, *end = managed.at + managed.count;
    for (struct region *region = regions.at; region < regions.at + regions.count; region++) {
        word start = region->start;
        for (; next < end && next->start < region->end; next++) {
            mark_range(region, start, next->start);
            start = next->start + next->size;
        }
        mark_range(region, start, region->end);
    }
}

int main(int count, char **arguments) {
    if (count != 4)
        return 2;
    type_type = strtoul(arguments[2], NULL, 10);
    list_type = strtoul(arguments[3], NULL, 10);
    copy_memory(arguments[1]);
    if (!regions.count) /* it has ended */
        return 1;
    list_blocks();
    index_blocks();
    is_marked = need(calloc(blocks.count + 1, 1));
    mark_roots();
    for (size_t done = 0; done < pending.count || pending_long.count;)
        if (done < pending.count) {
            if (done + 16 < pending.count) { /* nearly all the time goes into cache misses */
                __builtin_prefetch(&blocks.at[pending.at[done + 16]]);
                __builtin_prefetch(blocks.at[pending.at[done + 8]].words);
            }
            mark_from(&blocks.at[pending.at[done++]]);
        } else
            mark_from(&blocks.at[pending_long.at[--pending_long.count]]);
    word lost_bytes = 0, lost_blocks = 0, live_bytes = 0;
    for (size_t at = 0; at < blocks.count; at++) {
        live_bytes += cost_of(&blocks.at[at]);
        lost_bytes += is_marked[at] ? 0 : cost_of(&blocks.at[at]);
        lost_blocks += !is_marked[at];
    }
    printf("%lu %lu %lu %lu\n", lost_bytes, lost_blocks, live_bytes, malloc_bytes);
    return 0;
}
