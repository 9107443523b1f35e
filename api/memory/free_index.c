#include "api/memory/free_index.h"

#define CLASSES_PER_ROW (1u << PM_CLASS_BITS)
#define MAX_PROBES 8

static uint32_t class_of(uint64_t bytes) {
    uint64_t units = bytes >> PM_ALIGNMENT_BITS;
    uint32_t shift = (uint32_t)(63 - PM_CLASS_BITS - __builtin_clzll(units | CLASSES_PER_ROW));
    return (shift << PM_CLASS_BITS) + (uint32_t)(units >> shift);
}

void pm_free_index_add(pm_free_index *index, pm_block *block) {
    uint32_t size_class = class_of(block->bytes), row = size_class >> PM_CLASS_BITS;
    pm_block *head = index->heads[size_class];
    block->index = index;
    block->size_class = size_class;
    block->previous = NULL;
    block->next = head;
    if (head)
        head->previous = block;
    index->heads[size_class] = block;
    index->classes[row] |= 1u << size_class % CLASSES_PER_ROW;
    index->rows |= UINT64_C(1) << row;
}

void pm_free_index_remove(pm_block *block) {
    pm_free_index *index = block->index;
    uint32_t size_class = block->size_class, row = size_class >> PM_CLASS_BITS;
    block->index = NULL;
    if (block->next)
        block->next->previous = block->previous;
    if (block->previous) {
        block->previous->next = block->next;
        return;
    }
    index->heads[size_class] = block->next;
    if (block->next)
        return;
    index->classes[row] &= ~(1u << size_class % CLASSES_PER_ROW);
    index->rows &= ~((uint64_t)(index->classes[row] == 0) << row);
}

static pm_block *head_above(const pm_free_index *index, uint32_t size_class) {
    uint32_t row = size_class >> PM_CLASS_BITS;
    uint32_t classes = index->classes[row] & ~1u << size_class % CLASSES_PER_ROW;
    if (classes == 0) {
        uint64_t rows = index->rows & ~UINT64_C(1) << row;
        if (rows == 0)
            return NULL;
        row = (uint32_t)__builtin_ctzll(rows);
        classes = index->classes[row];
    }
    return index->heads[(row << PM_CLASS_BITS) + (uint32_t)__builtin_ctz(classes)];
}

static pm_block *best_in_class(pm_block *block, uint64_t bytes) {
    pm_block *best = NULL;
    for (int probes = 0; block && probes < MAX_PROBES; block = block->next, probes++) {
        if (block->bytes == bytes)
            return block;
        if (block->bytes > bytes && (!best || block->bytes < best->bytes))
            best = block;
    }
    return best;
}

pm_block *pm_free_index_fit(const pm_free_index *index, uint64_t bytes) {
    uint32_t size_class = class_of(bytes);
    pm_block *best = best_in_class(index->heads[size_class], bytes);
    return best ? best : best_in_class(head_above(index, size_class), bytes);
}

pm_block *pm_free_index_first(const pm_free_index *index, uint64_t bytes) {
    uint32_t size_class = class_of(bytes);
    return index->heads[size_class] ? index->heads[size_class] : head_above(index, size_class);
}

pm_block *pm_free_index_next(const pm_block *block) {
    return block->next ? block->next : head_above(block->index, block->size_class);
}
