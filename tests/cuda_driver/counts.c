/* Gathers the accesses of a warp's lanes into requests, and counts what each would cost a card. */
#include "tests/cuda_driver/execution.h"
#include "tests/cuda_driver/host_compiler.h"

#include <stdlib.h>
#include <string.h>

#define BANKS 32
#define WORD_BYTES 4
#define SECTOR_BYTES 32

/* Each lane's address, or 0. */
typedef uintptr_t request[WARP_LANES];

typedef struct tally {
    const void *site;
    cuda_test_site counts;
    uint32_t passes[WARP_LANES]; /* of each lane of the running warp */
    request *open;
    uint32_t open_count, open_capacity;
} tally;

bool is_counting;
uint32_t max_counted_blocks;

static tally *tallies;
static size_t tally_count;
static cuda_test_site *results;

static tally *find_tally(const void *site, bool is_shared) {
    for (size_t i = tally_count; i > 0; i--)
        if (tallies[i - 1].site == site && tallies[i - 1].counts.is_shared == is_shared)
            return &tallies[i - 1];
    tallies = resized(tallies, (tally_count + 1) * sizeof *tallies);
    tallies[tally_count] = (tally){.site = site, .counts.is_shared = is_shared};
    return &tallies[tally_count++];
}

void count_access(const void *site, bool is_shared, bool is_store, uintptr_t address,
                  uint32_t bytes) {
    tally *at = find_tally(site, is_shared);
    uint32_t lane = runtime.thread % WARP_LANES, pass = at->passes[lane]++;
    at->counts.is_store = is_store;
    at->counts.bytes = bytes;
    if (pass == at->open_capacity) {
        at->open_capacity = 2 * pass + 1;
        at->open = resized(at->open, at->open_capacity * sizeof(request));
    }
    if (pass == at->open_count)
        memset(at->open[at->open_count++], 0, sizeof(request));
    at->open[pass][lane] = address;
}

/* Whether a lane is active, and the first of them in its aligned piece of memory. */
static bool is_first_in(const uintptr_t *lanes, uint32_t lane, uint32_t piece_bytes) {
    for (uint32_t earlier = 0; earlier < lane; earlier++)
        if (lanes[earlier] / piece_bytes == lanes[lane] / piece_bytes)
            return false;
    return lanes[lane] != 0;
}

/* One pass serves 128 bytes: a whole warp's words, or half or a quarter of its wider accesses.
 * Different words of one bank take a pass each, while lanes that share a word share the pass. */
static uint32_t bank_conflicts(const request lanes, uint32_t bytes) {
    uint32_t group = bytes > WORD_BYTES ? BANKS * WORD_BYTES / bytes : WARP_LANES, conflicts = 0;
    for (uint32_t first = 0; first < WARP_LANES; first += group) {
        uint32_t words_in_bank[BANKS] = {0}, passes = 1;
        for (uint32_t lane = 0; lane < group; lane++) {
            uint32_t *words = &words_in_bank[lanes[first + lane] / WORD_BYTES % BANKS];
            if (is_first_in(lanes + first, lane, WORD_BYTES) && ++*words > passes)
                passes = *words;
        }
        conflicts += passes - 1;
    }
    return conflicts;
}

static uint32_t count_pieces(const request lanes, uint32_t piece_bytes) {
    uint32_t count = 0;
    for (uint32_t lane = 0; lane < WARP_LANES; lane++)
        count += is_first_in(lanes, lane, piece_bytes);
    return count;
}

static void count_request(const request lanes, cuda_test_site *counts) {
    counts->requests++;
    if (counts->is_shared) {
        counts->bank_conflicts += bank_conflicts(lanes, counts->bytes);
        return;
    }
    uint32_t sectors = count_pieces(lanes, SECTOR_BYTES);
    uint32_t bytes = count_pieces(lanes, counts->bytes) * counts->bytes;
    counts->sectors += sectors;
    counts->excess_sectors += sectors - (bytes + SECTOR_BYTES - 1) / SECTOR_BYTES;
}

void count_warp(void) {
    for (tally *at = tallies; at < tallies + tally_count; at++) {
        for (uint32_t i = 0; i < at->open_count; i++)
            count_request(at->open[i], &at->counts);
        at->open_count = 0;
        memset(at->passes, 0, sizeof at->passes);
    }
}

void cuda_test_start_counting(uint32_t max_blocks) {
    LOCK();
    while (tally_count > 0)
        free(tallies[--tally_count].open);
    is_counting = true;
    max_counted_blocks = max_blocks;
}

static int most_requested_first(const void *left, const void *right) {
    const cuda_test_site *a = left, *b = right;
    return (a->requests < b->requests) - (a->requests > b->requests);
}

size_t cuda_test_stop_counting(const cuda_test_site **sites) {
    LOCK();
    is_counting = false;
    results = resized(results, (tally_count + 1) * sizeof *results);
    for (size_t i = 0; i < tally_count; i++) {
        results[i] = tallies[i].counts;
        describe_site(tallies[i].site, results[i].where, sizeof results[i].where);
    }
    qsort(results, tally_count, sizeof *results, most_requested_first);
    *sites = results;
    return tally_count;
}
