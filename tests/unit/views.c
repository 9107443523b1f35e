/* The search for overlaps, against marking every byte. */
#include "api/views.h"

#include "tests/support/fixture.h"
#include "tests/support/random.h"

#define ARENA_BYTES 8192
#define MIDDLE (ARENA_BYTES / 2)

static pm_view random_view(rng *random) {
    pm_view view = {.rank = (int)rng_between(random, 1, 4)};
    view.element_bytes = 2 << rng_between(random, 0, 1);
    for (int i = 0; i < view.rank; i++) {
        view.sizes[i] = rng_between(random, 1, 4);
        view.strides_elements[i] = rng_between(random, 0, 40);
    }
    return view;
}

/* Marks the view's bytes, and says whether one already had `earlier` as its mark. */
static bool mark(const pm_view *view, char *start, char with, char earlier) {
    int64_t count = 1;
    for (int i = 0; i < view->rank; i++)
        count *= view->sizes[i];
    bool has_met = false;
    for (int64_t index = 0; index < count; index++) {
        int64_t offset = 0, rest = index;
        for (int i = 0; i < view->rank; rest /= view->sizes[i++])
            offset += rest % view->sizes[i] * view->strides_elements[i] * view->element_bytes;
        has_met |= memchr(start + offset, earlier, (size_t)view->element_bytes) != NULL;
        memset(start + offset, with, (size_t)view->element_bytes);
    }
    return has_met;
}

Test(views, overlap_exactly_when_their_bytes_do) {
    rng random = {1};
    int overlapping = 0, repeating = 0, trials = 20000;
    for (int trial = 0; trial < trials; trial++) {
        char arena[ARENA_BYTES] = {0};
        pm_view a = random_view(&random), b = random_view(&random);
        int64_t distance = 2 * rng_between(&random, -100, 100);
        bool repeats = mark(&a, arena + MIDDLE, 'a', 'a');
        bool overlaps = mark(&b, arena + MIDDLE + distance, 'b', 'a');
        if (pm_view_repeats_elements(&a) != repeats ||
            pm_views_overlap(&a, &b, distance) != overlaps)
            cr_assert_fail("trial %d", trial);
        overlapping += overlaps;
        repeating += repeats;
    }
    cr_expect(overlapping > trials / 20 && overlapping < trials / 2 && repeating > trials / 50);
}

Test(views, huge_slices_of_one_buffer_are_told_apart) {
    pm_view slice = {.rank = 5,
                     .element_bytes = 4,
                     .sizes = {4, 64, 500, 500, 500},
                     .strides_elements = {16000000000, 1, 32000000, 64000, 128}};
    cr_expect_not(pm_view_repeats_elements(&slice));
    cr_expect_not(pm_views_overlap(&slice, &slice, 64 * 4));
    cr_expect(pm_views_overlap(&slice, &slice, 63 * 4));
    cr_expect(pm_views_overlap(&slice, &slice, 65 * 4));
}
