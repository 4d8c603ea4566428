/* Objects whose deallocs write their names to a log. */
#include <arcrt.h>
#include <assert.h>
#include <stdio.h>
#include <string.h>

#define OPAQUE __attribute__((noinline))
#define EXPECT(text) (assert(strcmp(deallocs, text) == 0), (void)(deallocs[0] = 0))

static char deallocs[64];

static void log_dealloc(void *object, void *name) {
    (void)object;
    strcat(deallocs, name);
}
