/* OFObject's -retainWeakReference. Until ObjFW's runtime could refuse, that always retained. */
extern id _objc_rootRetain(id);
extern bool _objc_rootTryRetain(id) __attribute__((weak));
static bool root_try_retain(METHOD) { return _objc_rootTryRetain ? _objc_rootTryRetain(self) : !!_objc_rootRetain(self); }
