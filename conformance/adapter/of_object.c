extern id OFAllocObject(id, size_t extra, size_t alignment, void **);
static id allocate_of_object(id class, size_t extra) { return OFAllocObject(class, extra, 0, NULL); }
