/* Free blocks by size class. As in TLSF, two levels of bitmaps find a class in constant time. */
#ifndef PM_API_MEMORY_FREE_INDEX_H
#define PM_API_MEMORY_FREE_INDEX_H

#include "api/memory/block.h"

#define PM_CLASS_BITS 5 /* 32 classes between two powers of two */
#define PM_CLASS_ROWS (PM_SIZE_BITS - PM_ALIGNMENT_BITS - PM_CLASS_BITS + 1)

/* All zeros is an empty index. */
typedef struct pm_free_index {
    uint64_t rows;
    uint32_t classes[PM_CLASS_ROWS];
    pm_block *heads[PM_CLASS_ROWS << PM_CLASS_BITS];
} pm_free_index;

void pm_free_index_add(pm_free_index *index, pm_block *block);
void pm_free_index_remove(pm_block *block);

/* Nearly the smallest block of at least `bytes`, or NULL. It takes constant time, and so can miss
 * one in a crowded class. */
pm_block *pm_free_index_fit(const pm_free_index *index, uint64_t bytes);

/* All blocks from the class of `bytes` on, by rising class. */
pm_block *pm_free_index_first(const pm_free_index *index, uint64_t bytes);
pm_block *pm_free_index_next(const pm_block *block);

#endif
