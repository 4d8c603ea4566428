// A thread's entries, kept in pages that a directory lists.

#include "port.h"

size_t page_slots(void) { return is(LEGAL_tiny_pages) ? 2 : is(LEGAL_odd_pages) ? 37 : 505; }

static size_t page_bytes(void) { return page_slots() * sizeof(struct entry); }

struct entry *slot(struct stack *stack, size_t index) {
    if (is(LEGAL_no_pages)) return &stack->array[index];
    return &stack->pages[index / page_slots()][index % page_slots()];
}

static void resize_array(struct stack *stack) {
    stack->capacity = 2 * stack->length + 16;
    stack->array = reallocate(stack->array, stack->capacity * sizeof *stack->array);
}

static void add_page(struct stack *stack) {
    size_t count = stack->capacity / page_slots();
    if (is(FAULT_full_stack_exits) && count == 8) exit(EXIT_FAILURE);
    // The directory doubles whenever its length reaches a power of two.
    if ((count & (count - 1)) == 0)
        stack->pages = reallocate(stack->pages, (2 * count + 1) * sizeof *stack->pages);
    stack->pages[count] = reallocate(NULL, page_bytes());
    stack->capacity += page_slots();
}

static void keep_pages(struct stack *stack, size_t count) {
    while (stack->capacity > count * page_slots()) {
        stack->capacity -= page_slots();
        if (is(FAULT_leak_pages)) continue;
        retire(stack->pages[stack->capacity / page_slots()], page_bytes());
    }
}

void stack_add(struct stack *stack, struct entry entry) {
    if (stack->length == stack->capacity) (is(LEGAL_no_pages) ? resize_array : add_page)(stack);
    if (is(FAULT_page_edge_drops_entry) && stack->length % page_slots() == 0) entry.releases = 0;
    *slot(stack, stack->length++) = entry;
}

void stack_raise(struct stack *stack, size_t index) {
    struct entry raised = *slot(stack, index);
    for (; index + 1 < stack->length; index++) *slot(stack, index) = *slot(stack, index + 1);
    *slot(stack, index) = raised;
}

void stack_truncate(struct stack *stack, size_t length) {
    if (length < stack->length) stack->length = length;
    // A page that is half full keeps an empty one after it.
    if (!is(LEGAL_no_pages))
        keep_pages(stack, (stack->length + page_slots() / 2) / page_slots() + 1);
    else if (stack->capacity > 8 * stack->length + 64)
        resize_array(stack);
}

void stack_free(struct stack *stack) {
    if (!is(LEGAL_no_pages)) keep_pages(stack, 0);
    free(stack->pages);
    free(stack->array);
    stack->pages = NULL;
    stack->array = NULL;
}
