#include "api/views.h"

#include "base/arithmetic.h"

#define MAX_TERMS (2 * PM_MAX_VIEW_RANK + 1)
#define MAX_SEARCH_STEPS 20000

/* step * count, for any count from 0 to `most`. */
typedef struct term {
    int64_t step;
    int64_t most;
} term;

/* Two elements meet when such a sum can reach a given total. Terms are kept by falling step. */
typedef struct sum {
    int count;
    term terms[MAX_TERMS];
} sum;

static void add_term(sum *s, int64_t step, int64_t most) {
    if (step == 0 || most == 0)
        return;
    int at = 0;
    while (at < s->count && s->terms[at].step > step)
        at++;
    if (at < s->count && s->terms[at].step == step) {
        s->terms[at].most += most;
        return;
    }
    for (int i = s->count++; i > at; i--)
        s->terms[i] = s->terms[i - 1];
    s->terms[at] = (term){step, most};
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_TERMS deep */
static bool reaches(const term *terms, int count, int64_t total, int *steps_left) {
    if (count == 0)
        return total == 0;
    int64_t rest = 0, divisor = terms[0].step;
    for (int i = 1; i < count; i++) {
        rest += terms[i].step * terms[i].most;
        divisor = pm_gcd(divisor, terms[i].step);
    }
    if (total % divisor != 0)
        return false;
    int64_t last = pm_min(terms[0].most, pm_floor_div(total, terms[0].step));
    for (int64_t n = pm_max(0, pm_ceil_div(total - rest, terms[0].step));
         n <= last && --*steps_left > 0; n++)
        if (reaches(terms + 1, count - 1, total - n * terms[0].step, steps_left))
            return true;
    return false;
}

static bool sum_reaches(const sum *s, int64_t total) {
    int steps_left = MAX_SEARCH_STEPS;
    return reaches(s->terms, s->count, total, &steps_left);
}

pm_view pm_view_packed(int64_t elements, int64_t element_bytes) {
    return (pm_view){
        .rank = 1, .element_bytes = element_bytes, .sizes = {elements}, .strides_elements = {1}};
}

int64_t pm_view_span_bytes(const pm_view *view) {
    int64_t elements = 1;
    for (int i = 0; i < view->rank; i++) {
        if (view->sizes[i] == 0)
            return 0;
        elements = pm_saturating_add(
            elements, pm_saturating_mul(view->sizes[i] - 1, view->strides_elements[i]));
    }
    return pm_saturating_mul(elements, view->element_bytes);
}

static void add_view(sum *s, const pm_view *view) {
    for (int i = 0; i < view->rank; i++)
        if (view->sizes[i] > 1)
            add_term(s, view->strides_elements[i] * view->element_bytes, view->sizes[i] - 1);
}

bool pm_views_overlap(const pm_view *a, const pm_view *b, int64_t distance_bytes) {
    int64_t a_span = pm_view_span_bytes(a), b_span = pm_view_span_bytes(b);
    if (a_span == 0 || b_span == 0 || distance_bytes >= a_span || distance_bytes <= -b_span)
        return false;
    /* A byte of `a`, counted from its start, and a byte of `b`, counted back from its end. */
    sum s = {0};
    add_view(&s, a);
    add_view(&s, b);
    add_term(&s, 1, a->element_bytes + b->element_bytes - 2);
    return sum_reaches(&s, distance_bytes + b_span - 1);
}

bool pm_view_repeats_elements(const pm_view *view) {
    if (pm_view_span_bytes(view) == 0)
        return false;
    /* Two indices first differ on some axis, by 1 or more, and then by anything on later ones. */
    for (int first = 0; first < view->rank; first++) {
        if (view->sizes[first] < 2)
            continue;
        sum s = {0};
        int64_t total = -view->strides_elements[first];
        add_term(&s, view->strides_elements[first], view->sizes[first] - 2);
        for (int i = first + 1; i < view->rank; i++) {
            add_term(&s, view->strides_elements[i], 2 * (view->sizes[i] - 1));
            total += view->strides_elements[i] * (view->sizes[i] - 1);
        }
        if (sum_reaches(&s, total))
            return true;
    }
    return false;
}
