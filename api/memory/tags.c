#include "api/memory/tags.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

#define UNTAGGED "untagged"

/* The length of the UTF-8 character at `text`, or 0 if it is not valid. */
static size_t character_bytes(const unsigned char *text) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80)
        return 1;
    size_t length = text[0] >= 0xf8 ? 0 : text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    if (text[0] < 0xc0 || length == 0)
        return 0;
    uint32_t code = text[0] & 0x7fu >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fu);
    }
    bool is_surrogate = code >= 0xd800 && code < 0xe000;
    return code >= least[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

static void replace_invalid_bytes(char *text) {
    while (*text) {
        size_t length = character_bytes((unsigned char *)text);
        if (length == 0)
            *text = '?';
        text += length;
    }
}

static uint64_t hash_text(const char *text) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325); /* FNV-1a */
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return hash;
}

static portmem_status add_tag(pm_tags *tags, const char *key, uint64_t hash, pm_tag **tag) {
    PM_TRY(pm_map_reserve(&tags->by_hash));
    size_t size = strlen(key) + 1;
    pm_tag *added = malloc(sizeof *added + 2 * size);
    if (!added)
        return PM_NO_HOST_MEMORY("a tag");
    *added = (pm_tag){.next = tags->all, .step = tags->step, .name = added->key + size};
    memcpy(added->key, key, size);
    replace_invalid_bytes(memcpy(added->key + size, key, size));
    pm_map_put(&tags->by_hash, hash, (uintptr_t)added);
    *tag = tags->all = added;
    return PORTMEM_OK;
}

static portmem_status look_up(pm_tags *tags, const char *key, pm_tag **tag) {
    /* Hashes are odd, so never 0. One that another tag has taken yields to the next. */
    for (uint64_t hash = hash_text(key) | 1;; hash += 2) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        pm_tag *found = (pm_tag *)(uintptr_t)pm_map_get(&tags->by_hash, hash);
        if (!found)
            return add_tag(tags, key, hash, tag);
        if (strcmp(found->key, key) == 0) {
            *tag = found;
            return PORTMEM_OK;
        }
    }
}

portmem_status pm_tags_find(pm_tags *tags, const char *key, pm_tag **tag) {
    if (!key || !*key) {
        if (!tags->untagged)
            PM_TRY(look_up(tags, UNTAGGED, &tags->untagged));
        *tag = tags->untagged;
        return PORTMEM_OK;
    }
    if (!tags->recent || strcmp(tags->recent->key, key) != 0)
        PM_TRY(look_up(tags, key, &tags->recent));
    *tag = tags->recent;
    return PORTMEM_OK;
}

void pm_tag_close_step(const pm_tags *tags, pm_tag *tag) {
    pm_history *history = &tag->history;
    if (tag->bytes != history->latest.bytes) {
        history->latest = (pm_level){tag->step, tag->bytes};
        if (history->changes++ == 0)
            history->first = history->latest;
        if (tag->bytes > history->highest_bytes)
            history->highest_bytes = tag->bytes;
        if (tag->bytes <= history->first.bytes)
            history->passed_bytes = history->highest_bytes;
    }
    tag->step = tags->step;
}

static double growth_per_step(const pm_tags *tags, pm_tag *tag) {
    if (tag->step != tags->step)
        pm_tag_close_step(tags, tag);
    const pm_history *history = &tag->history;
    if (history->changes < 2 || history->latest.bytes <= history->passed_bytes)
        return 0;
    double span = (double)(history->latest.step - history->first.step);
    double usual_pause = span / (double)(history->changes - 1);
    double pause = (double)(tags->step - 1 - history->latest.step);
    bool has_stopped = pause > 2 * usual_pause && pause > span / 4;
    return has_stopped ? 0 : ((double)history->latest.bytes - (double)history->first.bytes) / span;
}

static int compare_holders(const void *left, const void *right) {
    const portmem_pool_holder *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return strcmp(a->tag, b->tag);
}

/* Puts `holder` into a full, sorted list, whose last entry drops out. */
static void displace(portmem_pool_holder *holders, uint64_t count, portmem_pool_holder holder) {
    uint64_t at = count;
    for (; at > 0 && compare_holders(&holder, &holders[at - 1]) < 0; at--)
        if (at < count)
            holders[at] = holders[at - 1];
    if (at < count)
        holders[at] = holder;
}

uint64_t pm_tags_rank(pm_tags *tags, portmem_pool_holder *holders, uint64_t capacity) {
    uint64_t count = 0;
    for (pm_tag *tag = tags->all; tag; tag = tag->next) {
        if (tag->count == 0)
            continue;
        portmem_pool_holder holder = {tag->name, tag->bytes, tag->count,
                                      growth_per_step(tags, tag)};
        if (count < capacity)
            holders[count] = holder;
        else
            displace(holders, capacity, holder);
        if (++count == capacity)
            qsort(holders, count, sizeof *holders, compare_holders);
    }
    if (count > 0 && count < capacity)
        qsort(holders, count, sizeof *holders, compare_holders);
    return count;
}

void pm_tags_destroy(pm_tags *tags) {
    while (tags->all) {
        pm_tag *next = tags->all->next;
        free(tags->all);
        tags->all = next;
    }
    pm_map_destroy(&tags->by_hash);
}
