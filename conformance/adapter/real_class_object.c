/* A compiled class. The constant strings' has zeros before it in ObjFW, so looking for a count there shows. */
static id real_class;
static id real_class_object(void) { return real_class; }
