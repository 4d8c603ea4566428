extern id NSAllocateObject(id, size_t extra, void *zone);
static id allocate_ns_object(id class, size_t extra) { return NSAllocateObject(class, extra, NULL); }
