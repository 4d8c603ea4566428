/* Classes are made through the runtime's public API. */
extern id objc_allocateClassPair(id, const char *, size_t);
extern void objc_registerClassPair(id);
extern bool class_addMethod(id, id, void *, const char *);
#define METHOD id self __attribute__((unused)), id selector __attribute__((unused))
typedef struct { const char *name, *types; void *code; } Method;
static id define_class(id superclass, const char *name, const Method *methods) {
    id class = objc_allocateClassPair(superclass, name, 0);
    for (const Method *m = methods; m->name; m++)
        class_addMethod(*m->name == '+' ? *(id *)class : class, sel_registerName(m->name + 1), m->code, m->types);
    objc_registerClassPair(class);
    objc_msg_lookup(&class, sel_registerName(methods->name + 1)); /* Its flags are wrong until its first message. */
    return class;
}
