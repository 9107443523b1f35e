/* Strided views of memory, and whether their elements meet. */
#ifndef PM_API_VIEWS_H
#define PM_API_VIEWS_H

#include <stdbool.h>
#include <stdint.h>

#define PM_MAX_VIEW_RANK 5

/* Spans stay below this, so that sums of a few cannot overflow. */
#define PM_MAX_SPAN_BYTES ((int64_t)1 << 60)

/* No size or stride is negative. */
typedef struct pm_view {
    int rank;
    int64_t element_bytes;
    int64_t sizes[PM_MAX_VIEW_RANK];
    int64_t strides_elements[PM_MAX_VIEW_RANK];
} pm_view;

pm_view pm_view_packed(int64_t elements, int64_t element_bytes);

/* From the first element's start to the last one's end. INT64_MAX if that overflows. */
int64_t pm_view_span_bytes(const pm_view *view);

/* These two answer true only with proof. The search is exact but bounded, so a contrived view can
 * slip through. `b` starts `distance_bytes` after `a`; spans are below PM_MAX_SPAN_BYTES. */
bool pm_views_overlap(const pm_view *a, const pm_view *b, int64_t distance_bytes);
bool pm_view_repeats_elements(const pm_view *view);

#endif
