// Chooses the variants when the library is loaded.

#include "port.h"

#ifndef ARC_TEST_VARIANT
#define ARC_TEST_VARIANT ""
#endif

bool chosen_variants[VARIANT_COUNT];

static const char *const names[VARIANT_COUNT] = {
#define LEGAL(name, description) #name,
#define FAULT(name, area, description) #name,
#include "variants.def"
};

static enum variant named(const char *name, size_t length) {
    for (enum variant variant = 0; variant < VARIANT_COUNT; variant++)
        if (strlen(names[variant]) == length && memcmp(names[variant], name, length) == 0)
            return variant;
    die("ARC_TEST_VARIANT names \"%.*s\", which is not in variants.def", (int)length, name);
}

__attribute__((constructor)) static void choose_variants(void) {
    const char *list = getenv("ARC_TEST_VARIANT");
    if (!list) list = ARC_TEST_VARIANT;
    while (*(list += strspn(list, ", "))) {
        size_t length = strcspn(list, ", ");
        chosen_variants[named(list, length)] = true;
        list += length;
    }
}
