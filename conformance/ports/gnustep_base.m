/*
 * gnustep-base's NSObject and NSAutoreleasePool as a C port, for a build on GCC's runtime, which
 * has no ARC entry points. It has pools and counts, so the other rules are skipped.
 *
 *     gcc -shared $(gnustep-config --objc-flags) -I../include gnustep_base.m \
 *         $(gnustep-config --base-libs) -o libgnustep_port.so
 */
#include "arc_port.h"

#import <Foundation/NSAutoreleasePool.h>

@interface ArcPortObject : NSObject {
@public
    arc_port_callback onDealloc;
    void *context;
}
@end

@implementation ArcPortObject
/* gnustep-base expects to be set up by the main thread, before any other uses it. */
+ (void)load {
    [[NSAutoreleasePool new] release];
}

- (void)dealloc {
    onDealloc(self, context);
    [super dealloc];
}
@end

void *arc_port_new(arc_port_callback on_dealloc, void *context) {
    ArcPortObject *object = [ArcPortObject new];
    object->onDealloc = on_dealloc;
    object->context = context;
    return object;
}

id objc_retain(id object) { return [object retain]; }
void objc_release(id object) { [object release]; }
id objc_autorelease(id object) { return [object autorelease]; }
void *objc_autoreleasePoolPush(void) { return [NSAutoreleasePool new]; }
void objc_autoreleasePoolPop(void *pool) { [(NSAutoreleasePool *)pool release]; }
